//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// startSubscriber starts a subscriber on a free loopback port.
func startSubscriber(handler fasthttp.RequestHandler) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	go fasthttp.Serve(listener, handler) //nolint:errcheck // Serve returns when the listener is closed
	return "http://" + listener.Addr().String(), func() { _ = listener.Close() }, nil
}

// startRelay starts a Relay with new topics, and its subscriber. The delivery and spec parameters have additional YAML
// fields.
func (b *bench) startRelay(mode, delivery, spec string, subscriber fasthttp.RequestHandler) (*server, error) {
	url, stopSubscriber, err := startSubscriber(subscriber)
	if err != nil {
		return nil, err
	}
	prefix := fmt.Sprint("bench-", time.Now().UnixNano())
	s, err := b.startSink("/relay/default/bench", []string{newSinkManifest(topic, b.broker, mode), fmt.Sprintf(
		`{apiVersion: kafkasink.dev/v1alpha1, kind: Relay, metadata: {name: bench},
  spec: {topicPrefix: %s, subscriber: {uri: "%s"}, delivery: {%s,
  deadLetterSink: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: bench}}}, %s}}`,
		prefix, url, delivery, spec)})
	if err != nil {
		stopSubscriber()
		return nil, err
	}
	stopProcess := s.stop
	s.stop = func() {
		stopProcess()
		stopSubscriber()
		_, _ = b.admin.DeleteTopics(b.ctx, prefix+".relay-queue", prefix+".relay-retry")
	}
	return s, nil
}

func getEventNumber(request *fasthttp.RequestCtx) int {
	number, _ := strconv.Atoi(string(request.Request.Header.Peek("Ce-Id")))
	return number
}

// measureRetries measures the delays between an event's attempts, while another event has a backoff of one hour.
func (b *bench) measureRetries() error {
	fmt.Println("Attempts at a subscriber that returns 500, while another event waits an hour; " +
		"3 retries, exponential from 0.2 s")
	fmt.Println("\n| Content mode | First attempt after, ms | Gaps, ms | Latest, beyond the wait and 10% jitter |")
	fmt.Println("| --- | --- | --- | --- |")
	return cmp.Or(b.measureRetryDelays("binary"), b.measureRetryDelays("structured"), b.measureRetryLateness("none"),
		b.measureRetryLateness("key"))
}

// measureRetryLateness fails each event once, at 2,000 events per second, and measures how late the retries are.
func (b *bench) measureRetryLateness(ordering string) error {
	const perSecond, eventCount, delay = 2000, 16000, 100 * time.Millisecond
	// An ordered Relay has capacity for about 300 failing keys.
	backoff := map[string]time.Duration{"none": 10 * delay, "key": delay}[ordering]
	var mu sync.Mutex
	failureTimes, lateness := map[int]time.Time{}, []time.Duration{}
	delivery := fmt.Sprintf("backoffDelay: PT%gS", backoff.Seconds())
	s, err := b.startRelay("structured", delivery, "ordering: "+ordering, func(request *fasthttp.RequestCtx) {
		mu.Lock()
		defer mu.Unlock()
		if failedAt, isRetry := failureTimes[getEventNumber(request)]; isRetry {
			lateness = append(lateness, max(0, time.Since(failedAt)-backoff-backoff/10))
		} else {
			failureTimes[getEventNumber(request)] = time.Now()
			request.SetStatusCode(fasthttp.StatusInternalServerError)
		}
	})
	if err != nil {
		return err
	}
	defer s.stop()
	_, err = newDefaultLoad(s.url, 16).run(b.ctx, b.limitRate(perSecond, limitCount(eventCount)))
	if err = errors.Join(err, b.waitForMetric(s, "sink_relay_delivered_total", eventCount)); err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(lateness)
	fmt.Printf(
		"\nAt %d retries a second after %s, with ordering %s, lateness beyond jitter: p99 %.0f ms, at most %.0f ms\n",
		perSecond, backoff, ordering, toMilliseconds(lateness[len(lateness)*99/100]), toMilliseconds(slices.Max(lateness)))
	return nil
}

func (b *bench) measureRetryDelays(mode string) error {
	attempts := make(chan time.Time, 8)
	var hasDelayedEvent atomic.Bool
	const delivery = "retry: 3, backoffDelay: PT0.2S, retryAfterMax: PT1H"
	s, err := b.startRelay(mode, delivery, "", func(request *fasthttp.RequestCtx) {
		request.SetStatusCode(fasthttp.StatusInternalServerError)
		if hasDelayedEvent.CompareAndSwap(false, true) {
			request.SetStatusCode(fasthttp.StatusServiceUnavailable)
			request.Response.Header.Set("Retry-After", "3600")
		}
		attempts <- time.Now()
	})
	if err != nil {
		return err
	}
	defer s.stop()
	var sentAt time.Time
	var attemptTimes []time.Time
	for _, attemptCount := range []int{1, 4} {
		sentAt, attemptTimes = time.Now(), nil
		if _, err := newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1)); err != nil {
			return err
		}
		for range attemptCount {
			t, err := receiveWithTimeout(b, attempts)
			if err != nil {
				return err
			}
			attemptTimes = append(attemptTimes, t)
		}
	}
	var delays []float64
	var maxLateness time.Duration
	for i := range 3 {
		delay, backoff := attemptTimes[i+1].Sub(attemptTimes[i]), 200*time.Millisecond<<i
		if delay < backoff {
			return fmt.Errorf("delay of retry %d: actual %s, expected at least %s", i+1, delay, backoff)
		}
		delays, maxLateness = append(delays, toMilliseconds(delay)), max(maxLateness, delay-backoff-backoff/10)
	}
	fmt.Printf("| %s | %.1f | %.0f, %.0f, %.0f | %.0f ms |\n", mode, toMilliseconds(attemptTimes[0].Sub(sentAt)),
		delays[0], delays[1], delays[2], toMilliseconds(maxLateness))
	return nil
}

func receiveWithTimeout[T any](b *bench, c <-chan T) (value T, err error) {
	select {
	case value = <-c:
	case <-b.ctx.Done():
		err = b.ctx.Err()
	case <-time.After(2 * time.Minute):
		err = errors.New("timed out after 2 minutes waiting for a request to the subscriber")
	}
	return value, err
}
