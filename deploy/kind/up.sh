#!/usr/bin/env bash
# Creates a kind cluster with Kafka, and loads the image that it builds. Requires Docker, kind and kubectl.
#   up.sh [CLUSTER=kafkasink]
set -euo pipefail
cd "$(dirname "$0")/../.."
cluster=${1:-kafkasink}
docker build -t kafkasink:dev .
kind get clusters | grep -qx "$cluster" || kind create cluster --name "$cluster" --wait 2m
kind load docker-image --name "$cluster" kafkasink:dev
kubectl --context "kind-$cluster" apply -f deploy/kind/kafka.yaml
kubectl --context "kind-$cluster" -n kafka rollout status deployment/kafka --timeout 5m
