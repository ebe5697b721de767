//go:build apache

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestArchiveOutlivesTheBrokersDefaultRetention(t *testing.T) {
	t.Parallel()
	const deadLetterCount = 50
	cluster, err := kafkatest.StartApache(t.Context(), kafkatest.Options{Properties: "log.retention.ms=30000"})
	requireNoError(t, err)
	t.Cleanup(cluster.Close)
	startSink := func(settings ...string) *deadLetterFixture {
		f := &deadLetterFixture{fixture: newFixtureAt(t, cluster.Addr), manifestPath: filepath.Join(t.TempDir(), "sink.yaml")}
		f.createTopic(f.topic, 3, settings...)
		writeFile(t, f.manifestPath, f.newSinkManifest(""))
		f.server = startServer(t, "", "-f", f.manifestPath)
		return f
	}
	archived, explicitRetention, noDeadLetters := startSink(), startSink("retention.ms=30000"), startSink()
	archived.writeDeadLetters(0, deadLetterCount, "http://orders", "error %d")
	archived.server.post(sinkPath, newBinaryRequestWithID("not-a-dead-letter"), http.StatusAccepted)
	explicitRetention.writeDeadLetters(0, deadLetterCount, "http://orders", "error %d")
	noDeadLetters.server.post(sinkPath, newNumberedBatch(deadLetterCount, newKeylessMembers), http.StatusAccepted)
	for _, f := range []*deadLetterFixture{archived, explicitRetention, noDeadLetters} {
		waitUntil(t, "retention has deleted the records", func() bool { return f.isTrimmed(f.topic) })
	}

	for _, f := range []*deadLetterFixture{explicitRetention, noDeadLetters} {
		assertEqual(t, f.getArchiveName()+" exists", f.topicExists(f.getArchiveName()), false)
	}
	explicitRetention.server.waitForLog("reason=DeadLettersExpired")
	assertNotContains(t, archived.server.stderr.String()+noDeadLetters.server.stderr.String(), "DeadLettersExpired")
	assertEqual(t, "listed", len(archived.listStates()), deadLetterCount)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	archived.runDLQ(0, "replay", "--to", subscriber.URL, "--yes")
	archived.runDLQ(0, "replay", "--to", subscriber.URL, "--yes")
	assertEqual(t, "requests", len(subscriber.requests), deadLetterCount)
	assertEqual(t, "distinct events", len(subscriber.countRequestsByID()), deadLetterCount)
	waitUntil(t, "the dead letters are deleted from the archive", func() bool {
		return len(archived.listStates("--all")) == 0
	})
	waitUntil(t, "each outcome has a tombstone", func() bool {
		return archived.countRecords(archived.topic+".outcomes") == 2*deadLetterCount
	})
}

func (f *fixture) getDiskUsage(topic string) int64 {
	var partitions kadm.TopicsSet
	partitions.Add(topic, 0, 1, 2, 3)
	directories, err := f.admin.DescribeAllLogDirs(f.t.Context(), partitions)
	requireNoError(f.t, err)
	var size int64
	directories.Each(func(directory kadm.DescribedLogDir) { size += directory.Size() })
	return size
}

func TestAcknowledgedRecordsAreDeletedFromDisk(t *testing.T) {
	f, subscriber := newFixture(t), newSubscriber(t, respondWith(http.StatusAccepted))
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
	p.waitForLog("reason=OwnershipAcquired")
	configs, err := f.admin.DescribeTopicConfigs(t.Context(), f.queueTopic)
	requireNoError(t, err)
	settings := map[string]string{}
	for _, config := range configs[0].Configs {
		settings[config.Key] = config.MaybeValue()
	}
	assertEqual(t, "segment.bytes and segment.ms", settings["segment.bytes"]+" "+settings["segment.ms"], "67108864 300000")

	const eventCount, eventBytes = 30, 200_000
	for i := range eventCount {
		p.post(relayPath, newBinaryRequestWithID(fmt.Sprint(i)).withBody(strings.Repeat("x", eventBytes)),
			http.StatusAccepted)
	}
	f.waitUntilDrained()
	f.setTopicConfig(f.queueTopic, "segment.ms", "2000")
	waitUntil(t, "the disk space is free", func() bool { return f.getDiskUsage(f.queueTopic) < eventBytes })
	f.waitUntilDrained()
	assertEqual(t, "requests and dead letters", len(subscriber.requests)+f.countRecords(f.topic), eventCount)
}
