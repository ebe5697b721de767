apiVersion: eventing.knative.dev/v1alpha1
kind: KafkaSink
metadata:
  name: kafka-dls
spec:
  topic: deadletters
  contentMode: structured
  bootstrapServers: [127.0.0.1:9092]
---
apiVersion: kafkasink.dev/v1alpha1
kind: Relay
metadata:
  name: orders
spec:
  subscriber:
    uri: SUBSCRIBER
  delivery:
    retry: 3
    backoffPolicy: exponential
    backoffDelay: PT0.2S
    deadLetterSink:
      ref:
        apiVersion: eventing.knative.dev/v1alpha1
        kind: KafkaSink
        name: kafka-dls
