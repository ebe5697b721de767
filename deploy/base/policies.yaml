apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kafkasink
  namespace: knative-eventing
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: kafkasink}
---
# Egress is unrestricted, because Kafka and subscribers can have any address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kafkasink
  namespace: knative-eventing
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kafkasink}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080}, {port: 8443}]
  # The admin port exposes information about every tenant's resources.
  - ports: [{port: 9090}]
    from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: kafkasink}
    - namespaceSelector:
        matchLabels: {kafkasink.dev/metrics: "true"}
