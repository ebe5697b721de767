apiVersion: v1
kind: ServiceAccount
metadata:
  name: kafkasink
  namespace: knative-eventing
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kafkasink
rules:
# The beside-upstream overlay removes the first two rules. patch removes upstream's finalizer from a deleted sink.
- {apiGroups: [eventing.knative.dev], resources: [kafkasinks], verbs: [patch]}
- {apiGroups: [eventing.knative.dev], resources: [kafkasinks/status], verbs: [patch]}
- {apiGroups: [eventing.knative.dev], resources: [kafkasinks, eventpolicies], verbs: [list, watch]}
- {apiGroups: [kafkasink.dev], resources: [relaies], verbs: [list, watch]}
# To find the sinks that Knative uses for dead letters, which are then archived.
- {apiGroups: [eventing.knative.dev], resources: [brokers, triggers], verbs: [list]}
- {apiGroups: [messaging.knative.dev], resources: [subscriptions], verbs: [list]}
- {apiGroups: [kafkasink.dev], resources: [relaies/status], verbs: [patch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [eventing.knative.dev], resources: [eventtypes], verbs: [create]}
# RBAC cannot restrict access to the Secrets that sinks refer to. Each is watched by name, and no other is fetched.
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
# For OIDC only: detecting the EventPolicy CRD, and creating the Relays' ServiceAccounts and tokens.
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [eventpolicies.eventing.knative.dev], verbs: [list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, create]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
# Aggregates the read permissions of the cluster's Addressables, so that a Relay can refer to any of them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kafkasink-addressables
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {duck.knative.dev/addressable: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kafkasink
  namespace: knative-eventing
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kafkasink
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kafkasink}
subjects: [{kind: ServiceAccount, name: kafkasink, namespace: knative-eventing}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kafkasink-addressables
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kafkasink-addressables}
subjects: [{kind: ServiceAccount, name: kafkasink, namespace: knative-eventing}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kafkasink
  namespace: knative-eventing
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kafkasink}
subjects: [{kind: ServiceAccount, name: kafkasink, namespace: knative-eventing}]
