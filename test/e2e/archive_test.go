package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (f *fixture) getArchiveName() string { return f.topic + ".dead-letter-archive" }

func (f *fixture) topicExists(topic string) bool {
	return f.listOffsets(f.admin.ListEndOffsets, topic) != nil
}

// deleteAllRecords simulates the expiry of all records of topic.
func (f *fixture) deleteAllRecords(topic string) {
	f.t.Helper()
	ends, err := f.admin.ListEndOffsets(f.t.Context(), topic)
	requireNoError(f.t, err)
	offsets := kadm.Offsets{}
	ends.Each(func(end kadm.ListedOffset) {
		offsets.AddOffset(topic, end.Partition, map[bool]int64{true: -1, false: end.Offset}[*kafkaKind == "embedded"], -1)
	})
	deleted, err := f.admin.DeleteRecords(f.t.Context(), offsets)
	requireNoError(f.t, err)
	requireNoError(f.t, deleted.Error())
}

// A Broker's dead letter without failure attributes is archived too, because the Broker's manifest references the sink.
func TestDeadLettersOutliveTheDefaultRetention(t *testing.T) {
	const deadLetterCount = 10
	f := &deadLetterFixture{fixture: newFixture(t), manifestPath: filepath.Join(t.TempDir(), "sink.yaml")}
	f.createTopic(f.topic, 2)
	for i := range deadLetterCount {
		f.produce(&kgo.Record{
			Topic: f.topic, Partition: int32(i % 2), Timestamp: time.Now().Add(-96*time.Hour + time.Duration(i)*time.Second),
			Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(envelopeType)}},
			Value:   []byte(newEventJSON(i, `"partitionkey":"k"`)),
		})
	}
	writeFile(t, f.manifestPath, f.newSinkManifest("")+`---
{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {name: default},
 spec: {delivery: {retry: 1,
  deadLetterSink: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}}}}`)
	expected, _ := f.runDLQ(0, "export")
	server := startServer(t, "", "-f", f.manifestPath)
	waitUntil(t, "the dead letters are archived", func() bool {
		return f.topicExists(f.getArchiveName()) && f.countRecords(f.getArchiveName()) == deadLetterCount
	})
	f.deleteAllRecords(f.topic)

	actual, stderr := f.runDLQ(0, "export")
	assertEqual(t, "export", actual, expected)
	assertNotContains(t, stderr, "notice")
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	f.runDLQ(0, "replay", "--to", subscriber.URL, "--yes")
	for i := range deadLetterCount {
		assertEqual(t, "id", subscriber.waitForRequest().id, fmt.Sprint(i))
	}
	server.stop()
	startServer(t, "", "-f", f.manifestPath) // the archive cleanup runs at startup
	waitUntil(t, "the dead letters are deleted from the archive", func() bool { return len(f.listStates("--all")) == 0 })
}

func TestCheckDescribesTheArchive(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1, "unclean.leader.election.enable=true")
	stdout, _ := runCommand(t, 0, f.newSinkManifest("")+newRelayManifest("http://orders", ""), "check",
		"--connect", "-f", "-")
	assertContains(t, strings.Join(strings.Fields(stdout), " "),
		"topic "+f.getArchiveName()+": Create, Describe, DescribeConfigs, Read, Write",
		"outlive that retention in topic "+f.getArchiveName(), "unclean.leader.election.enable is true", "session timeout 6s")
	assertEqual(t, "the archive topic exists", f.topicExists(f.getArchiveName()), false)
}
