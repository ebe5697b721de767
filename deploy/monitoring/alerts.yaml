# Prometheus alert rules. alerts_test.yaml tests them: promtool test rules alerts_test.yaml
groups:
- name: kafkasink
  rules:
  - alert: SinkNotReady
    expr: min by (kind, namespace, name) (sink_ready) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not ready. Its Ready condition and the log contain the cause."

  - alert: SinkRefusesEvents
    expr: sum by (kind, namespace, name, code) (rate(sink_refused_total{code=~"400|413|503"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} repeatedly responds with {{ $labels.code }}. Knative's senders drop such events."

  - alert: RelayHasNoOwner
    expr: sum by (namespace, name) (sink_relay_owner) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "No replica owns Relay {{ $labels.namespace }}/{{ $labels.name }}."

  - alert: RelaySubscriberDown
    expr: max by (namespace, name) (sink_relay_held_seconds) > 60
    labels: {severity: critical}
    annotations:
      summary: "Relay {{ $labels.namespace }}/{{ $labels.name }} has an open circuit breaker, because all requests to its subscriber fail."

  - alert: RelayBacklogIsOld
    expr: >-
      max by (namespace, name) (sink_relay_oldest_age_seconds) > 900
      unless max by (namespace, name) (sink_relay_paused) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Relay {{ $labels.namespace }}/{{ $labels.name }} has an undelivered event that is more than 15 minutes old. See: sink status"

  - alert: RelayWritesDeadLetters
    expr: sum by (namespace, name) (increase(sink_relay_dead_lettered_total[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: "Relay {{ $labels.namespace }}/{{ $labels.name }} has new dead letters. See: sink dlq causes"

  - alert: DeadLetterArchiveFailing
    expr: max by (namespace, name) (sink_dead_letter_archive_failing) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "Unresolved dead letters of KafkaSink {{ $labels.namespace }}/{{ $labels.name }} cannot be archived, and will expire. The log names the cause."

  - alert: DeadLettersAboutToExpire
    expr: min by (namespace, name) (sink_dead_letter_expiry_timestamp_seconds) - time() < 48 * 3600
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "Within two days Kafka may delete unresolved dead letters of KafkaSink {{ $labels.namespace }}/{{ $labels.name }}. Replay, export or discard them."
