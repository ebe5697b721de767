# For a cluster with Knative Eventing, with or without its own KafkaSink. If it has that, see docs/migration.md first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
