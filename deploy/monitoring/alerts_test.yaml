# Each alert has a resource "unhealthy" that fires it, and one "healthy" that does not.
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'sink_ready{kind="Relay",namespace="a",name="unhealthy",pod="1"}', values: 1x30}
  - {series: 'sink_ready{kind="Relay",namespace="a",name="unhealthy",pod="2"}', values: 0x30}
  - {series: 'sink_ready{kind="Relay",namespace="a",name="healthy"}', values: 1x17 0 0 1x10}
  - {series: 'sink_refused_total{kind="KafkaSink",namespace="a",name="unhealthy",code="503"}', values: 0+1x30}
  - {series: 'sink_refused_total{kind="KafkaSink",namespace="a",name="healthy",code="503"}', values: 7x30}
  - {series: 'sink_refused_total{kind="KafkaSink",namespace="a",name="healthy",code="401"}', values: 0+1x30}
  - {series: 'sink_relay_owner{namespace="a",name="unhealthy"}', values: 0x30}
  - {series: 'sink_relay_owner{namespace="a",name="healthy",pod="1"}', values: 0x30}
  - {series: 'sink_relay_owner{namespace="a",name="healthy",pod="2"}', values: 1x30}
  - {series: 'sink_relay_held_seconds{namespace="a",name="unhealthy"}', values: 0+60x30}
  - {series: 'sink_relay_held_seconds{namespace="a",name="healthy"}', values: 2x30}
  - {series: 'sink_relay_oldest_age_seconds{namespace="a",name="unhealthy"}', values: 600+60x30}
  - {series: 'sink_relay_oldest_age_seconds{namespace="a",name="healthy"}', values: 600+60x30}
  - {series: 'sink_relay_paused{namespace="a",name="unhealthy"}', values: 0x30}
  - {series: 'sink_relay_paused{namespace="a",name="healthy"}', values: 1x30}
  - {series: 'sink_relay_dead_lettered_total{namespace="a",name="unhealthy"}', values: 0x15 1x15}
  - {series: 'sink_relay_dead_lettered_total{namespace="a",name="healthy"}', values: 9x30}
  - {series: 'sink_dead_letter_expiry_timestamp_seconds{namespace="a",name="unhealthy"}', values: 86400x30}
  - {series: 'sink_dead_letter_expiry_timestamp_seconds{namespace="a",name="healthy"}', values: 259200x30}
  - {series: 'sink_dead_letter_archive_failing{namespace="a",name="unhealthy"}', values: 1x30}
  - {series: 'sink_dead_letter_archive_failing{namespace="a",name="healthy"}', values: 0x30}
  promql_expr_test:
  - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SinkNotReady",name="unhealthy"}', value: 1}
    - {labels: '{alertname="SinkRefusesEvents",name="unhealthy"}', value: 1}
    - {labels: '{alertname="RelayHasNoOwner",name="unhealthy"}', value: 1}
    - {labels: '{alertname="RelaySubscriberDown",name="unhealthy"}', value: 1}
    - {labels: '{alertname="RelayBacklogIsOld",name="unhealthy"}', value: 1}
    - {labels: '{alertname="RelayWritesDeadLetters",name="unhealthy"}', value: 1}
    - {labels: '{alertname="DeadLetterArchiveFailing",name="unhealthy"}', value: 1}
    - {labels: '{alertname="DeadLettersAboutToExpire",name="unhealthy"}', value: 1}
