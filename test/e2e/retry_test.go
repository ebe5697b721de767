package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func (r record) decodeErrorData(t *testing.T) string {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(r.Attributes["knativeerrordata"])
	requireNoError(t, err)
	return string(data)
}

// formatFailure returns the reason, the attempt count and the HTTP status of a dead letter.
func (r record) formatFailure() string {
	return strings.TrimSpace(r.Attributes["deadletterreason"] + " " + r.Attributes["deadletterattempts"] + " " +
		r.Attributes["knativeerrorcode"])
}

// waitForDeadLetters waits until the Relay is drained, and returns its dead letters by event ID.
func (f *fixture) waitForDeadLetters() map[string]record {
	f.t.Helper()
	f.waitUntilDrained()
	byID := map[string]record{}
	for _, r := range f.readRecords() {
		if _, isDuplicate := byID[r.Attributes["id"]]; isDuplicate {
			f.t.Errorf("dead letters of event %s: actual more than 1, expected 1", r.Attributes["id"])
		}
		byID[r.Attributes["id"]] = r
	}
	return byID
}

func assertNotBefore(t *testing.T, earlier, later subscriberRequest, minDelay time.Duration) {
	t.Helper()
	if delay := later.receivedAt.Sub(earlier.receivedAt); delay < minDelay {
		t.Errorf("delay between requests: actual %s, expected at least %s", delay, minDelay)
	}
}

// This test checks only the lower bound of each delay. The benchmark measures the upper bound.
func TestRetriesThenOneDeadLetter(t *testing.T) {
	t.Parallel()
	for _, mode := range contentModes {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
				http.Error(w, "database unavailable", http.StatusInternalServerError)
			})
			urlWithSecrets := strings.Replace(subscriber.URL, "//", "//user:hunter2@", 1) + "/a%2Fb//c?d=e"
			p := f.startServer(f.newSinkManifest(createTopicSpec+", contentMode: "+mode),
				newRelayManifest(urlWithSecrets, "retry: 3, backoffPolicy: exponential, backoffDelay: PT0.2S"))
			const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
			event := newBinaryRequest("ce-partitionkey: k", "ce-knativeerrorcode: 418", "ce-knativeerrordest: http://old",
				"traceparent: "+trace)
			response := p.post(relayPath, event, http.StatusAccepted)
			assertEqual(t, "Kafka-Offset from a Relay", response.header.Get("Kafka-Offset"), "")

			previous := subscriber.waitForRequest()
			for _, delayMillis := range []time.Duration{200, 400, 800} {
				current := subscriber.waitForRequest()
				assertNotBefore(t, previous, current, delayMillis*time.Millisecond)
				previous = current
			}
			assertEqual(t, "path", previous.path, "/a%2Fb//c?d=e")
			assertEqual(t, "authorization", previous.Headers["authorization"], "Basic dXNlcjpodW50ZXIy")
			assertEqual(t, "Kn-Namespace", previous.Headers["kn-namespace"], "default")
			assertEqual(t, "Prefer", previous.Headers["prefer"], "")
			assertEqual(t, "traceparent", previous.Headers["traceparent"], trace)

			deadLetters := f.waitForDeadLetters()
			assertEqual(t, "dead letters", len(deadLetters), 1)
			assertEqual(t, "further attempts", len(subscriber.requests), 0)
			r := deadLetters["e-1"]
			assertEqual(t, "structured", r.message.IsStructured(), mode == "structured")
			assertEqual(t, "failure", r.formatFailure(), "exhausted 4 500")
			assertEqual(t, "destination", r.Attributes["knativeerrordest"], subscriber.URL+"/a%2Fb//c?d=REDACTED")
			assertEqual(t, "error", r.decodeErrorData(t), "database unavailable\n")
			assertEqual(t, "relay", r.Attributes["deadletterrelay"], "default/orders")
			assertEqual(t, "key and data", string(r.Key)+string(r.Data), `k{"n":1}`)
			assertEqual(t, "traceparent of the dead letter", r.message.Headers["traceparent"], trace)
			firstAttemptAt, err := time.Parse(time.RFC3339, r.Attributes["deadletterfirsttry"])
			requireNoError(t, err)
			lastAttemptAt, err := time.Parse(time.RFC3339, r.Attributes["deadletterlasttry"])
			requireNoError(t, err)
			assertAtLeast(t, "time from the first attempt to the last", lastAttemptAt.Sub(firstAttemptAt), 1400*time.Millisecond)
			assertEqual(t, "attempts counted", p.getMetric("sink_relay_attempts_total"), 4)
			assertNotContains(t, p.stderr.String(), "hunter2")
		})
	}
}

func TestResponsesAreClassifiedAsRetryableOrPermanent(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		switch status, _ := strconv.Atoi(r.id); r.id {
		case "reset":
			panic(http.ErrAbortHandler)
		case "unbounded-200", "unbounded-500":
			status, _ = strconv.Atoi(r.id[len("unbounded-"):])
			w.WriteHeader(status)
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("x", 4096))
			}
		case "no-event":
			_, _ = io.WriteString(w, "thanks")
		default:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retry: 2, backoffDelay: PT0.01S"))
	expected := map[string]string{
		"200": "", "202": "", "204": "", "no-event": "", "unbounded-200": "",
		"reset": "exhausted 3", "unbounded-500": "exhausted 3 500",
	}
	for _, status := range []string{"404", "408", "409", "429", "500", "503"} {
		expected[status] = "exhausted 3 " + status
	}
	for _, status := range []string{"301", "307", "400", "401", "403", "413"} {
		expected[status] = "rejected 1 " + status
	}
	for id := range expected {
		p.post(relayPath, newBinaryRequestWithID(id, "ce-knativeerrorcode: 418", "ce-knativeerrordata: b2xk"),
			http.StatusAccepted)
	}
	deadLetters, attemptCounts := f.waitForDeadLetters(), subscriber.countRequestsByID()
	for id, expectedFailure := range expected {
		assertEqual(t, "failure of "+id, deadLetters[id].formatFailure(), expectedFailure)
		assertEqual(t, "attempts at "+id, attemptCounts[id], 1+2*strings.Count(expectedFailure, "exhausted"))
	}
	assertEqual(t, "error of an unbounded body", deadLetters["unbounded-500"].decodeErrorData(t),
		strings.Repeat("x", 1024))
	assertEqual(t, "error of no body", deadLetters["400"].decodeErrorData(t), "")
	assertContains(t, deadLetters["reset"].decodeErrorData(t), "closed")
}

func TestAttemptsWithoutAResponse(t *testing.T) {
	t.Parallel()
	freeAddrs, err := kafkatest.FindFreeAddrs(1)
	requireNoError(t, err)
	neverOpened := newLatch(t)
	hanging := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) { <-neverOpened.opened })
	untrusted := newUnstartedSubscriber(t, respondWith(http.StatusAccepted))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	// Use a different host than FindFreeAddrs, so that no other test can listen on this address.
	unreachableURL := "http://[::1]" + freeAddrs[0][len("127.0.0.1"):]
	for cause, url := range map[string]string{
		"dial tcp": unreachableURL, "no response within 500ms": hanging.URL, "certificate": untrusted.URL,
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t)
			timeout := map[bool]string{true: ", timeout: PT0.5S"}[url == hanging.URL]
			p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(url, "retry: 1, backoffDelay: PT0S"+timeout))
			p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
			r := f.waitForDeadLetters()["e-1"]
			assertEqual(t, "failure", r.formatFailure(), "exhausted 2")
			assertContains(t, r.decodeErrorData(t), cause)
		})
	}
}

func TestSubscriberWithACustomCA(t *testing.T) {
	f := newFixture(t)
	subscriber := newUnstartedSubscriber(t, respondWith(http.StatusAccepted))
	subscriber.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: subscriber.Certificate().Raw})
	manifest := strings.Replace(newRelayManifest(subscriber.URL, ""), "{uri:", fmt.Sprintf("{CACerts: %q, uri:", ca), 1)
	f.startServer(f.newSinkManifest(createTopicSpec), manifest).post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "delivered", subscriber.waitForRequest().id, "e-1")
}

func TestLongBackoffBlocksNoOtherEvent(t *testing.T) {
	f := newFixture(t)
	var hasFailed atomic.Bool
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		switch {
		case r.id == "slow":
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		case r.id == "quick" && !hasFailed.Swap(true):
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retryAfterMax: PT1H", "maxInFlight: 1"))
	for _, ids := range [][]string{{"slow"}, {"fresh"}, {"quick", "quick"}} {
		p.post(relayPath, newBinaryRequestWithID(ids[0], "ce-partitionkey: same"), http.StatusAccepted)
		for _, id := range ids {
			assertEqual(t, "next request", subscriber.waitForRequest().id, id)
		}
		f.waitUntilQueueDrained()
	}
	assertEqual(t, "records in the longest delay tier", f.listOffsets(f.admin.ListEndOffsets, f.retryTopic)[15].Offset, 1)
	waitUntil(t, "only the slow event is in the backlog", func() bool { return p.getMetric("sink_relay_backlog") == 1 })
	assertEqual(t, "further requests", len(subscriber.requests), 0)
}

func TestRetryAfterIsAppliedUpToRetryAfterMax(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0S, retryAfterMax: PT1.5S"))
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertNotBefore(t, subscriber.waitForRequest(), subscriber.waitForRequest(), 1500*time.Millisecond)
}

func TestMaxInFlight(t *testing.T) {
	f := newFixture(t)
	const maxInFlight, eventCount = 5, 60
	var inFlightCount, excessiveCount atomic.Int64
	release := newLatch(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		defer inFlightCount.Add(-1)
		count := inFlightCount.Add(1)
		if count > maxInFlight {
			excessiveCount.Store(count)
		}
		<-release.opened
		w.WriteHeader(http.StatusInternalServerError) // so that retries also compete for workers
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL,
		"retry: 1, backoffDelay: PT0S, timeout: PT5M", fmt.Sprint("maxInFlight: ", maxInFlight)))
	for i := range eventCount {
		p.post(relayPath, newBinaryRequestWithID(strconv.Itoa(i), fmt.Sprint("ce-partitionkey: ", i)), http.StatusAccepted)
	}
	waitUntil(t, "all workers are busy and the backlog is counted", func() bool {
		return inFlightCount.Load() >= maxInFlight && p.getMetric("sink_relay_backlog") == eventCount
	})
	release.open()
	assertEqual(t, "dead letters", len(f.waitForDeadLetters()), eventCount)
	assertEqual(t, "in-flight count above maxInFlight", excessiveCount.Load(), 0)
}
