package dispatch

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// breakerThreshold is how many distinct events must fail, without a success between them, to open the breaker.
	breakerThreshold = 10
	probeInterval    = time.Second
	// rampUpInterval is how often the concurrency limit doubles after the breaker closes.
	rampUpInterval = 200 * time.Millisecond
	// rampUpDuration exceeds the time that the ramp-up takes at any limit.
	rampUpDuration = time.Minute
	// falsePositiveResetInterval is how long after a false positive new failures count as unrelated.
	falsePositiveResetInterval = 10 * time.Second
)

// circuitBreaker distinguishes a subscriber that is down from events that are invalid.
//
//	closed → open, after breakerThreshold failures → closed, after one success
//	         open → expired, after the timeout     → closed, after one success
type circuitBreaker struct {
	mu sync.Mutex
	// failedEvents has the hash of each event that failed since the last success.
	failedEvents map[uint64]struct{}
	// openedAt is zero while the breaker is closed.
	openedAt, closedAt, lastSuccessAt time.Time
	// falsePositiveCount counts consecutive openings that the first probe ended. Each doubles the
	// threshold, so that a long series of invalid events does not keep opening the breaker.
	falsePositiveCount int
	hasProbeFailed     bool
}

// newCircuitBreaker assumes that an outage ended under the previous owner, but does not ramp up.
func newCircuitBreaker(now time.Time) *circuitBreaker {
	return &circuitBreaker{failedEvents: map[uint64]struct{}{}, closedAt: now.Add(-rampUpDuration)}
}

// restore continues an outage that the previous owner committed, unless openedAt is zero.
func (b *circuitBreaker) restore(openedAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !openedAt.IsZero() {
		b.openedAt, b.hasProbeFailed = openedAt, true
	}
}

// reset closes the breaker without a ramp-up.
func (b *circuitBreaker) reset(now time.Time) { b.recordSuccess(now.Add(-rampUpDuration)) }

func (b *circuitBreaker) recordSuccess(now time.Time) (hasClosed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	hasClosed = !b.openedAt.IsZero()
	if hasClosed {
		b.falsePositiveCount++
		if b.hasProbeFailed {
			b.falsePositiveCount = 0
		}
		b.openedAt, b.closedAt = time.Time{}, now
	}
	b.lastSuccessAt = now
	clear(b.failedEvents)
	return hasClosed
}

// recordFailure is for retryable failures.
func (b *circuitBreaker) recordFailure(eventHash uint64, isProbe bool, now time.Time) (hasOpened bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.openedAt.IsZero() {
		b.hasProbeFailed = b.hasProbeFailed || isProbe
		return false
	}
	if len(b.failedEvents) == 0 && now.Sub(b.closedAt) > falsePositiveResetInterval {
		b.falsePositiveCount = 0
	}
	b.failedEvents[eventHash] = struct{}{}
	if len(b.failedEvents) < breakerThreshold<<min(b.falsePositiveCount, 12) {
		return false
	}
	b.openedAt, b.hasProbeFailed = now, false
	return true
}

// breakerState is a snapshot of a circuitBreaker.
type breakerState struct {
	now, openedAt, closedAt, lastSuccessAt time.Time
	timeout                                time.Duration
	failedEventCount                       int
}

func (b *circuitBreaker) getState(now time.Time, timeout time.Duration) breakerState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return breakerState{now, b.openedAt, b.closedAt, b.lastSuccessAt, timeout, len(b.failedEvents)}
}

func (s breakerState) isClosed() bool { return s.openedAt.IsZero() }

// isOpen is false for an expired breaker, which is not closed either.
func (s breakerState) isOpen() bool { return !s.isClosed() && s.now.Sub(s.openedAt) < s.timeout }

// getOpenSince returns zero unless the breaker is open.
func (s breakerState) getOpenSince() time.Time {
	if s.isOpen() {
		return s.openedAt
	}
	return time.Time{}
}

// limitConcurrency returns how many of maxInFlight requests may be in flight, not counting probes.
func (s breakerState) limitConcurrency(maxInFlight int) int {
	if s.isOpen() {
		return 0
	}
	return min(maxInFlight, 1<<min(max(0, s.now.Sub(s.closedAt))/rampUpInterval, 30))
}

// exhaustionCause is why an event has exhausted its retries.
type exhaustionCause string

const (
	causeIsUnknown  exhaustionCause = "unknown"
	eventIsCause    exhaustionCause = "event"
	outageIsOngoing exhaustionCause = "ongoing outage"
	outageWasCause  exhaustionCause = "past outage"
)

func (s breakerState) classifyExhaustedEvent(event *format.State) exhaustionCause {
	lastAttemptAt := event.LastAttemptAt.Time()
	switch {
	case s.isOpen():
		return outageIsOngoing
	case !s.isClosed() || s.timeout == 0:
		return eventIsCause
	case !event.ExtraAttemptGranted && s.closedAt.After(lastAttemptAt):
		return outageWasCause
	case !s.lastSuccessAt.Before(lastAttemptAt) || s.now.Sub(event.ExhaustedAt.Time()) >= s.timeout:
		return eventIsCause
	case !s.lastSuccessAt.Before(event.FirstAttemptAt.Time()) && s.failedEventCount <= 1: // no other has failed since
		return eventIsCause
	}
	return causeIsUnknown
}

var eventHashSeed = maphash.MakeSeed()

// updateBreaker records the subscriber's response to e, and reports whether it is a failure during an outage.
func (d *Dispatcher) updateBreaker(
	e *cloudevent.Event, response *httpsender.Result, isProbe bool, timeout time.Duration,
) (isOutage bool) {
	if timeout == 0 {
		return false
	}
	var hasChanged bool
	if now := time.Now(); response.IsDelivered() || !response.IsRetryable() { // a rejection shows that it is up too
		hasChanged = d.breaker.recordSuccess(now)
	} else {
		eventHash := maphash.Bytes(eventHashSeed, e.Get("id")) ^ maphash.Bytes(eventHashSeed, e.Get("source"))<<1
		hasChanged = d.breaker.recordFailure(eventHash, isProbe, now)
		isOutage = hasChanged || d.breaker.getState(now, timeout).isOpen()
	}
	if hasChanged {
		wait.Notify(d.controlStateChanged)
	}
	return isOutage
}
