#!/usr/bin/env bash
# Runs the cluster suite on a temporary kind cluster. Arguments are passed to the test binary.
set -euo pipefail
cd "$(dirname "$0")/../../.."
cluster=kafkasink-e2e state=$(mktemp -d)
export KUBECONFIG=$state/kubeconfig
trap 'kind delete cluster --name $cluster; rm -rf "$state"' EXIT
deploy/kind/up.sh $cluster
test/e2e/cluster/context.sh "$state/suite"
docker build -t kafkasink-e2e:dev "$state/suite"
kind load docker-image --name $cluster kafkasink-e2e:dev
test/e2e/cluster/suite.sh "$@"
