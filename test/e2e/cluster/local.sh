#!/usr/bin/env bash
# Builds the image from the Dockerfile, and runs COMMAND against a one-node cluster with Apache Kafka,
# all in a sandbox with no external route. It requires root, cgroup v1, and the packages that tools.sh installs.
#   local.sh COMMAND...
set -euo pipefail
here=$(realpath "$(dirname "$0")")
cd "$here/../../.."
PATH=${XDG_CACHE_HOME:-$HOME/.cache}/kafkasink/kubernetes/bin:$PATH

if [ "$1" != --inside ]; then
  state=$(mktemp -d)
  trap 'rm -rf "$state"' EXIT
  go mod download
  "$here/context.sh" "$state/suite"
  CGO_ENABLED=0 go build -trimpath -o "$state/kafka" ./test/e2e/cluster/kafka
  "$state/kafka"
  "$here/sandbox.sh" "$state" "$here/local.sh" --inside "$state" "$@"
  exit
fi

state=$2
shift 2
export TMPDIR=$state
"$here/base-images.sh" "$state" >/dev/null
buildah bud -q --pull-never --network host -t kafkasink:dev --build-arg BUILD_IMAGE=localhost/golang:dev \
  -v "$(go env GOMODCACHE):/go/pkg/mod:ro" -v "$(go env GOCACHE):/root/.cache/go-build" .
buildah bud -q --pull-never -t kafkasink-e2e:dev "$state/suite"
for image in kafkasink kafkasink-e2e; do
  buildah push -q "localhost/$image:dev" "docker-archive:$state/$image.tar:$image:dev"
done
"$here/node.sh" "$state/cluster" "$state"/{pause,kafkasink,kafkasink-e2e}.tar
export KUBECONFIG=$state/cluster/kubeconfig

exec 3< <("$state/kafka" 10.244.0.1:9092)
read -r -u 3 ready
echo "$ready"
kubectl apply -f - <<'EOF'
{apiVersion: v1, kind: Namespace, metadata: {name: kafka}}
---
{apiVersion: v1, kind: Service, metadata: {name: kafka, namespace: kafka}, spec: {ports: [{name: kafka, port: 9092}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kafka, namespace: kafka, labels: {kubernetes.io/service-name: kafka}}
addressType: IPv4
endpoints: [{addresses: [10.244.0.1]}]
ports: [{name: kafka, port: 9092}]
EOF
"$@"
