# Serves only Relays, through a separate Service. Knative's receiver continues to serve the KafkaSinks.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
- target: {kind: Service}
  patch: |
    - {op: replace, path: /metadata/name, value: kafkasink-relay-ingress}
    - {op: replace, path: /spec/selector/app, value: kafkasink-relay}
- target: {kind: Deployment}
  patch: |
    - {op: replace, path: /spec/template/metadata/labels/app, value: kafkasink-relay}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --relays-only}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --service=kafkasink-relay-ingress}
- target: {kind: ClusterRole, name: kafkasink}
  patch: |
    - {op: test, path: /rules/1/resources/0, value: kafkasinks/status}
    - {op: remove, path: /rules/1}
    - {op: remove, path: /rules/0}
