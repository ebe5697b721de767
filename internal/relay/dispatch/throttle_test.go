package dispatch

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/pkg/delivery"
)

// admitFunc reports whether a subscriber accepts an event. It takes as long as the request.
type admitFunc func(eventNumber int) bool

const requestLatency = 2 * time.Millisecond

// newTokenBucket accepts getRate(elapsed) requests per second, with a burst of one second.
func newTokenBucket(getRate func(elapsed time.Duration) float64) admitFunc {
	startedAt, limiter := time.Now(), rate.NewLimiter(rate.Limit(getRate(0)), int(getRate(0)))
	return func(int) bool {
		perSecond := getRate(time.Since(startedAt))
		limiter.SetLimit(rate.Limit(perSecond))
		limiter.SetBurst(int(perSecond))
		return limiter.Allow()
	}
}

func newRateChange(before, after float64, changeTime time.Duration) func() admitFunc {
	return func() admitFunc {
		return newTokenBucket(func(elapsed time.Duration) float64 {
			if elapsed < changeTime {
				return before
			}
			return after
		})
	}
}

// newFixedWindow accepts limit requests in each period of the clock.
func newFixedWindow(limit int, period time.Duration) admitFunc {
	var mu sync.Mutex
	countsByWindow := map[time.Time]int{}
	return func(int) bool {
		mu.Lock()
		defer mu.Unlock()
		countsByWindow[time.Now().Truncate(period)]++
		return countsByWindow[time.Now().Truncate(period)] <= limit
	}
}

func newConcurrencyLimit(limit int, latency time.Duration) admitFunc {
	slots := make(chan struct{}, limit)
	return func(int) bool {
		select {
		case slots <- struct{}{}:
			time.Sleep(latency)
			<-slots
			return true
		default:
			return false
		}
	}
}

func newThrottleFixture(t *testing.T, settings Settings, admitRequest admitFunc) *fixture {
	settings.MaxInFlight, settings.Policy = 100, delivery.DefaultPolicy
	return newFixture(t, settings, func(id string) httpsender.Result {
		time.Sleep(requestLatency)
		if eventNumber, _ := strconv.Atoi(id); admitRequest(eventNumber) {
			return httpsender.Result{Status: 202}
		}
		return httpsender.Result{Status: 429, RetryAfter: time.Second}
	})
}

func (f *fixture) enqueueBurst(firstNumber, eventCount int) {
	var record cloudevent.Message
	for i := range eventCount {
		f.options.Codec.EncodeEvent(&record, f.newEvent(strconv.Itoa(firstNumber+i)))
		f.queue.appendRecord(&record)
	}
}

func assertAtMost(t *testing.T, name string, actual, maximum float64) {
	t.Helper()
	t.Logf("%s: %.2f", name, actual)
	if actual > maximum {
		t.Errorf("%s: actual %.2f, expected at most %.2f", name, actual, maximum)
	}
}

func TestBurstIsDeliveredAtTheSubscribersCapacity(t *testing.T) {
	const eventCount = 8000
	newConstantRate := func(perSecond float64) func() admitFunc { return newRateChange(perSecond, perSecond, 0) }
	for name, c := range map[string]struct {
		newAdmitFunc func() admitFunc
		idealSeconds float64
		settings     Settings
	}{
		"token bucket":           {newConstantRate(50), 160, Settings{}},
		"with a circuit breaker": {newConstantRate(50), 160, Settings{BreakerTimeout: time.Hour}},
		"2 per second":           {newConstantRate(2), 4000, Settings{}},
		"fixed window":           {func() admitFunc { return newFixedWindow(50, time.Second) }, 160, Settings{}},
		"concurrency limit":      {func() admitFunc { return newConcurrencyLimit(5, 100*time.Millisecond) }, 160, Settings{}},
		"slow concurrency limit": {func() admitFunc { return newConcurrencyLimit(20, 2*time.Second) }, 800, Settings{}},
		"tenfold increase":       {newRateChange(20, 200, 100*time.Second), 130, Settings{}},
		"tenfold decrease":       {newRateChange(200, 20, 30*time.Second), 120, Settings{}},
		"1 per second at first":  {newRateChange(1, 50, 20*time.Second), 180, Settings{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, startedAt := newThrottleFixture(t, c.settings, c.newAdmitFunc()), time.Now()
				f.enqueueBurst(0, eventCount)
				counters := f.options.Counters
				for counters.Delivered.Load()+counters.DeadLettered.Load() < eventCount {
					time.Sleep(time.Second)
				}
				assertEqual(t, "dead letters", counters.DeadLettered.Load(), 0)
				assertAtMost(t, "requests for each event", float64(counters.Attempts.Load())/eventCount, 1.3)
				assertAtMost(t, "multiple of the ideal time", time.Since(startedAt).Seconds()/c.idealSeconds, 1.2)
				time.Sleep(time.Minute)
				assertEqual(t, "rate when idle", counters.ThrottleRate.Load(), nil)
			})
		})
	}
}

func TestEventsThatAreAlwaysThrottledDoNotSlowTheOthers(t *testing.T) {
	for _, c := range []struct{ perSecond, throttledPercentage int }{{40, 30}, {10, 30}, {20, 80}} {
		t.Run(strconv.Itoa(c.perSecond)+" per second", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const seconds = 60
				var lateCount atomic.Int64
				interval, startedAt := time.Second/time.Duration(c.perSecond), time.Now()
				f := newThrottleFixture(t, Settings{}, func(eventNumber int) bool {
					isAccepted := eventNumber*37%100 >= c.throttledPercentage
					if isAccepted && time.Since(startedAt) > time.Duration(eventNumber)*interval+time.Second {
						lateCount.Add(1)
					}
					return isAccepted
				})
				for i := range seconds * c.perSecond {
					f.enqueueBurst(i, 1)
					time.Sleep(interval)
				}
				throttledCount := seconds * c.perSecond * c.throttledPercentage / 100
				acceptedCount := float64(seconds*c.perSecond - throttledCount)
				assertAtMost(t, "share that is undelivered", 1-float64(f.options.Counters.Delivered.Load())/acceptedCount, 0.2)
				assertAtMost(t, "share that is over 1 s late", float64(lateCount.Load())/acceptedCount, 0.2)
				time.Sleep(5 * time.Minute)
				assertEqual(t, "dead letters", len(f.store.deadLetters.listCalls()), throttledCount)
			})
		})
	}
}

func TestSubscriberThatRejectsEverythingExhaustsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newThrottleFixture(t, Settings{}, func(eventNumber int) bool { return eventNumber >= 1000 })
		f.enqueueBurst(0, 1100)
		time.Sleep(15 * time.Second)
		assertEqual(t, "delivered after 15 s", f.options.Counters.Delivered.Load(), 100)
		time.Sleep(10 * time.Minute)
		assertEqual(t, "dead letters", len(f.store.deadLetters.listCalls()), 1000)
	})
}

func TestThrottleStartsAfterAPeriodWithoutCapacity(t *testing.T) {
	for _, perSecond := range []int{2, 50} {
		synctest.Test(t, func(t *testing.T) {
			startedAt, admitRequest := time.Now(), newFixedWindow(perSecond, time.Second)
			f := newThrottleFixture(t, Settings{}, func(eventNumber int) bool {
				return time.Since(startedAt) > 20*time.Second && admitRequest(eventNumber)
			})
			f.enqueueBurst(0, 40*perSecond+500)
			time.Sleep(10 * time.Minute)
			assertEqual(t, "delivered", f.options.Counters.Delivered.Load(), int64(40*perSecond+500))
		})
	}
}

func TestRateRecoversQuicklyAfterTheSubscriberRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startedAt := time.Now()
		f := newThrottleFixture(t, Settings{}, func(int) bool { return time.Since(startedAt) > 3*time.Second })
		f.enqueueBurst(0, 2000)
		time.Sleep(15 * time.Second)
		assertEqual(t, "delivered", f.options.Counters.Delivered.Load(), 2000)
	})
}

func TestSubscriberThatAcceptsNothingIsProbedForTwiceItsRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 100, Policy: delivery.DefaultPolicy}, func(string) httpsender.Result {
			time.Sleep(250 * time.Millisecond)
			return httpsender.Result{Status: 429, RetryAfter: 30 * time.Second}
		})
		f.enqueueBurst(0, 2000)
		time.Sleep(10 * time.Second)
		initialCount := len(f.subscriber.listCalls())
		time.Sleep(40 * time.Second)
		assertEqual(t, "requests in 40 s", len(f.subscriber.listCalls())-initialCount, 40*probeRate)
	})
}

func TestIdleTimeDoesNotLowerTheMeasuredRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 100, Policy: delivery.DefaultPolicy}, func(id string) httpsender.Result {
			if eventNumber, _ := strconv.Atoi(id); eventNumber >= 20 && eventNumber < 40 {
				return httpsender.Result{Status: 429, RetryAfter: 5 * time.Minute}
			}
			return httpsender.Result{Status: 202}
		})
		f.enqueueBurst(0, 40)
		time.Sleep(time.Minute)
		f.enqueueBurst(40, 100)
		time.Sleep(time.Second)
		assertEqual(t, "delivered", f.options.Counters.Delivered.Load(), 120)
	})
}
