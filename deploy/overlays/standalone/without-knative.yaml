apiVersion: v1
kind: Namespace
metadata:
  name: knative-eventing
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It sets no feature, so that applying it again does not revert the operator's settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-features
  namespace: knative-eventing
data:
  _example: |
    authentication-oidc: enabled
    default-authorization-mode: allow-same-namespace
    transport-encryption: permissive
    eventtype-auto-create: enabled
---
# Without Knative's controller, sink writes the status of EventPolicies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kafkasink-without-knative
rules:
- {apiGroups: [eventing.knative.dev], resources: [eventpolicies/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kafkasink-without-knative
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kafkasink-without-knative}
subjects: [{kind: ServiceAccount, name: kafkasink, namespace: knative-eventing}]
