# No overlay includes these: deleting a CRD deletes all its resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kafkasink.yaml, relay.yaml]
