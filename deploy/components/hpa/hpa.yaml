apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: kafkasink
  namespace: knative-eventing
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kafkasink}
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - type: Resource
    resource: {name: cpu, target: {type: AverageValue, averageValue: 600m}}
