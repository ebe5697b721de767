package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

func newNumberedBatch(count int, newMembers func(int) string) request {
	var events []string
	for i := range count {
		events = append(events, newEventJSON(i, newMembers(i)))
	}
	return newBatchRequest(events...)
}

func newKeylessMembers(int) string { return `"data":0` }
func newKeyedMembers(i int) string { return fmt.Sprintf(`"partitionkey":"k%d"`, i%7) }

func TestPausedRelayFillsUpToMaxBacklogAndResumesAtMaxRate(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	manifestPath := filepath.Join(t.TempDir(), "sink.yaml")
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "",
		"paused: true, maxBacklog: 20, maxRate: 10")
	writeFile(t, manifestPath, manifest)
	p := startServer(t, "", "-f", manifestPath)
	p.post(relayPath, newNumberedBatch(20, newKeylessMembers), http.StatusAccepted)
	waitUntil(t, "the backlog is counted", func() bool {
		return p.getMetric("sink_relay_backlog") == 20 && p.getMetric("sink_relay_oldest_age_seconds") >= 1
	})
	assertContains(t, p.post(relayPath, newBinaryRequest(), http.StatusServiceUnavailable).body, "maxBacklog of 20")
	assertEqual(t, "requests while paused", len(subscriber.requests), 0)
	status, _ := runCommand(t, 0, "", "status", "-f", manifestPath)
	assertEqual(t, "status", strings.Join(strings.Fields(status)[8:11], " "), "default/orders 20 0")
	assertContains(t, status, "paused")
	status, _ = runCommand(t, 0, f.newSinkManifest(createTopicSpec), "status", "-f", "-")
	// A Relay that another process serves must not be reported as orphaned.
	assertNotContains(t, status, f.topic+".default.orders ")

	resumedAt := time.Now()
	writeFile(t, manifestPath, strings.Replace(manifest, "paused: true", "paused: false", 1))
	for i := range 20 {
		assertNotBefore(t, subscriberRequest{receivedAt: resumedAt}, subscriber.waitForRequest(),
			time.Duration(i)*100*time.Millisecond)
	}
	waitUntil(t, "events are accepted again", func() bool {
		return p.sendRaw(newBinaryRequest().serialize(relayPath)).status == http.StatusAccepted
	})
}

func TestCircuitBreakerStaysOpenAcrossARestart(t *testing.T) {
	for _, ordering := range []string{"none", "key"} {
		t.Run(ordering, func(t *testing.T) {
			f := newFixture(t)
			var isUp atomic.Bool
			var delivered sync.Map
			subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
				if !isUp.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
				} else if _, isDuplicate := delivered.LoadOrStore(r.id, true); isDuplicate {
					t.Errorf("%s was delivered twice", r.id)
				}
			})
			manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "retry: 0",
				"holdOnOutage: PT1H, maxInFlight: 5, ordering: "+ordering)
			p := f.startServer(manifest)
			const eventCount = 5000 // exceeds the memory budget
			batch := newNumberedBatch(eventCount, func(i int) string { return fmt.Sprintf(`"partitionkey":"k%d"`, i%50) })
			p.post(relayPath, batch, http.StatusAccepted)
			expiresAt := p.waitForLog(`reason=CircuitBreakerOpened.*until=(\S{19})`)[1]
			p.stop()
			assertLessThan(t, "events attempted", len(subscriber.countRequestsByID()), 30)

			p = f.startServer(manifest)
			p.waitForLog(`reason=CircuitBreakerOpened.*until=` + expiresAt)
			first, second := subscriber.waitForRequest(), subscriber.waitForRequest()
			assertNotEqual(t, "ID of the second probe", second.id, first.id)
			isUp.Store(true)
			p.waitForLog("reason=CircuitBreakerClosed")
			f.waitUntilDrained()
			deliveredCount := 0
			for range delivered.Range {
				deliveredCount++
			}
			assertEqual(t, "delivered", deliveredCount, eventCount)
			assertEqual(t, "dead letters", f.countRecords(f.topic), 0)
		})
	}
}

func TestPoisonEventDoesNotOpenTheCircuitBreaker(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if r.id == "50" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retry: 12, backoffDelay: PT0S", "holdOnOutage: PT1H, maxInFlight: 1"))
	p.post(relayPath, newNumberedBatch(100, newKeylessMembers), http.StatusAccepted)
	assertEqual(t, "failure", f.waitForRecords(1)[0].formatFailure(), "exhausted 13 500")
	f.waitUntilDrained()
	assertEqual(t, "dead letters", f.countRecords(f.topic), 1)
	assertNotContains(t, p.stderr.String(), "reason=CircuitBreakerOpened")
}

func TestHealthyEventBehindPoisonEventsClosesTheCircuitBreaker(t *testing.T) {
	f := newFixture(t)
	healthyDelivered := make(chan struct{}, 1)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if r.id == "healthy" {
			healthyDelivered <- struct{}{}
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "", "holdOnOutage: PT1H"))
	p.post(relayPath, newNumberedBatch(5000, func(int) string { return `"partitionkey":"k"` }), http.StatusAccepted)
	p.waitForLog("reason=CircuitBreakerOpened")
	p.post(relayPath, newBinaryRequestWithID("healthy", "ce-partitionkey: k"), http.StatusAccepted)
	receiveWithTimeout(t, "the healthy event", healthyDelivered)
	p.waitForLog("reason=CircuitBreakerClosed")
}

func TestDeliverySpecAppliesAfterTheCircuitBreakerExpires(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0S", "holdOnOutage: PT2S"))
	p.post(relayPath, newNumberedBatch(50, newKeylessMembers), http.StatusAccepted)
	p.waitForLog("reason=CircuitBreakerExpired")
	f.waitUntilDrained()
	assertEqual(t, "dead letters", len(f.waitForDeadLetters()), 50)
}

func TestFailingKeyBlocksOnlyItselfAndKeepsItsAttemptCount(t *testing.T) {
	f := newFixture(t)
	release := newLatch(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if r.id == "7" {
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if id, _ := strconv.Atoi(r.id); id%7 == 0 && id > 7 {
			<-release.opened
		}
	})
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "retry: 4, backoffDelay: PT0S",
		"ordering: key")
	p := f.startServer(manifest)
	p.post(relayPath, newNumberedBatch(700, newKeyedMembers), http.StatusAccepted)
	waitUntil(t, "the other keys are delivered", func() bool { return p.getMetric("sink_relay_delivered_total") == 601 })
	p.stop()
	countsBeforeRestart := subscriber.verifyKeyOrder()
	assertEqual(t, "events attempted", len(countsBeforeRestart), 602)

	f.startServer(manifest)
	assertEqual(t, "failure", f.waitForRecords(1)[0].formatFailure(), "exhausted 5 503")
	release.open()
	f.waitUntilDrained()
	countsAfterRestart := subscriber.verifyKeyOrder()
	assertEqual(t, "attempts", countsBeforeRestart["7"]+countsAfterRestart["7"], 5)
	assertEqual(t, "events attempted after the restart", len(countsAfterRestart), 99)
	assertEqual(t, "records in the retry topic", f.countRecords(f.retryTopic), 0)
}

func TestKeyOrderIsPreservedAcrossFailuresAndAKill(t *testing.T) {
	f := newFixture(t)
	var mu sync.Mutex
	attemptCounts, highestIDs := map[int]int{}, [7]int{}
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		id, _ := strconv.Atoi(r.id)
		mu.Lock()
		defer mu.Unlock()
		attemptCounts[id]++
		if id%13 == 0 && attemptCounts[id] < 3 {
			w.WriteHeader(http.StatusInternalServerError)
		} else if id > highestIDs[id%7]+7 {
			t.Errorf("event %d was delivered before event %d, which has the same key", id, id-7)
		} else {
			highestIDs[id%7] = max(highestIDs[id%7], id)
		}
	})
	manifest := f.newSinkManifest(createTopicSpec) + newRelayManifest(subscriber.URL, "backoffDelay: PT0.001S",
		"ordering: key")
	p := f.startServer(manifest)
	p.post(relayPath, newNumberedBatch(7000, newKeyedMembers), http.StatusAccepted)
	waitUntil(t, "more than 2000 requests are received", func() bool { return len(subscriber.requests) > 2000 })
	p.kill()
	f.startServer(manifest)
	f.waitUntilDrained()
	mu.Lock()
	defer mu.Unlock()
	assertEqual(t, "last ID of each key", highestIDs, [7]int{6993, 6994, 6995, 6996, 6997, 6998, 6999})
}

func TestThrottledSubscriberCausesNoDeadLetters(t *testing.T) {
	f := newFixture(t)
	const eventCount = 1200
	limiter := rate.NewLimiter(100, 100)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		if !limiter.Allow() {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
	p.post(relayPath, newNumberedBatch(eventCount, newKeylessMembers), http.StatusAccepted)
	p.waitForLog("reason=Throttled")
	waitUntil(t, "the rate is reported", func() bool { return p.getMetricValue("sink_relay_throttle_rate") > 0 })
	waitUntil(t, "all events are completed", func() bool {
		return p.getMetric("sink_relay_delivered_total")+p.getMetric("sink_relay_dead_lettered_total") == eventCount
	})
	assertEqual(t, "dead letters", p.getMetric("sink_relay_dead_lettered_total"), 0)
	acceptedCount := p.getMetric(`sink_relay_subscriber_latency_seconds_count\{code="200"`)
	rejectedCount := p.getMetric(`sink_relay_subscriber_latency_seconds_count\{code="429"`)
	assertEqual(t, "responses with 200", acceptedCount, eventCount)
	assertEqual(t, "responses", acceptedCount+rejectedCount, len(subscriber.requests))
	assertLessThan(t, "responses with 429", rejectedCount, eventCount)
}

func TestSlowRetriesLeaveSlotsForNewEvents(t *testing.T) {
	f := newFixture(t)
	release := newLatch(t)
	subscriber := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) { <-release.opened })
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retry: 100, backoffDelay: PT0S, timeout: PT2S", "maxInFlight: 4"))
	p.post(relayPath, newNumberedBatch(8, newKeylessMembers), http.StatusAccepted)
	countInFlight := func(class string) int { return p.getMetric(`sink_relay_in_flight\{class="` + class) }
	waitUntil(t, "slow retries occupy three of the four slots", func() bool {
		return p.getMetric("sink_relay_retried_total") >= 11 && countInFlight("slow_retry") == 3 &&
			countInFlight("first_attempt") == 0
	})
	assertEqual(t, "slots", p.getMetric("sink_relay_max_in_flight"), 4)
	release.open()
}
