//go:build apache

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// previousRelease is the commit that defines stored format version 1.
const previousRelease = "d63d84a"

// buildPreviousRelease builds that commit from the repository's history.
var buildPreviousRelease = sync.OnceValues(func() (string, error) {
	directory := filepath.Join(workDir, previousRelease)
	if err := os.Mkdir(directory, 0o700); err != nil {
		return "", err
	}
	for _, args := range [][]string{
		{"git", "-C", repositoryRoot, "archive", "--output", filepath.Join(directory, "source.tar"), previousRelease},
		{"tar", "-C", directory, "-xf", filepath.Join(directory, "source.tar")},
		{"go", "build", "-C", directory, "-o", "sink", "./cmd/sink"},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s (the test needs the full git history): %w\n%s", strings.Join(args, " "), err, output)
		}
	}
	return filepath.Join(directory, "sink"), nil
})

func startPreviousRelease(t *testing.T, args ...string) *process {
	t.Helper()
	path, err := buildPreviousRelease()
	requireNoError(t, err)
	return startProgram(t, path, nil, "", args...)
}

func startPreviousServer(t *testing.T, manifestPath string) *process {
	t.Helper()
	return startPreviousRelease(t, slices.Concat(serveArgs, []string{"-f", manifestPath})...).waitUntilListening()
}

// newUpgradeFixture starts the previous release with a Relay.
func newUpgradeFixture(t *testing.T, relayManifest string) *deadLetterFixture {
	f := &deadLetterFixture{fixture: newFixture(t), manifestPath: filepath.Join(t.TempDir(), "sink.yaml")}
	writeFile(t, f.manifestPath, f.newSinkManifest(createTopicSpec)+relayManifest)
	f.server = startPreviousServer(t, f.manifestPath)
	return f
}

// upgrade stops the previous release, and starts the current one with relayManifest.
func (f *deadLetterFixture) upgrade(relayManifest string) {
	f.server.stop()
	writeFile(f.t, f.manifestPath, f.newSinkManifest(createTopicSpec)+relayManifest)
	f.server = startServer(f.t, "", "-f", f.manifestPath)
}

func TestUpgradeDeliversTheBacklog(t *testing.T) {
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	f := newUpgradeFixture(t, newRelayManifest(subscriber.URL, ""))
	f.server.post(relayPath, newBinaryRequestWithID("delivered"), http.StatusAccepted)
	f.waitUntilDrained()
	writeFile(t, f.manifestPath, f.newSinkManifest(createTopicSpec)+newRelayManifest(subscriber.URL, "", "paused: true"))
	f.server.waitForLog("msg=reloaded")
	f.server.post(relayPath, newNumberedBatch(500, newKeyedMembers), http.StatusAccepted)
	f.upgrade(newRelayManifest(subscriber.URL, ""))
	f.waitUntilDrained()
	assertEqual(t, "requests", len(subscriber.requests), 501)
	assertEqual(t, "distinct events", len(subscriber.countRequestsByID()), 501)
}

func TestUpgradeKeepsAttemptCounts(t *testing.T) {
	t.Parallel()
	for _, ordering := range []string{"none", "key"} {
		t.Run("ordering "+ordering, func(t *testing.T) {
			subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
				if r.id != "healthy" {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
			f := newUpgradeFixture(t, newRelayManifest(subscriber.URL, "retry: 3, backoffDelay: PT8S", "ordering: "+ordering))
			const key = `"partitionkey":"k"`
			f.server.post(relayPath, newBatchRequest(newEventJSON("failing", key), newEventJSON("healthy", key)),
				http.StatusAccepted)
			waitUntil(t, "the first attempt has failed", func() bool {
				return f.server.getMetric("sink_relay_retried_total") == 1
			})
			f.upgrade(newRelayManifest(subscriber.URL, "retry: 3, backoffDelay: PT0.01S", "ordering: "+ordering))

			assertEqual(t, "failure", f.waitForDeadLetters()["failing"].formatFailure(), "exhausted 4 500")
			var ids []string
			var failures []subscriberRequest
			for range len(subscriber.requests) {
				r := subscriber.waitForRequest()
				ids = append(ids, r.id)
				if r.id == "failing" {
					failures = append(failures, r)
				}
			}
			assertNotBefore(t, failures[0], failures[1], 8*time.Second)
			if ordering == "none" {
				slices.Sort(ids)
			}
			assertEqual(t, "requests", fmt.Sprint(ids), "[failing failing failing failing healthy]")
		})
	}
}

func TestUpgradeKeepsTheCircuitBreakerOpen(t *testing.T) {
	var isUp atomic.Bool
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		if !isUp.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	manifest := newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0.01S", "holdOnOutage: PT1H")
	f := newUpgradeFixture(t, manifest)
	f.server.post(relayPath, newNumberedBatch(200, newKeylessMembers), http.StatusAccepted)
	waitUntil(t, "the circuit breaker has been open for 2 s", func() bool {
		return f.server.getMetric("sink_relay_held_seconds") >= 2
	})
	f.upgrade(manifest)
	var openSeconds float64
	waitUntil(t, "the circuit breaker is open after the upgrade", func() bool {
		openSeconds = f.server.getMetricValue("sink_relay_held_seconds")
		return openSeconds > 0
	})
	assertAtLeast(t, "seconds open, including those before the upgrade", openSeconds, 2)
	isUp.Store(true)
	assertEqual(t, "dead letters", len(f.waitForDeadLetters()), 0)
	assertEqual(t, "delivered", f.server.getMetric("sink_relay_delivered_total"), 200)
}

func TestUpgradeKeepsDeadLettersAndOutcomes(t *testing.T) {
	var status atomic.Int64
	status.Store(http.StatusBadRequest)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) { w.WriteHeader(int(status.Load())) })
	manifest := newRelayManifest(subscriber.URL, "backoffDelay: PT3S")
	f := newUpgradeFixture(t, manifest)
	f.server.post(relayPath, newNumberedBatch(5, newKeylessMembers), http.StatusAccepted)
	f.waitUntilDrained()
	runPreviousDLQ := func(responseStatus int64, exitCode int, args ...string) {
		status.Store(responseStatus)
		assertEqual(t, "exit code", startPreviousRelease(t, f.buildArgs(append(args, "--yes")...)...).waitForExit(), exitCode)
	}
	runPreviousDLQ(http.StatusBadRequest, 0, "discard", "--id", "0")
	runPreviousDLQ(http.StatusAccepted, 0, "replay", "--id", "1")
	runPreviousDLQ(http.StatusBadRequest, 1, "replay", "--id", "2")
	runPreviousDLQ(http.StatusInternalServerError, 0, "replay", "--id", "3", "--canary", "0")
	f.upgrade(manifest)
	status.Store(http.StatusAccepted)
	f.waitUntilDrained()
	listStates := func() string { return fmt.Sprint(slices.Sorted(slices.Values(f.listStates("--all")))) }
	assertEqual(t, "states", listStates(), "[0:discarded 1:delivered 2:died-again 2:unresolved 3:delivered 4:unresolved]")

	subscriber.countRequestsByID()
	f.runDLQ(0, "replay", "--yes")
	assertEqual(t, "replayed", fmt.Sprint(subscriber.countRequestsByID()), "map[2:1 4:1]")
	assertEqual(t, "states", listStates(), "[0:discarded 1:delivered 2:delivered 2:died-again 3:delivered 4:delivered]")

	// After a rollback, the previous release reads the current release's outcomes and commits.
	f.server.stop()
	f.server = startPreviousServer(t, f.manifestPath)
	runPreviousDLQ(http.StatusAccepted, 0, "replay")
	f.server.post(relayPath, newBinaryRequestWithID("after-rollback"), http.StatusAccepted)
	f.waitUntilDrained()
	assertEqual(t, "delivered after the rollback", fmt.Sprint(subscriber.countRequestsByID()), "map[after-rollback:1]")
	assertNotContains(t, f.server.stderr.String(), "no valid commit")
}

func TestRollingUpgradeUnderLoadHasNoLossOrDuplicates(t *testing.T) {
	subscriber := newSubscriber(t, failSomeRequests)
	f := newUpgradeFixture(t, newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0.01S"))
	previous := []*process{f.server, startPreviousServer(t, f.manifestPath)}
	var target atomic.Pointer[process]
	target.Store(previous[1])
	var accepted []string
	var sending sync.WaitGroup
	var isStopped atomic.Bool
	sending.Go(func() {
		for i := 0; !isStopped.Load(); i++ {
			id := fmt.Sprint(i)
			response, err := sendRawRequest(target.Load().addr, newBinaryRequestWithID(id).serialize(relayPath))
			if err == nil && response.status == http.StatusAccepted {
				accepted = append(accepted, id)
			}
		}
	})
	defer sending.Wait()
	defer isStopped.Store(true)
	waitForDeliveries := func() {
		count := len(subscriber.requests)
		waitUntil(t, "events are delivered", func() bool { return len(subscriber.requests) > count+200 })
	}
	for _, old := range previous {
		waitForDeliveries()
		replacement := startServer(t, "", "-f", f.manifestPath)
		replacement.waitForLog("reason=IncompatibleGroupMembers")
		target.Store(replacement)
		waitForDeliveries() // the previous release delivers the events that the current one has queued
		old.stop()
	}
	waitForDeliveries()
	isStopped.Store(true)
	sending.Wait()
	f.waitUntilDrained()
	attemptCounts := subscriber.countRequestsByID()
	f.assertNoneLost(accepted, attemptCounts)
	for _, id := range accepted {
		if expected := map[bool]int{false: 1, true: 2}[strings.HasSuffix(id, "0")]; attemptCounts[id] != expected {
			t.Fatalf("attempts at event %s: actual %d, expected %d", id, attemptCounts[id], expected)
		}
	}
}
