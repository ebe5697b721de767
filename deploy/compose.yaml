# Kafka and sink, serving examples/kafka-dls.yaml on 127.0.0.1:8080: docker compose -f deploy/compose.yaml up --build
services:
  kafka:
    image: apache/kafka:4.1.0 # by default, one broker at localhost:9092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
  sink:
    build: ..
    network_mode: service:kafka # so that the example's 127.0.0.1:9092 is the broker
    command: [serve, -f, /manifests/kafka-dls.yaml, "--listen=:8080", "--admin-listen=:9090"]
    volumes: ["../examples:/manifests:ro"]
    read_only: true
    stop_grace_period: 90s
