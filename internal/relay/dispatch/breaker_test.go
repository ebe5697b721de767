package dispatch

import (
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/format"
)

const testBreakerTimeout = time.Minute

func getTestTime(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

// failUntilOpen returns how many distinct events had to fail.
func failUntilOpen(b *circuitBreaker, now time.Time) int {
	failureCount := 1
	for !b.recordFailure(uint64(failureCount), false, now) {
		failureCount++
	}
	return failureCount
}

func TestOneFailingEventDoesNotOpenTheBreaker(t *testing.T) {
	b := newCircuitBreaker(getTestTime(-100))
	for i := range 1000 {
		if b.recordFailure(7, false, getTestTime(float64(i))) {
			t.Fatalf("attempt %d: actual open, expected closed", i)
		}
	}
}

func TestBreakerOpensExpiresAndRampsUp(t *testing.T) {
	b := newCircuitBreaker(getTestTime(-100))
	listLimits := func(times ...float64) (limits []int) {
		for _, seconds := range times {
			limits = append(limits, b.getState(getTestTime(seconds), testBreakerTimeout).limitConcurrency(100))
		}
		return limits
	}
	assertEqual(t, "failures that open it", failUntilOpen(b, getTestTime(0)), 10)
	assertEqual(t, "limits until it expires", listLimits(0, 59, 60), []int{0, 0, 100})
	b.recordSuccess(getTestTime(70))
	assertEqual(t, "limits after it closes", listLimits(70, 70.2, 71, 72, 1e6), []int{1, 2, 32, 100, 100})
}

func TestFalsePositivesRaiseTheThreshold(t *testing.T) {
	b := newCircuitBreaker(getTestTime(-100))
	var thresholds []int
	for _, seconds := range []float64{0, 1, 2, 30} {
		thresholds = append(thresholds, failUntilOpen(b, getTestTime(seconds)))
		b.recordSuccess(getTestTime(seconds + 1))
	}
	assertEqual(t, "thresholds", thresholds, []int{10, 20, 40, 10})
}

func TestClassifyExhaustedEvent(t *testing.T) {
	first, last := format.NewUnixMillis(getTestTime(0)), format.NewUnixMillis(getTestTime(1))
	event := format.State{FirstAttemptAt: first, LastAttemptAt: last, ExhaustedAt: last}
	b := newCircuitBreaker(getTestTime(-100))
	assertCause := func(situation string, seconds float64, expected exhaustionCause) {
		t.Helper()
		state := b.getState(getTestTime(seconds), testBreakerTimeout)
		assertEqual(t, situation, state.classifyExhaustedEvent(&event), expected)
	}
	assertCause("no other attempts", 2, causeIsUnknown)
	assertCause("the timeout has passed", 61, eventIsCause)
	b.recordSuccess(getTestTime(0.5))
	assertCause("another event has succeeded", 2, eventIsCause)
	b.recordFailure(98, false, getTestTime(1))
	b.recordFailure(99, false, getTestTime(1))
	assertCause("others have failed since", 2, causeIsUnknown)
	failUntilOpen(b, getTestTime(1.5))
	assertCause("the breaker is open", 2, outageIsOngoing)
	assertCause("the breaker has expired", 62, eventIsCause)
	b.recordSuccess(getTestTime(30))
	assertCause("the breaker has closed", 31, outageWasCause)
	event.ExtraAttemptGranted = true
	assertCause("the extra attempt is used", 31, eventIsCause)
}
