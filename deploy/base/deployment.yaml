apiVersion: apps/v1
kind: Deployment
metadata:
  name: kafkasink
  namespace: knative-eventing
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: kafkasink}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kafkasink
        # Upstream's label, so that the Service selects the pods of both Deployments during a migration.
        app: kafka-sink-receiver
    spec:
      serviceAccountName: kafkasink
      enableServiceLinks: false
      # The sum of in-flight deliveries (35 s), the last commit (15 s), and the write timeout of requests (30 s).
      terminationGracePeriodSeconds: 90
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app.kubernetes.io/name: kafkasink}}}
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app.kubernetes.io/name: kafkasink}}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: sink
        image: kafkasink:dev
        args: [serve, --kubernetes, "--listen=:8080", "--tls-listen=:8443", "--admin-listen=:9090"]
        env:
        - {name: SYSTEM_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        # The namespaces whose sinks may use this pod's AWS identity, separated by commas.
        - {name: SINK_AWS_IDENTITY_NAMESPACES, value: ""}
        ports:
        - {name: http, containerPort: 8080}
        - {name: https, containerPort: 8443}
        - {name: http-metrics, containerPort: 9090}
        resources: # see docs/performance.md
          requests: {cpu: 100m, memory: 96Mi}
          limits: {memory: 1Gi}
        startupProbe: {httpGet: {path: /healthz, port: http-metrics}, periodSeconds: 1, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: http-metrics}, periodSeconds: 10, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: http-metrics}, periodSeconds: 2, timeoutSeconds: 3}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
