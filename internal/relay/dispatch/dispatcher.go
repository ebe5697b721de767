// Package dispatch delivers the events of assigned partitions. It does no I/O of its own.
//
//	dispatcher.go  assignment, and the control loop
//	partition.go   one partition: admission, key ordering, acknowledgement
//	decide.go      a task's states, and the pure function that selects the next action
//	execute.go     the function that executes an action
//	pool.go        concurrency and rate limits, which all partitions share
//	slots.go       the shares of first attempts and retries in those limits
//	throttle.go    adaptation of the rate to 429 responses
//	breaker.go     the circuit breaker; probe.go has its probes
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// memoryBudgetBytes bounds the pending records in memory. Primary partitions
	// share one budget and all others a second one, so that neither starves the other.
	memoryBudgetBytes = 16 << 20
	// drainTimeout is how long Run waits for the requests and writes in flight when it stops.
	drainTimeout = 35 * time.Second
	logInterval  = 10 * time.Second
)

// ErrOrderingChanged ends Run when Settings.IsOrdered changes. A new Dispatcher continues from the commits.
var ErrOrderingChanged = errors.New("the ordering has changed")

// Dispatcher delivers one Relay's events.
type Dispatcher struct {
	options   Options
	isOrdered bool

	pool                       *workerPool
	primaryBudget, retryBudget *semaphore.Weighted
	breaker                    *circuitBreaker
	throttle                   throttle
	// controlStateChanged wakes the control loop for the circuit breaker and the throttle.
	controlStateChanged chan struct{}
	// readErrors has the first error of a partition's reader.
	readErrors chan error

	mu      sync.Mutex
	workers map[string]*partitionWorker

	deadLetterLog, storeErrorLog, invalidReplyLog   rate.Sometimes
	breakerOpenedLog, breakerClosedLog, throttleLog rate.Sometimes
}

// New returns a Dispatcher without partitions.
func New(options Options) *Dispatcher {
	d := &Dispatcher{
		options: options, isOrdered: options.GetSettings().IsOrdered,
		primaryBudget: semaphore.NewWeighted(memoryBudgetBytes), retryBudget: semaphore.NewWeighted(memoryBudgetBytes),
		breaker: newCircuitBreaker(time.Now()), controlStateChanged: make(chan struct{}, 1),
		readErrors: make(chan error, 1), workers: map[string]*partitionWorker{},
	}
	d.pool = newWorkerPool(d.getConcurrencyLimit, func() [2]*rate.Limiter {
		return [2]*rate.Limiter{options.GetSettings().RateLimiter, d.throttle.limiter.Load()}
	}, options.Counters)
	for _, limiter := range []*rate.Sometimes{
		&d.deadLetterLog, &d.storeErrorLog, &d.invalidReplyLog, &d.breakerOpenedLog, &d.breakerClosedLog, &d.throttleLog,
	} {
		limiter.Interval = logInterval
	}
	return d
}

// AssignPartition starts to deliver from a partition that is not assigned yet, until it is revoked or ctx is cancelled.
func (d *Dispatcher) AssignPartition(ctx context.Context, partition Partition) {
	if partition.StoresBreakerState {
		d.breaker.restore(partition.Tracker.BreakerOpenedAt())
		wait.Notify(d.controlStateChanged)
	}
	w := newPartitionWorker(ctx, d, partition)
	d.mu.Lock()
	d.workers[partition.ID] = w
	d.mu.Unlock()
	go w.run()
}

// RevokePartitions starts no more tasks of the given partitions, and waits for their requests and writes
// in flight. Other partitions are not affected. The trackers then have what remains for the next owner.
func (d *Dispatcher) RevokePartitions(ctx context.Context, ids ...string) error {
	var revoked []*partitionWorker
	d.mu.Lock()
	for _, id := range ids {
		if w := d.workers[id]; w != nil {
			delete(d.workers, id)
			w.cancel()
			revoked = append(revoked, w)
		}
	}
	d.mu.Unlock()
	for _, w := range revoked {
		select {
		case <-w.drained:
		case <-ctx.Done():
			return fmt.Errorf("partition %s has tasks in flight: %w", w.ID, ctx.Err())
		}
	}
	return nil
}

// Run applies changes of the settings and the circuit breaker, until ctx is
// cancelled or a reader fails. It then revokes all partitions.
func (d *Dispatcher) Run(ctx context.Context) error {
	err := d.runControlLoop(ctx)
	var ids []string
	for _, w := range d.listWorkers() {
		ids = append(ids, w.ID)
	}
	drainCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := d.RevokePartitions(drainCtx, ids...); err != nil {
		d.options.Log.Warn("timed out waiting for the requests in flight; their events will be sent again",
			"reason", "DrainTimeout", "error", err)
	}
	return err
}

func (d *Dispatcher) listWorkers() []*partitionWorker {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.workers))
}

// getConcurrencyLimit returns how many requests may be in flight, not counting probes.
func (d *Dispatcher) getConcurrencyLimit() int {
	settings := d.options.GetSettings()
	switch {
	case settings.IsPaused:
		return 0
	case settings.BreakerTimeout == 0:
		return settings.MaxInFlight
	}
	return d.breaker.getState(time.Now(), settings.BreakerTimeout).limitConcurrency(settings.MaxInFlight)
}

func (d *Dispatcher) runControlLoop(ctx context.Context) error {
	defer d.options.Counters.BreakerOpenedAt.Store(0)
	defer d.options.Counters.ThrottleRate.Store(nil)
	var openedAt, lastProbeAt time.Time
	for {
		settings, now := d.options.GetSettings(), time.Now()
		if settings.IsOrdered != d.isOrdered {
			return ErrOrderingChanged
		}
		if settings.BreakerTimeout == 0 {
			d.breaker.reset(now)
		}
		breaker := d.breaker.getState(now, settings.BreakerTimeout)
		d.persistBreakerState(breaker)
		if !breaker.getOpenSince().Equal(openedAt) {
			openedAt, lastProbeAt = breaker.getOpenSince(), now
			d.options.Counters.BreakerOpenedAt.Store(int64(format.NewUnixMillis(openedAt)))
			d.logBreakerTransition(breaker)
		}
		if elapsed := now.Sub(lastProbeAt); breaker.isOpen() && elapsed >= probeInterval && !settings.IsPaused {
			lastProbeAt = lastProbeAt.Add(elapsed.Truncate(probeInterval))
			d.startProbe(settings)
		}
		isThrottleActive := d.updateThrottle(now)
		d.pool.reschedule()
		var tick <-chan time.Time
		if isThrottleActive || breaker.limitConcurrency(settings.MaxInFlight) < settings.MaxInFlight {
			tick = time.After(rampUpInterval / 2)
		}
		select {
		case <-tick:
		case <-d.controlStateChanged:
		case <-d.options.SettingsChanged:
		case err := <-d.readErrors:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// updateThrottle publishes the throttle's rate, and reports whether it needs periodic calls.
func (d *Dispatcher) updateThrottle(now time.Time) (isActive bool) {
	isActive = d.throttle.adjustRate(now)
	perSecond := d.throttle.getRate()
	if perSecond == 0 {
		d.options.Counters.ThrottleRate.Store(nil)
		return isActive
	}
	d.options.Counters.ThrottleRate.Store(&perSecond)
	d.throttleLog.Do(func() {
		d.options.Log.Warn("the subscriber responds with 429, or 503 with Retry-After, so the request rate is reduced",
			"reason", "Throttled", "requestsPerSecond", math.Round(perSecond*10)/10)
	})
	return true
}

func (d *Dispatcher) persistBreakerState(breaker breakerState) {
	for _, w := range d.listWorkers() {
		if w.StoresBreakerState && w.Tracker.SetBreakerOpenedAt(breaker.openedAt) {
			d.options.RequestCommit()
		}
	}
}

func (d *Dispatcher) logBreakerTransition(breaker breakerState) {
	switch log := d.options.Log; {
	case breaker.isOpen():
		d.breakerOpenedLog.Do(func() {
			log.Warn("the subscriber is down: the circuit breaker is open, and probes once a second",
				"reason", "CircuitBreakerOpened", "until", breaker.openedAt.Add(breaker.timeout))
		})
	case !breaker.isClosed():
		log.Error("the subscriber is still down after holdOnOutage: failed attempts count again",
			"reason", "CircuitBreakerExpired")
	default:
		d.breakerClosedLog.Do(func() { log.Info("the circuit breaker is closed", "reason", "CircuitBreakerClosed") })
	}
}
