#!/usr/bin/env bash
# Installs the standalone overlay into the cluster of KUBECONFIG, and runs the cluster suite there as cluster-admin.
# It requires a disposable cluster with the images kafkasink:dev and kafkasink-e2e:dev, and Kafka at kafka.kafka:9092.
# Arguments are passed to the test binary.
set -euo pipefail
cd "$(dirname "$0")/../../.."
if kubectl get crd brokers.eventing.knative.dev >/dev/null 2>&1; then
  echo "this cluster has Knative Eventing, which the suite would damage" >&2
  exit 1
fi

kubectl apply -k config/crds
kubectl apply -k config/crds-without-knative
kubectl wait --for condition=Established crd --all
kubectl apply -k deploy/overlays/standalone
for overlay in replace-upstream beside-upstream hpa; do
  kubectl apply --dry-run=server -k "deploy/overlays/$overlay" >/dev/null
done
if for overlay in deploy/overlays/*; do kubectl kustomize "$overlay"; done | grep -x 'kind: CustomResourceDefinition'; then
  echo "removing an overlay would remove a CRD" >&2
  exit 1
fi
print_logs() { kubectl -n knative-eventing logs -l app.kubernetes.io/name=kafkasink --prefix --tail 50; }
trap print_logs ERR
kubectl -n knative-eventing rollout status deployment/kafkasink --timeout 2m

kubectl apply -f - <<'EOF'
{apiVersion: v1, kind: ServiceAccount, metadata: {name: e2e, namespace: default}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: e2e}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: e2e, namespace: default}]
EOF
kubectl -n default delete pod e2e --ignore-not-found
kubectl -n default run e2e --image kafkasink-e2e:dev --restart Never --labels kafkasink.dev/e2e=true \
  --overrides '{"spec": {"serviceAccountName": "e2e"}}' -- \
  -binary /sink -kafka kafka.kafka.svc.cluster.local:9092 -test.run '^TestCluster' -test.v -test.timeout 10m "$@"
kubectl -n default wait pod/e2e --for 'jsonpath={.status.containerStatuses[0].containerID}' --timeout 2m
kubectl -n default logs -f e2e
kubectl -n default wait pod/e2e --for 'jsonpath={.status.containerStatuses[0].state.terminated}' --timeout 1m
[ "$(kubectl -n default get pod e2e -o 'jsonpath={.status.containerStatuses[0].state.terminated.exitCode}')" = 0 ]
kubectl -n default logs e2e | grep -c '^--- PASS' | sed 's/$/ passed, 0 failed/' # fails if no test passed
