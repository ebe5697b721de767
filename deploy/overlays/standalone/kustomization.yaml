# For a cluster without Knative Eventing. Deleting it deletes the namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, without-knative.yaml]
