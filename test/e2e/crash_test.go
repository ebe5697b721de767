package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

func TestKillDuringBackoffPreservesTheAttemptCount(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		w.WriteHeader(http.StatusInternalServerError)
	})
	// The backoff equals one tier's delay, so the kill cannot coincide with a requeue in the first 12.8 s.
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL,
		"retry: 2, backoffDelay: PT12.9S, backoffMax: PT12.9S")
	p := f.startServer(manifest)
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	first := subscriber.waitForRequest()
	f.waitUntilQueueDrained()
	p.kill()

	f.startServer(strings.ReplaceAll(manifest, "PT12.9S", "PT0.1S")) // applies from the next failure
	assertNotBefore(t, first, subscriber.waitForRequest(), 12900*time.Millisecond)
	assertEqual(t, "failure", f.waitForDeadLetters()["e-1"].formatFailure(), "exhausted 3 500")
	assertEqual(t, "attempts after the second", len(subscriber.requests), 1)
}

// startLoad sends numbered events on several connections until stop is called. Stop returns the IDs that were accepted.
func startLoad(p *process) (stop func() []string) {
	var senders sync.WaitGroup
	var isStopped atomic.Bool
	var lastID atomic.Int64
	accepted := make([][]string, 8)
	for i := range accepted {
		senders.Go(func() {
			client := http.Client{Transport: new(http.Transport)}
			defer client.CloseIdleConnections()
			for !isStopped.Load() {
				id := strconv.Itoa(int(lastID.Add(1)))
				response, err := client.Post("http://"+p.addr+relayPath, envelopeType, strings.NewReader(
					fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/load","type":"t","partitionkey":%[1]q}`, id)))
				if err != nil || lastID.Load() > 20000 {
					return
				}
				_ = response.Body.Close()
				if response.StatusCode == http.StatusAccepted {
					accepted[i] = append(accepted[i], id)
				}
			}
		})
	}
	return func() []string {
		isStopped.Store(true)
		senders.Wait()
		return slices.Concat(accepted...)
	}
}

// failSomeRequests responds with 500 to every event whose ID ends in 0.
func failSomeRequests(w http.ResponseWriter, r subscriberRequest) {
	if strings.HasSuffix(r.id, "0") {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (f *fixture) assertNoneLost(accepted []string, attemptCounts map[string]int) {
	f.t.Helper()
	isDeadLetter := map[string]bool{}
	for _, r := range f.readRecords() {
		isDeadLetter[r.Attributes["id"]] = true
	}
	for _, id := range accepted {
		if attemptCounts[id] == 0 || isDeadLetter[id] != strings.HasSuffix(id, "0") {
			f.t.Fatalf("accepted event %s of %d: actual %d attempts and dead letter %t, "+
				"expected at least 1 attempt, and a dead letter only if the ID ends in 0", id, len(accepted), attemptCounts[id],
				isDeadLetter[id])
		}
	}
}

func TestKillUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"restart", "deleted offsets"} {
		t.Run(scenario, func(t *testing.T) {
			f := newFixture(t)
			var requestCount atomic.Int64
			allBlocked, release := make(chan struct{}), newLatch(t)
			subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
				// From this request on, the subscriber blocks, so that there is a backlog at the time of the kill.
				count := requestCount.Add(1)
				if count >= 1000 {
					if count == 1099 {
						close(allBlocked)
					}
					<-release.opened
				}
				failSomeRequests(w, r)
			})
			manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL,
				"retry: 2, backoffDelay: PT0.3S, timeout: PT5M")
			p := f.startServer(manifest)
			stop := startLoad(p)
			receiveWithTimeout(t, "all workers to block", allBlocked)
			waitUntil(t, "there is a backlog", func() bool { return f.countRecords(f.queueTopic) > 2000 })
			p.kill()
			accepted := stop()
			release.open()

			if scenario == "deleted offsets" {
				waitUntil(t, "the group is empty and deleted", func() bool {
					_, err := f.admin.DeleteGroup(t.Context(), f.group)
					return err == nil
				})
			}
			p = f.startServer(manifest)
			if scenario == "deleted offsets" {
				p.waitForLog("reason=NoValidCommit")
			}
			f.waitUntilDrained()
			f.assertNoneLost(accepted, subscriber.countRequestsByID())
		})
	}
}

// startReplicas starts two processes, and waits until both are group members and one is the owner.
func (f *fixture) startReplicas(manifest string) (owner, standby *process) {
	f.t.Helper()
	a, b := f.startServer(manifest), f.startServer(manifest)
	waitUntil(f.t, "the group has two members and one owner", func() bool {
		groups, err := f.admin.DescribeGroups(f.t.Context(), f.group)
		if g := groups[f.group]; err != nil || g.State != "Stable" || len(g.Members) != 2 {
			return false
		}
		return a.getMetric("sink_relay_owner")+b.getMetric("sink_relay_owner") == 1
	})
	if a.getMetric("sink_relay_owner") == 1 {
		return a, b
	}
	return b, a
}

func TestStandbyBecomesTheOwnerAfterAKill(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	owner, standby := f.startReplicas(f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, ""))
	standby.post(relayPath, newBinaryRequestWithID("before"), http.StatusAccepted)
	f.waitUntilDrained()
	assertEqual(t, "attempts by the standby", standby.getMetric("sink_relay_attempts_total"), 0)

	owner.kill()
	standby.post(relayPath, newBinaryRequestWithID("after"), http.StatusAccepted)
	f.waitUntilDrained()
	assertEqual(t, "requests", fmt.Sprint(subscriber.countRequestsByID()), "map[after:1 before:1]")
}

func TestOwnershipTransferUnderLoadHasNoDuplicates(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, failSomeRequests)
	owner, standby := f.startReplicas(f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL,
		"retry: 2, backoffDelay: PT0.3S"))
	stop := startLoad(standby)
	waitUntil(t, "the owner is busy", func() bool { return len(subscriber.requests) > 1000 })
	owner.stop()
	accepted := stop()

	f.waitForDeadLetters() // fails the test on a duplicate dead letter
	attemptCounts := subscriber.countRequestsByID()
	f.assertNoneLost(accepted, attemptCounts)
	for id, actual := range attemptCounts {
		if expected := map[bool]int{false: 1, true: 3}[strings.HasSuffix(id, "0")]; actual != expected {
			t.Fatalf("attempts at event %s: actual %d, expected %d", id, actual, expected)
		}
	}
}

func TestCrashRedeliversOnlyTheInFlightEvent(t *testing.T) {
	f := newFixture(t)
	release := newLatch(t)
	subscriber := newSubscriber(t, func(_ http.ResponseWriter, r subscriberRequest) {
		if r.id == "slow" {
			<-release.opened
		}
	})
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "timeout: PT5M")
	p := f.startServer(manifest)
	for _, id := range []string{"a", "slow", "b", "c"} {
		p.post(relayPath, newBinaryRequestWithID(id, "ce-partitionkey: same"), http.StatusAccepted)
	}
	waitUntil(t, "all events except the slow one are committed", func() (isCommitted bool) {
		commits, _ := f.admin.FetchOffsets(t.Context(), f.group)
		commits.Each(func(o kadm.OffsetResponse) {
			isCommitted = isCommitted || o.At == 1 && strings.HasSuffix(o.Metadata, " Aw") // encodes one delta of 3
		})
		return isCommitted
	})
	p.kill()
	release.open()
	f.startServer(manifest)
	f.waitUntilDrained()
	assertEqual(t, "requests", fmt.Sprint(subscriber.countRequestsByID()), "map[a:1 b:1 c:1 slow:2]")
}

func TestDeliveryResumesAfterAKafkaOutage(t *testing.T) {
	f := newFixture(t)
	proxy := f.useProxy()
	release := newLatch(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		<-release.opened
		w.WriteHeader(http.StatusInternalServerError)
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/write-deadline: 2s"),
		newRelayManifest(subscriber.URL, "retry: 1, timeout: PT5M"))
	waitUntil(t, "an event is accepted", func() bool {
		return p.sendRaw(newBinaryRequest().serialize(relayPath)).status == http.StatusAccepted
	})
	subscriber.waitForRequest()
	proxy.Disconnect()
	release.open() // the write to the retry topic fails
	p.waitForLog("reason=OperationFailed")
	proxy.Reconnect()
	assertEqual(t, "failure", f.waitForRecords(1)[0].formatFailure(), "exhausted 2 500")
}
