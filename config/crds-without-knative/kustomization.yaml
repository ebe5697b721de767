# Only for a cluster without Knative Eventing, whose own CRDs these would replace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [eventpolicy.yaml, eventtype.yaml]
