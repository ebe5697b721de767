//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/wait"
)

// defaultDelivery sets a field to its default, because startRelay requires one.
const defaultDelivery = "retry: 10"

// latencyRecorder measures the time from sending an event to its delivery.
type latencyRecorder struct {
	sendTimes sync.Map // time.Time by event number
	mu        sync.Mutex
	latencies []time.Duration
}

// recordSends wraps the shouldSend function of load.run.
func (r *latencyRecorder) recordSends(shouldSend func(int64) bool) func(int64) bool {
	return func(number int64) bool {
		isSent := shouldSend(number)
		r.sendTimes.Store(int(number), time.Now())
		return isSent
	}
}

func (r *latencyRecorder) recordDelivery(number int) {
	if sentAt, ok := r.sendTimes.LoadAndDelete(number); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.latencies = append(r.latencies, time.Since(sentAt.(time.Time)))
	}
}

func (r *latencyRecorder) formatSummary() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(r.latencies)
	count := len(r.latencies)
	if count == 0 {
		return "none delivered"
	}
	return fmt.Sprintf("%d delivered, p50 %.0f ms, p99 %.0f ms, maximum %.0f ms", count,
		toMilliseconds(r.latencies[count/2]), toMilliseconds(r.latencies[count*99/100]), toMilliseconds(r.latencies[count-1]))
}

// measureHangingEvents measures the latency of healthy events while one event in 200 hangs until the timeout.
func (b *bench) measureHangingEvents() error {
	const perSecond, eventsPerHangingEvent, duration = 200, 200, 10 * time.Minute
	var healthyLatencies latencyRecorder
	s, err := b.startRelay("structured", defaultDelivery, "", func(request *fasthttp.RequestCtx) {
		if number := getEventNumber(request); number%eventsPerHangingEvent == 0 {
			wait.SleepContext(b.ctx, 31*time.Second)
		} else {
			healthyLatencies.recordDelivery(number)
		}
	})
	if err != nil {
		return err
	}
	defer s.stop()
	shouldSend := healthyLatencies.recordSends(b.limitRate(perSecond, limitDuration(duration)))
	sent, err := newDefaultLoad(s.url, 4).run(b.ctx, shouldSend)
	if err != nil {
		return err
	}
	wait.SleepContext(b.ctx, time.Second)
	fmt.Printf("For %s at %d events/s, one event in %d hangs until the timeout. Of %d healthy events: %s. "+
		"%.0f failed attempts, %.0f dead letters\n", duration, perSecond, eventsPerHangingEvent,
		len(sent)-len(sent)/eventsPerHangingEvent, healthyLatencies.formatSummary(),
		s.getMetric("sink_relay_retried_total"), s.getMetric("sink_relay_dead_lettered_total"))
	return nil
}

// measureThrottling runs its cases concurrently, because they wait for their subscribers and use little CPU time.
func (b *bench) measureThrottling() error {
	slots := make(chan struct{}, 5)
	admitWithinConcurrencyLimit := func(time.Duration) bool {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			return wait.SleepContext(b.ctx, 100*time.Millisecond)
		default:
			return false
		}
	}
	var cases errgroup.Group
	fmt.Println("| The subscriber accepts | Dead letters | Requests per event | Seconds | Multiple of the ideal time |")
	fmt.Println("| --- | --- | --- | --- | --- |")
	for _, c := range []throttlingCase{
		{"50 per second", newRateLimit(50, 50, 0), 160 * time.Second},
		{"5 concurrent requests of 100 ms", admitWithinConcurrencyLimit, 160 * time.Second},
		{"20 per second, and 200 after 100 s", newRateLimit(20, 200, 100*time.Second), 130 * time.Second},
		{"200 per second, and 20 after 30 s", newRateLimit(200, 20, 30*time.Second), 120 * time.Second},
	} {
		cases.Go(func() error { return b.measureBurst(c) })
	}
	return errors.Join(cases.Wait(), b.measureThrottledEvents())
}

// throttlingCase is a subscriber that responds with 429 if admitRequest returns false.
type throttlingCase struct {
	name          string
	admitRequest  func(elapsed time.Duration) bool
	idealDuration time.Duration
}

// newRateLimit admits initialRate requests per second until changeTime, and finalRate afterwards.
func newRateLimit(initialRate, finalRate int, changeTime time.Duration) func(time.Duration) bool {
	initial := rate.NewLimiter(rate.Limit(initialRate), initialRate)
	final := rate.NewLimiter(rate.Limit(finalRate), finalRate)
	return func(elapsed time.Duration) bool {
		if elapsed < changeTime {
			return initial.Allow()
		}
		return final.Allow()
	}
}

func respondWith429(request *fasthttp.RequestCtx) {
	request.SetStatusCode(fasthttp.StatusTooManyRequests)
	request.Response.Header.Set("Retry-After", "1")
}

func (b *bench) measureBurst(c throttlingCase) error {
	const eventCount = 8000
	getStartTime := sync.OnceValue(time.Now)
	s, err := b.startRelay("structured", defaultDelivery, "", func(request *fasthttp.RequestCtx) {
		if !c.admitRequest(time.Since(getStartTime())) {
			respondWith429(request)
		}
	})
	if err != nil {
		return err
	}
	defer s.stop()
	if _, err := newDefaultLoad(s.url, 16).run(b.ctx, limitCount(eventCount)); err != nil {
		return err
	}
	for s.getMetric("sink_relay_delivered_total")+s.getMetric("sink_relay_dead_lettered_total") < eventCount {
		if !wait.SleepContext(b.ctx, 500*time.Millisecond) || time.Since(getStartTime()) > 5*c.idealDuration {
			return fmt.Errorf("%s: the burst was not completed after %s", c.name, time.Since(getStartTime()))
		}
	}
	elapsed := time.Since(getStartTime()).Seconds()
	fmt.Printf("| %s | %.0f | %.2f | %.0f | %.2f |\n", c.name, s.getMetric("sink_relay_dead_lettered_total"),
		s.getMetric("sink_relay_attempts_total")/eventCount, elapsed, elapsed/c.idealDuration.Seconds())
	return nil
}

// measureThrottledEvents measures the other events while three in ten always get 429.
func (b *bench) measureThrottledEvents() error {
	const perSecond, eventCount = 500, 20000
	const throttledCount = eventCount * 3 / 10
	var healthyLatencies latencyRecorder
	s, err := b.startRelay("structured", "retry: 5", "", func(request *fasthttp.RequestCtx) {
		if number := getEventNumber(request); number%10 < 3 {
			respondWith429(request)
		} else {
			healthyLatencies.recordDelivery(number)
		}
	})
	if err != nil {
		return err
	}
	defer s.stop()
	shouldSend := healthyLatencies.recordSends(b.limitRate(perSecond, limitCount(eventCount)))
	_, err = newDefaultLoad(s.url, 4).run(b.ctx, shouldSend)
	summary := healthyLatencies.formatSummary()
	if err = errors.Join(err, b.waitForMetric(s, "sink_relay_dead_lettered_total", throttledCount)); err != nil {
		return err
	}
	fmt.Printf("\nAt %d events/s, %d of %d events always get 429. The others, when the load ends: %s. %.0f dead letters\n",
		perSecond, throttledCount, eventCount, summary, s.getMetric("sink_relay_dead_lettered_total"))
	return nil
}
