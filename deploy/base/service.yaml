# Upstream's name, selector and ports, so that every sink keeps its URL.
apiVersion: v1
kind: Service
metadata:
  name: kafka-sink-ingress
  namespace: knative-eventing
spec:
  selector:
    app: kafka-sink-receiver
  ports:
  - {name: http, port: 80, targetPort: 8080}
  - {name: http-container, port: 8080, targetPort: 8080}
  - {name: https-container, port: 8443, targetPort: 8443}
  - {name: https, port: 443, targetPort: 8443}
  - {name: http-metrics, port: 9090, targetPort: 9090} # the leader finds the replicas by this port
