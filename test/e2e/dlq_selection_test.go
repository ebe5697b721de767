package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestEmptyFlagIsAUsageError(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	f.writeDeadLetters(0, 3, "http://orders", "error %d")
	for _, flag := range []string{
		"--cause", "--relay", "--type", "--source", "--id", "--since", "--until", "--filter", "--search",
		"--topic", "--context",
	} {
		for _, value := range []string{"", " "} {
			_, stderr := f.runDLQ(2, "discard", "--yes", flag, value)
			assertContains(t, stderr, flag+" is empty")
		}
	}
	f.runDLQ(2, "discard", "--yes", "--relay", "orders", "--relay", "")
	f.runDLQ(2, "discard", "--yes", "--cause", f.listCauses()[0].ID+",")
	f.runDLQ(2, "discard", "--yes", "")
	assertEqual(t, "unresolved dead letters", len(f.listStates()), 3)
}

func TestReplayOrdersByPartitionKeyForAnySinkPartitioning(t *testing.T) {
	t.Parallel()
	for _, annotation := range []string{"kafkasink.dev/partitioner: round-robin", "kafkasink.dev/key-attribute: id"} {
		t.Run(annotation, func(t *testing.T) {
			const eventCount = 300
			f, manifestPath := newFixture(t), filepath.Join(t.TempDir(), "sink.yaml")
			var status atomic.Int64
			status.Store(http.StatusBadRequest)
			subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
				w.WriteHeader(int(status.Load()))
			})
			sinkManifest := f.newSinkManifest("numPartitions: 6, replicationFactor: 1", annotation)
			writeFile(t, manifestPath, sinkManifest+newRelayManifest(subscriber.URL, "", "ordering: key"))
			startServer(t, "", "-f", manifestPath).post(relayPath,
				newNumberedBatch(eventCount, func(int) string { return `"partitionkey":"k"` }), http.StatusAccepted)
			assertEqual(t, "dead letters", len(f.waitForDeadLetters()), eventCount)
			subscriber.countRequestsByID()

			status.Store(http.StatusAccepted)
			runCommand(t, 0, "", "dlq", "replay", "-f", manifestPath, "--yes")
			for i := range eventCount {
				if actual := subscriber.waitForRequest().id; actual != fmt.Sprint(i) {
					t.Fatalf("ID of delivery %d: actual %s, expected %[1]d", i, actual)
				}
			}
		})
	}
}

func TestDuplicatesMustMatchInEverySenderAttribute(t *testing.T) {
	f, subscriber := newDeadLetterFixture(t, ""), newSubscriber(t, respondWith(http.StatusAccepted))
	var deadLetters []string
	for _, members := range []string{
		`"subject":"a"`, `"subject":"b"`, `"time":"2027-01-04T12:00:00Z"`, `"tenant":"a","region":"b"`,
		`"tenant":"b","region":"a"`,
		`"region":"b","tenant":"a","knativebrokerttl":7`, // the fourth event, redelivered by a Broker
	} {
		deadLetters = append(deadLetters, newDeadLetterJSON("same", "http://orders", 500, "", members))
	}
	f.server.post(sinkPath, newBatchRequest(deadLetters...), http.StatusAccepted)
	f.runDLQ(0, "replay", "--to", subscriber.URL, "--yes")
	assertEqual(t, "requests", subscriber.countRequestsByID()["same"], 5)
	assertEqual(t, "duplicates", strings.Count(strings.Join(f.listStates("--all"), " "), ":duplicate"), 1)
	f.runDLQ(0, "restore", "--duplicates", "--yes")
	assertEqual(t, "restored", fmt.Sprint(f.listStates()), "[same:unresolved]")
}

func TestReplayReportsEventsWhoseOutcomeIsNotRecorded(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	f.writeDeadLetters(0, 20, "http://orders", "error %d")
	proxy := f.useProxy()
	var requestCount atomic.Int64
	subscriber := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) {
		if requestCount.Add(1) == 5 {
			proxy.Disconnect()
		}
	})
	_, stderr := runCommand(t, 1, "", "dlq", "replay", "--brokers", proxy.Addr, "--topic", f.topic, "--to", subscriber.URL,
		"--concurrency", "1", "--yes")
	var last subscriberRequest
	for range 5 {
		last = subscriber.waitForRequest()
	}
	assertContains(t, stderr, "could not be recorded", "(1 in all)", fmt.Sprintf("id %q", last.id))
	assertEqual(t, "unresolved dead letters", len(f.listStates()), 16)
}
