package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

// upstreamConfigMap configures upstream's receiver, and this controller ignores it.
const upstreamConfigMap = "config-kafka-sink-data-plane"

// ignorableValues are the values of each producer property that are safe to
// ignore: upstream's default, and the value that matches this producer's behavior.
var ignorableValues = map[string][]string{
	"acks": {"all", "-1"}, "enable.idempotence": {"false", "true"}, "compression.type": {"none"},
	"key.serializer":   {"org.apache.kafka.common.serialization.StringSerializer"},
	"value.serializer": {"io.cloudevents.kafka.CloudEventSerializer"},
	"batch.size":       {"16384"}, "buffer.memory": {"33554432"}, "client.dns.lookup": {"use_all_dns_ips"},
	"connections.max.idle.ms": {"600000"}, "delivery.timeout.ms": {"120000"}, "linger.ms": {"0"},
	"max.block.ms":                          {"60000"},
	"max.in.flight.requests.per.connection": {"5"},
	"max.request.size":                      {"1048576"}, "metadata.max.age.ms": {"300000"},
	"metrics.num.samples": {"2"}, "metrics.recording.level": {"INFO"}, "metrics.sample.window.ms": {"30000"},
	"receive.buffer.bytes": {"-1"}, "reconnect.backoff.max.ms": {"1000"}, "reconnect.backoff.ms": {"50"},
	"request.timeout.ms": {"2000"}, "retries": {"2147483647"}, "retry.backoff.ms": {"100"},
}

// checkIgnoredProperties returns an error that names the producer properties with other values.
// It omits the values, which may be passwords.
func checkIgnoredProperties(data map[string]string) error {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(data["config-kafka-sink-producer.properties"]))
	if err != nil {
		return fmt.Errorf("ConfigMap %s is ignored, and its producer properties cannot be parsed", upstreamConfigMap)
	}
	changedProperties := parsed.Map()
	maps.DeleteFunc(changedProperties, func(name, value string) bool {
		return slices.Contains(ignorableValues[name], strings.TrimSpace(value))
	})
	if len(changedProperties) == 0 {
		return nil
	}
	return fmt.Errorf("ConfigMap %s changes producer properties that are ignored: %s",
		upstreamConfigMap, strings.Join(slices.Sorted(maps.Keys(changedProperties)), ", "))
}
