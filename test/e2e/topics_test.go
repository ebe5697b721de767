package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestRelayTopicsHaveUnlimitedRetentionAndAreTrimmed(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "retry: 1"))
	const eventCount = 30
	for i := range eventCount {
		p.post(relayPath, newBinaryRequestWithID(fmt.Sprint(i), fmt.Sprint("ce-partitionkey: ", i)), http.StatusAccepted)
	}
	f.waitUntilDrained()
	configs, err := f.admin.DescribeTopicConfigs(t.Context(), f.queueTopic, f.retryTopic)
	requireNoError(t, err)
	for _, topic := range configs {
		settings := map[string]string{}
		for _, c := range topic.Configs {
			settings[c.Key] = c.MaybeValue()
		}
		assertEqual(t, "settings of "+topic.Name,
			settings["cleanup.policy"]+settings["retention.ms"]+settings["retention.bytes"], "delete-1-1")
		waitUntil(t, topic.Name+" is trimmed", func() bool { return f.isTrimmed(topic.Name) })
	}
	assertEqual(t, "delay tiers", len(f.listOffsets(f.admin.ListEndOffsets, f.retryTopic)), 16)
	assertEqual(t, "records in the replay partition", f.listOffsets(f.admin.ListEndOffsets, f.queueTopic)[0].Offset, 0)
	assertEqual(t, "retained dead letters", len(f.readRecords()), eventCount)
}

func TestRelayRejectsAnEventTooLargeForADeadLetter(t *testing.T) {
	t.Parallel()
	for _, mode := range contentModes {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			f.createTopic(f.topic, 1, "max.message.bytes=20000")
			subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
				http.Error(w, strings.Repeat("e", 5000), http.StatusInternalServerError)
			})
			p := f.startServer(f.newSinkManifest("contentMode: "+mode),
				newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0S"))
			statuses := map[int]int{}
			for size := 10000; size < 21000; size += 100 {
				r := newBinaryRequestWithID(fmt.Sprint(size)).withBody(strings.Repeat("\xff", size))
				response := p.sendRaw(r.serialize(relayPath))
				statuses[response.status]++
				if response.status != http.StatusAccepted {
					assertContains(t, response.body, "dead letter", "20000")
				}
			}
			assertEqual(t, "distinct statuses", fmt.Sprint(slices.Sorted(maps.Keys(statuses))), "[202 413]")
			assertEqual(t, "dead letters", len(f.waitForDeadLetters()), statuses[202])
		})
	}
}

func TestRelayIsNotReadyOnTopicsThatCouldLoseEvents(t *testing.T) {
	t.Parallel()
	for expectedText, createTopic := range map[string]func(*fixture){
		"retention.ms=-1": func(f *fixture) { f.createTopic(f.queueTopic, 2, "retention.ms=60000") },
		"retention.bytes=-1": func(f *fixture) {
			f.createTopic(f.retryTopic, 16, "retention.ms=-1", "retention.bytes=1000000")
		},
		"at least 16":        func(f *fixture) { f.createTopic(f.retryTopic, 3, "retention.ms=-1") },
		"topic is compacted": func(f *fixture) { f.createTopic(f.topic, 1, "cleanup.policy=compact") },
		"cleanup.policy=delete": func(f *fixture) {
			f.createTopic(f.queueTopic, 2, "retention.ms=-1", "cleanup.policy=compact")
		},
	} {
		t.Run(expectedText, func(t *testing.T) {
			f := newFixture(t)
			createTopic(f)
			manifest := f.newSinkManifest(createTopicSpec) +
				newRelayManifest(newSubscriber(t, respondWith(http.StatusAccepted)).URL, "")
			p := f.startServer(manifest)
			p.waitForLog("kind=Relay .*reason=NotReady.*" + expectedText)
			assertContains(t, p.post(relayPath, newBinaryRequest(), http.StatusServiceUnavailable).body, expectedText)

			check := startProcess(t, manifest, "check", "--connect", "-f", "-")
			assertEqual(t, "exit code of check", check.waitForExit(), 1)
			assertContains(t, check.stderr.String(), expectedText)
		})
	}
}

func TestPrecreatedTopicsAreUsed(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.queueTopic, 2, "retention.ms=-1")
	f.createTopic(f.retryTopic, 20, "retention.ms=-1")
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "retry: 1"))
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "failure", f.waitForDeadLetters()["e-1"].formatFailure(), "exhausted 2 500")
}

func TestDeadLetterWriteIsRetriedUntilItsTopicExists(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1)
	subscriber := newSubscriber(t, respondWith(http.StatusBadRequest))
	p := f.startServer(f.newSinkManifest(""), newRelayManifest(subscriber.URL, ""))
	p.waitForLog("kind=Relay .*reason=Ready")
	f.deleteTopic(f.topic)

	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	p.waitForLog("reason=DeadLetterWriteFailed")
	f.waitUntilQueueDrained()
	f.createTopic(f.topic, 1)
	assertEqual(t, "failure", f.waitForDeadLetters()["e-1"].formatFailure(), "rejected 1 400")
	assertEqual(t, "attempts", len(subscriber.requests), 1)
}

func TestRecreatedQueueIsReadFromItsStart(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
	sendEvents := func(idPrefix string) {
		for i := range 5 {
			r := newBinaryRequestWithID(fmt.Sprint(idPrefix, i), "ce-partitionkey: same")
			waitUntil(t, "the event is accepted", func() bool {
				return p.sendRaw(r.serialize(relayPath)).status == http.StatusAccepted
			})
		}
		f.waitUntilDrained()
	}
	sendEvents("old")
	f.deleteTopic(f.queueTopic)
	sendEvents("new")
	p.waitForLog("reason=TopicChanged")
	assertEqual(t, "distinct events delivered", len(subscriber.countRequestsByID()), 10)
}

func newQueueRecord(topic, id, state string) *kgo.Record {
	r := &kgo.Record{
		Topic: topic, Partition: 1, Value: []byte(`{"specversion":"1.0","source":"/s","type":"t","id":"` + id + `"}`),
	}
	r.Headers = []kgo.RecordHeader{
		{Key: "content-type", Value: []byte(envelopeType)}, {Key: "relay-state", Value: []byte(state)},
	}
	return r
}

const initialRelayState = `{"v":1,"relay":"default/orders"}`

func TestUndecodableRecordIsWrappedAsADeadLetter(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	p := f.startServer(f.newSinkManifest(createTopicSpec+", contentMode: structured"),
		newRelayManifest(subscriber.URL, ""))
	p.waitForLog("kind=Relay .*reason=Ready")
	f.produce(&kgo.Record{Topic: f.queueTopic, Partition: 1, Key: []byte("k"), Value: []byte("\xffinvalid"),
		Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}})
	f.produce(newQueueRecord(f.queueTopic, "", initialRelayState))
	f.produce(newQueueRecord(f.queueTopic, "valid", initialRelayState))

	deadLetters := f.waitForDeadLetters()
	assertEqual(t, "delivered", fmt.Sprint(subscriber.countRequestsByID()), "map[valid:1]")
	assertEqual(t, "dead letters", len(deadLetters), 2)
	for id, r := range deadLetters {
		assertEqual(t, "failure", r.formatFailure(), "undecodable 0")
		if strings.HasSuffix(id, "/1/0") {
			assertEqual(t, "value", string(r.Data), "\xffinvalid")
			assertEqual(t, "key", r.Attributes["recordkey"], base64.StdEncoding.EncodeToString([]byte("k")))
			assertEqual(t, "headers", r.Attributes["recordheaders"], `[{"key":"aA==","value":"dg=="}]`)
		} else {
			assertContains(t, r.decodeErrorData(t), `"id"`)
		}
	}
}

func TestRenamedRelayAcceptsItsPreviousBacklog(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.queueTopic, 2, "retention.ms=-1")
	f.produce(newQueueRecord(f.queueTopic, "old", `{"v":1,"relay":"default/former"}`))
	subscriber := newSubscriber(t, respondWith(http.StatusBadRequest))
	manifestPath := filepath.Join(t.TempDir(), "all.yaml")
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "")
	writeFile(t, manifestPath, manifest)
	p := startServer(t, "", "-f", manifestPath)
	p.waitForLog("reason=DeliveryPaused.*default/former.*kafkasink.dev/adopt")
	p.post(relayPath, newBinaryRequestWithID("new"), http.StatusAccepted)

	writeFile(t, manifestPath, strings.Replace(manifest, "{name: orders}",
		"{name: orders, annotations: {kafkasink.dev/adopt: default/former}}", 1))
	deadLetters := f.waitForDeadLetters()
	assertEqual(t, "Relays of the dead letters",
		deadLetters["old"].Attributes["deadletterrelay"]+" "+deadLetters["new"].Attributes["deadletterrelay"],
		"default/orders default/orders")
}

func TestRelayReturns503IfItsTopicSizeLimitIsTooLow(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.retryTopic, 16, "retention.ms=-1", "max.message.bytes=10000")
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(newSubscriber(t, respondWith(http.StatusAccepted)).URL, ""))
	large := newBinaryRequest().withBody(strings.Repeat("x", 20000))
	assertContains(t, p.post(relayPath, large, http.StatusServiceUnavailable).body, f.retryTopic, "max.message.bytes")
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
}

func TestUnreadableStoredDataPausesTheRelay(t *testing.T) {
	t.Parallel()
	for cause, state := range map[string]string{
		"a record has format version 2": `{"v":2,"attempts":"many"}`,
		"belongs to Relay":              `{"v":1,"relay":"default/other"}`,
		"a commit has format version 2": initialRelayState,
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t)
			f.createTopic(f.queueTopic, 2, "retention.ms=-1")
			f.produce(newQueueRecord(f.queueTopic, "e-1", state))
			if state == initialRelayState {
				var offsets kadm.Offsets
				offsets.Add(kadm.Offset{Topic: f.queueTopic, Partition: 1, LeaderEpoch: -1, Metadata: "v2 unknown"})
				requireNoError(t, f.admin.CommitAllOffsets(t.Context(), f.group, offsets))
			}
			subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
			p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
			p.waitForLog("reason=DeliveryPaused.*" + cause)
			p.stop()
			lag, _ := f.getConsumerLag(f.queueTopic)
			assertEqual(t, "consumer lag", lag, 1)
			assertEqual(t, "requests and dead letters", len(subscriber.requests)+f.countRecords(f.topic), 0)
		})
	}
}
