package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/testutil/eventtest"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

const (
	sinkPath  = "/default/dls"
	relayPath = "/relay/default/orders"
)

// fixture contains the topic names and the Kafka clients of one test.
type fixture struct {
	t                                    *testing.T
	topic, queueTopic, retryTopic, group string
	broker                               string // the address in the product's manifests
	directBroker                         string // the address that bypasses the proxy
	client                               *kgo.Client
	admin                                *kadm.Client
}

var fixtureCount atomic.Int64

// newFixture returns a fixture on the shared broker, and calls t.Parallel.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newFixtureIn(t, "default", fmt.Sprint("topic-", fixtureCount.Add(1)))
}

// newFixtureAt returns a fixture on a broker that the test has started.
func newFixtureAt(t *testing.T, broker string) *fixture {
	return connectFixture(t, broker, "default", fmt.Sprint("topic-", fixtureCount.Add(1)))
}

func newFixtureIn(t *testing.T, namespace, topic string) *fixture {
	return connectFixture(t, broker, namespace, topic)
}

func connectFixture(t *testing.T, broker, namespace, topic string) *fixture {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond))
	requireNoError(t, err)
	t.Cleanup(client.Close)
	prefix := topic + "." + namespace + ".orders.relay"
	return &fixture{t, topic, prefix + "-queue", prefix + "-retry", prefix, broker, broker, client, kadm.NewClient(client)}
}

// useProxy routes the product's Kafka connections through a proxy.
func (f *fixture) useProxy() *kafkatest.Proxy {
	proxy, err := kafkatest.NewProxy("127.0.0.1:0", f.directBroker)
	requireNoError(f.t, err)
	f.t.Cleanup(proxy.Close)
	f.broker = proxy.Addr
	return proxy
}

// createTopicSpec has the spec fields that make a KafkaSink create its topic.
const createTopicSpec = "numPartitions: 1, replicationFactor: 1"

// newSinkManifest returns the manifest of KafkaSink dls. The spec parameter has additional YAML fields.
func (f *fixture) newSinkManifest(spec string, annotations ...string) string {
	return fmt.Sprintf(`---
apiVersion: eventing.knative.dev/v1alpha1
kind: KafkaSink
metadata: {name: dls, annotations: {%s}}
spec: {topic: %s, bootstrapServers: ["%s"], %s}
`, strings.Join(annotations, ", "), f.topic, f.broker, spec)
}

// newRelayManifest returns the manifest of Relay orders. The delivery and spec parameters have additional YAML fields.
func newRelayManifest(subscriber, delivery string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: kafkasink.dev/v1alpha1
kind: Relay
metadata: {name: orders}
spec: {subscriber: {uri: "%s"}, delivery: {`+
		`deadLetterSink: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}, %s}, %s}
`, subscriber, delivery, strings.Join(spec, ", "))
}

func (f *fixture) startServer(manifests ...string) *process {
	f.t.Helper()
	return startServer(f.t, strings.Join(manifests, ""), "-f", "-")
}

// createTopic creates a topic and waits for its leaders. Each of settings has the form name=value.
func (f *fixture) createTopic(topic string, partitionCount int32, settings ...string) {
	f.t.Helper()
	config := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		config[name] = &value
	}
	_, err := f.admin.CreateTopic(f.t.Context(), partitionCount, 1, config, topic)
	requireNoError(f.t, err)
	waitUntil(f.t, "the topic has leaders", func() bool {
		return len(f.listOffsets(f.admin.ListEndOffsets, topic)) == int(partitionCount)
	})
}

func (f *fixture) deleteTopic(topic string) {
	f.t.Helper()
	deleted, err := f.admin.DeleteTopic(f.t.Context(), topic)
	requireNoError(f.t, err)
	waitUntil(f.t, "the broker's metadata reflects the deletion", func() bool {
		request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		metadata, err := request.RequestWith(f.t.Context(), f.client)
		return err == nil && metadata.Topics[0].TopicID != deleted.ID
	})
}

// listOffsets returns nil unless the request succeeds for all partitions.
func (f *fixture) listOffsets(
	list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string,
) map[int32]kadm.ListedOffset {
	listed, err := list(f.t.Context(), topic)
	if err != nil || listed.Error() != nil {
		return nil
	}
	return listed[topic]
}

// countRecords returns the number of records that were appended to topic, including deleted ones.
func (f *fixture) countRecords(topic string) (sum int) {
	f.t.Helper()
	waitUntil(f.t, "the end offsets are available", func() bool {
		ends := f.listOffsets(f.admin.ListEndOffsets, topic)
		for _, end := range ends {
			sum += int(end.Offset)
		}
		return ends != nil
	})
	return sum
}

// isTrimmed reports whether topic is empty, except for the last record of each partition, which the embedded broker
// retains.
func (f *fixture) isTrimmed(topic string) bool {
	starts, ends := f.listOffsets(f.admin.ListStartOffsets, topic), f.listOffsets(f.admin.ListEndOffsets, topic)
	retainedCount := map[string]int64{"embedded": 1}[*kafkaKind]
	for p, end := range ends {
		if end.Offset-starts[p].Offset > retainedCount {
			return false
		}
	}
	return ends != nil
}

// record is a record of the sink's topic.
type record struct {
	*kgo.Record
	message eventtest.Message
	eventtest.Event
}

// waitForRecords waits for the first count records of the sink's topic.
func (f *fixture) waitForRecords(count int) (records []record) {
	f.t.Helper()
	waitUntil(f.t, "the topic exists", func() bool { return f.listOffsets(f.admin.ListEndOffsets, f.topic) != nil })
	consumer, err := kgo.NewClient(kgo.SeedBrokers(f.directBroker), kgo.ConsumeTopics(f.topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	requireNoError(f.t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(f.t.Context(), testTimeout)
	defer cancel()
	for len(records) < count {
		for _, r := range consumer.PollRecords(ctx, count-len(records)).Records() {
			m := eventtest.Message{Headers: map[string]string{}, Body: r.Value}
			for _, h := range r.Headers {
				m.Headers[h.Key] = string(h.Value)
			}
			assertEqual(f.t, "distinct headers", len(m.Headers), len(r.Headers))
			e, err := eventtest.Decode(m, "ce_")
			requireNoError(f.t, err)
			records = append(records, record{r, m, e})
		}
		if ctx.Err() != nil {
			f.t.Fatalf("record count: actual %d, expected %d", len(records), count)
		}
	}
	return records
}

// readRecords returns all current records of the sink's topic.
func (f *fixture) readRecords() []record {
	f.t.Helper()
	return f.waitForRecords(f.countRecords(f.topic))
}

// getConsumerLag returns the difference between the end offsets of topic and the Relay's committed offsets, and the sum
// of the end offsets.
func (f *fixture) getConsumerLag(topic string) (lag, end int64) {
	ends := f.listOffsets(f.admin.ListEndOffsets, topic)
	commits, err := f.admin.FetchOffsets(f.t.Context(), f.group)
	if ends == nil || err != nil {
		return 1, -1
	}
	for p, o := range ends {
		lag, end = lag+o.Offset-max(0, commits[topic][p].At), end+o.Offset
	}
	return lag, end
}

// waitUntilQueueDrained waits until the first attempt of every event is complete and committed.
func (f *fixture) waitUntilQueueDrained() {
	f.t.Helper()
	waitUntil(f.t, "the queue topic has no lag", func() bool {
		lag, _ := f.getConsumerLag(f.queueTopic)
		return lag == 0
	})
}

// waitUntilDrained waits until the queue and retry topics have no lag, so that no further attempt can occur.
func (f *fixture) waitUntilDrained() {
	f.t.Helper()
	f.waitUntilQueueDrained()
	waitUntil(f.t, "the retry topic has no lag", func() bool {
		lag, end := f.getConsumerLag(f.retryTopic)
		// A record may have been requeued between the requests for the end offsets and for the commits.
		_, endAfter := f.getConsumerLag(f.retryTopic)
		return lag == 0 && end == endAfter
	})
}

// produce writes a record as an external producer.
func (f *fixture) produce(r *kgo.Record) {
	f.t.Helper()
	requireNoError(f.t, f.client.ProduceSync(f.t.Context(), r).FirstErr())
}
