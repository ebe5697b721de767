apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../config/rbac, deployment.yaml, service.yaml, policies.yaml]
