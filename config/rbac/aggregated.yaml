# Permits Knative to resolve refs to KafkaSinks and Relays. Without it, a Broker reports only "NoAddress".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kafkasink-addressable-resolver
  labels:
    duck.knative.dev/addressable: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [eventing.knative.dev], resources: [kafkasinks, kafkasinks/status], verbs: [get, list, watch]}
- {apiGroups: [kafkasink.dev], resources: [relaies, relaies/status], verbs: [get, list, watch]}
---
# Users who may edit a namespace may create sinks and Relays in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kafkasink-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- {apiGroups: [eventing.knative.dev], resources: [kafkasinks], verbs: [create, update, patch, delete]}
- {apiGroups: [kafkasink.dev], resources: [relaies], verbs: [create, update, patch, delete]}
