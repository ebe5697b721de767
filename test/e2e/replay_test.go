package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// verifyKeyOrder consumes the recorded requests, and asserts that the IDs of first attempts increase within each key.
// It returns the request count by ID.
func (s *subscriber) verifyKeyOrder() map[string]int {
	s.t.Helper()
	counts, lastIDs := map[string]int{}, map[string]int{}
	for range len(s.requests) {
		r := s.waitForRequest()
		id, _ := strconv.Atoi(r.id)
		counts[r.id]++
		if counts[r.id] > 1 {
			continue
		}
		if previousID, seen := lastIDs[r.Headers["ce-partitionkey"]]; seen && previousID > id {
			s.t.Errorf("event order: actual ID %d, expected one greater than %d", id, previousID)
		}
		lastIDs[r.Headers["ce-partitionkey"]] = id
	}
	return counts
}

func TestReplaySendsOneCauseOnceAndInOrder(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	f.writeDeadLetters(0, 300, subscriber.URL, "database unavailable %d")
	f.writeDeadLetters(1000, 50, subscriber.URL, "no customer %d")
	f.writeDeadLetters(0, 2, subscriber.URL, "timeout after %d ms") // the same events again
	f.server.post(sinkPath,
		newEnvelopeRequest(newDeadLetterJSON(0, subscriber.URL, 500, "no customer 1", `"data":"the id is reused"`)),
		http.StatusAccepted)
	causeFlag := "--cause=" + f.listCauses()[0].ID

	preview, _ := f.runDLQ(0, "replay", causeFlag, "--to-origin", "--dry-run")
	assertContains(t, preview, "Would replay 300 events", "300 to "+subscriber.URL, "marked as duplicates: 2.")
	preview, _ = f.runDLQ(0, "replay", "--search=timeout", "--to-origin", "--dry-run")
	assertContains(t, preview, "2 timed out")
	_, stderr := f.runDLQ(1, "replay", causeFlag, "--yes")
	assertContains(t, stderr, "300 skipped", "--to-origin")
	assertEqual(t, "requests so far", len(subscriber.requests), 0)

	stdout, _ := f.runDLQ(0, "replay", causeFlag, "--to-origin", "--yes")
	assertEqual(t, "result", stdout, "Delivered 300 of 300.\n")
	first := subscriber.waitForRequest()
	assertEqual(t, "event",
		fmt.Sprint(first.Headers["ce-source"], string(first.Body), first.Headers["ce-knativeerrorcode"]),
		`/shop{"n":`+first.id+`}`)
	assertEqual(t, "requests", len(subscriber.requests), 299)
	assertEqual(t, "events", len(subscriber.verifyKeyOrder()), 299)
	f.runDLQ(0, "replay", causeFlag, "--to-origin", "--yes")
	assertEqual(t, "requests of a second run", len(subscriber.requests), 0)
	assertEqual(t, "unresolved", len(f.listStates()), 51)
}

func TestConcurrentReplaysSendEachEventOnce(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	release := newLatch(t)
	var requestCount atomic.Int64
	subscriber := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) {
		if requestCount.Add(1) > 50 {
			<-release.opened
		}
	})
	f.writeDeadLetters(0, 500, "http://old", "down %d")
	args := f.buildArgs("replay", "--to", subscriber.URL, "--yes")
	first, second := startProcess(t, "", args...), startProcess(t, "", args...)
	waitUntil(t, "both replays have joined the group", func() bool {
		groups, err := f.admin.DescribeGroups(t.Context(), f.topic+".outcomes")
		return err == nil && len(groups[f.topic+".outcomes"].Members) == 2
	})
	release.open()
	assertEqual(t, "exit codes", first.waitForExit()+second.waitForExit(), 0)
	assertEqual(t, "requests", len(subscriber.requests), 500)
	assertEqual(t, "events", len(subscriber.verifyKeyOrder()), 500)
}

func TestKilledReplayDuplicatesOnlyInFlightEvents(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	release := newLatch(t)
	var requestCount atomic.Int64
	subscriber := newSubscriber(t, func(http.ResponseWriter, subscriberRequest) {
		if requestCount.Add(1) > 200 {
			<-release.opened
		}
	})
	f.writeDeadLetters(0, 500, subscriber.URL, "down %d")
	args := f.buildArgs("replay", "--to-origin", "--yes", "--concurrency", "4")
	p := startProcess(t, "", args...)
	waitUntil(t, "a request is blocked", func() bool { return requestCount.Load() > 200 })
	p.kill()
	release.open()
	runCommand(t, 0, "", args...)
	assertBetween(t, "requests, including 1 to 4 duplicates", len(subscriber.requests), 501, 504)
	assertEqual(t, "events", len(subscriber.verifyKeyOrder()), 500)
}

func TestReplayAbortsWhenFailuresRecur(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	var remainingSuccessCount atomic.Int64
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if remainingSuccessCount.Add(-1) < 0 || r.id == "30" {
			http.Error(w, "still down", http.StatusInternalServerError)
		}
	})
	var deadLetters []string
	for i := range 100 {
		deadLetters = append(deadLetters, newDeadLetterJSON(i, subscriber.URL, 500, "down",
			map[bool]string{true: `"partitionkey":"k"`, false: `"data":1`}[i%10 == 0]))
	}
	for _, deadLetter := range deadLetters {
		f.server.post(sinkPath, newEnvelopeRequest(deadLetter), http.StatusAccepted)
	}
	runReplay := func(successCount int64) (string, string) {
		remainingSuccessCount.Store(successCount)
		return f.runDLQ(1, "replay", "--to-origin", "--yes", "--concurrency", "1")
	}
	stdout, stderr := runReplay(0)
	assertContains(t, stdout+stderr, "a canary failed", "still down", "1 failed again; 99 skipped")
	stdout, stderr = runReplay(5)
	assertContains(t, stdout+stderr, "10 of the last 15 events failed", "Delivered 5 of 100")
	runReplay(1000)
	assertEqual(t, "events blocked by the failing key", strings.ReplaceAll(fmt.Sprint(f.listStates()), ":unresolved", ""),
		"[30 40 50 60 70 80 90]")
}

func TestReplayWithTokenCAAndReplies(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	subscriber, replies := newUnstartedSubscriber(t, respondWithReply), newSubscriber(t, respondWith(http.StatusAccepted))
	subscriber.StartTLS()
	caPath, tokenPath := filepath.Join(t.TempDir(), "ca"), filepath.Join(t.TempDir(), "token")
	writeFile(t, caPath, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: subscriber.Certificate().Raw})))
	writeFile(t, tokenPath, "hunter2\n")
	f.writeDeadLetters(0, 1, "http://old", "down %d")
	f.runDLQ(2, "replay", "--to-origin", "--token-file", tokenPath)
	preview, _ := f.runDLQ(0, "replay", "--to", "http://kafka-broker-ingress.knative-eventing.svc/default/b", "--dry-run")
	assertContains(t, preview, "Would replay 0", "every Trigger")
	f.runDLQ(0, "replay", "--to", subscriber.URL, "--ca", caPath, "--token-file", tokenPath, "--reply-to",
		replies.URL, "--yes")
	assertEqual(t, "token", subscriber.waitForRequest().Headers["authorization"], "Bearer hunter2")
	assertEqual(t, "token of the reply", replies.waitForRequest().Headers["authorization"], "")
}

func TestReplayThroughTheRelay(t *testing.T) {
	var isHealthy atomic.Bool
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if !isHealthy.Load() || r.id == "poison" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	f := newDeadLetterFixture(t, "", newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0S"))
	var events []string
	for i := range 100 {
		events = append(events, newEventJSON(i))
	}
	f.server.post(relayPath, newBatchRequest(events...), http.StatusAccepted)
	f.waitUntilDrained()
	subscriber.countRequestsByID()
	status, _ := runCommand(t, 0, "", "status", "-f", f.manifestPath, "-o", "json")
	assertContains(t, status, `"dead": 100`, `"backlog": 0`)

	_, stderr := f.runDLQ(1, "replay", "--yes")
	assertContains(t, stderr, "a canary failed")
	f.waitUntilDrained()
	assertEqual(t, "the canary's attempts", len(subscriber.requests), 1)
	canary := subscriber.waitForRequest().id
	assertEqual(t, "the canary", fmt.Sprint(f.listStates("--all", "--id", canary)),
		fmt.Sprintf("[%s:died-again %[1]s:unresolved]", canary))
	assertEqual(t, "unresolved", len(f.listStates()), 100)

	f.server.post(relayPath, newBinaryRequestWithID("poison"), http.StatusAccepted)
	f.server.post(sinkPath,
		newEnvelopeRequest(newDeadLetterJSON("forged", subscriber.URL, 500, "", `"deadletterrelay":"other/relay"`)),
		http.StatusAccepted)
	f.waitUntilDrained()
	subscriber.countRequestsByID()
	isHealthy.Store(true)
	_, stderr = f.runDLQ(0, "replay", "--relay=orders", "--yes")
	assertContains(t, stderr, "101 to the queue of Relay default/orders")
	f.waitUntilDrained()
	assertNotContains(t, fmt.Sprint(subscriber.waitForRequest().Headers), "deadletter")
	assertEqual(t, "requests", len(subscriber.requests), 99+2)
	assertEqual(t, "unresolved", fmt.Sprint(f.listStates()), "[forged:unresolved poison:unresolved]")
	shown, _ := f.runDLQ(0, "show", "poison")
	assertContains(t, shown, "queued", "retrying", "died-again", "Relay default/orders")
	f.runDLQ(1, "replay", "--id=forged", "--yes")
}

func TestReplayToOneURLKeepsKeyOrderAcrossOrigins(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		if r.id == "4" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	for i := range 8 {
		f.server.post(sinkPath,
			newEnvelopeRequest(newDeadLetterJSON(i, fmt.Sprint("http://origin-", i), 500, "", `"partitionkey":"k"`)),
			http.StatusAccepted)
	}
	_, stderr := f.runDLQ(1, "replay", "--to", subscriber.URL+"/?key=hunter2", "--yes")
	assertContains(t, stderr, "different destinations")
	assertEqual(t, "events sent", len(subscriber.verifyKeyOrder()), 5)
	shown, _ := f.runDLQ(0, "show", "0")
	assertNotContains(t, shown, "hunter2")
}

func TestQueuedDeadLetterCanBeRestoredAfterItsRelayIsDeleted(t *testing.T) {
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	f := newDeadLetterFixture(t, "", newRelayManifest(subscriber.URL, "backoffDelay: PT1H"))
	f.server.waitForLog("kind=Relay .*reason=Ready")
	f.server.post(sinkPath,
		newBatchRequest(newDeadLetterJSON(1, "http://a", 500, "", `"deadletterrelay":"default/orders"`),
			newDeadLetterJSON(2, "http://replies", 500, "", `"deadletterrelay":"default/deleted","deadletterreply":"true"`)),
		http.StatusAccepted)
	_, stderr := f.runDLQ(0, "replay", "--canary=0", "--to-origin", "--yes")
	assertContains(t, stderr, "where their reply failed")
	assertEqual(t, "state before the restore", fmt.Sprint(f.listStates("--all", "--id=1")), "[1:retrying]")
	f.runDLQ(0, "restore", "--queued", "--yes")
	assertEqual(t, "state after the restore", fmt.Sprint(f.listStates("--all", "--id=1")), "[1:unresolved]")
}

func TestEventThatFailedAgainKeepsItsOrderInItsKey(t *testing.T) {
	var isHealthy atomic.Bool
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		if !isHealthy.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	f := newDeadLetterFixture(t, "", newRelayManifest(subscriber.URL, "retry: 0", "ordering: key"))
	f.server.post(relayPath, newNumberedBatch(6, func(int) string { return `"partitionkey":"k"` }), http.StatusAccepted)
	f.waitUntilDrained()
	for range 2 {
		f.runDLQ(1, "replay", "--yes") // the canary fails
		f.waitUntilDrained()
	}
	subscriber.countRequestsByID()
	isHealthy.Store(true)
	_, stderr := f.runDLQ(1, "replay", "--to", subscriber.URL, "--yes")
	assertContains(t, stderr, "no event would be sent to that URL")
	f.runDLQ(0, "replay", "--yes")
	f.waitUntilDrained()
	assertEqual(t, "events in order", len(subscriber.verifyKeyOrder()), 6)
	assertEqual(t, "unresolved", len(f.listStates()), 0)

	f.server.stop()
	status, _ := runCommand(t, 0, "", "status", "-f", f.manifestPath)
	assertContains(t, status, "no owner replica")
}

func TestUnknownSelectorIsAnError(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	f.writeDeadLetters(0, 1, "http://a", "down %d")
	for _, selector := range []string{"--cause=ffff", "--relay=nope"} {
		_, stderr := f.runDLQ(1, "replay", selector, "--yes")
		assertContains(t, stderr, "is not known")
	}
	exported, _ := f.runDLQ(0, "export", "--as-sent")
	assertContains(t, exported, `"id":"0"`)
	assertNotContains(t, exported, "knativeerror")
	_, stderr := runCommand(t, 1, "", "send", "http://"+f.server.addr+sinkPath, "-")
	assertContains(t, stderr, "has no events")
}
