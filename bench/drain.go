//go:build linux

package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/wait"
)

// drainCase describes a dispatcher and a subscriber.
type drainCase struct {
	name, ordering  string
	failureInterval int // 0 means that no event fails
}

// measureDrain measures how fast a Relay accepts and delivers a backlog, and another dispatcher on the same events.
func (b *bench) measureDrain() error {
	fmt.Printf("Draining %d events; 5 retries, exponential from 0.2 s\n\n", *backlogSize)
	fmt.Println(
		"| Dispatcher | Subscriber | Delivered/s | CPU µs per event | Anonymous MiB |\n| --- | --- | --- | --- | --- |")
	var ingress []roundResult
	for _, c := range []drainCase{
		{"Relay", "none", 0}, {"Relay", "none", 100}, {"ordered Relay", "key", 0}, {"other", "", 0}, {"other", "", 100},
	} {
		var results []roundResult
		for i := 0; i < *roundCount && c.ordering != ""; i++ {
			ingressResult, drainResult, err := b.drainRelay(c)
			if err != nil {
				return err
			}
			ingress, results = append(ingress, ingressResult), append(results, drainResult)
		}
		if c.ordering == "" && *otherDispatcher != "" {
			r, err := b.drainOther(c)
			if err != nil {
				return err
			}
			results = append(results, r)
		}
		if results != nil {
			r := summarizeRounds(results)
			subscriber := map[bool]string{true: "always 202", false: "always 500 for one event in 100"}[c.failureInterval == 0]
			fmt.Printf("| %s | %s | %.0f | %.1f | %.0f |\n", c.name, subscriber, r.rate, r.cpuMicros, r.memory)
		}
	}
	fmt.Printf("\nThe Relay accepted these events at %.0f events/s, and %.1f µs of CPU each.\n",
		summarizeRounds(ingress).rate, summarizeRounds(ingress).cpuMicros)
	return nil
}

// newCountingHandler returns a subscriber that counts the events that it accepts.
func (c drainCase) newCountingHandler(delivered *atomic.Int64) fasthttp.RequestHandler {
	return func(request *fasthttp.RequestCtx) {
		if c.failureInterval > 0 && getEventNumber(request)%c.failureInterval == 0 {
			request.SetStatusCode(fasthttp.StatusInternalServerError)
			return
		}
		request.SetStatusCode(fasthttp.StatusAccepted)
		delivered.Add(1)
	}
}

// measureDeliveries measures s until it has delivered count more events, or until timeout.
func (b *bench) measureDeliveries(s *server, delivered *atomic.Int64, count int, timeout time.Duration) roundResult {
	getPeakMemory, initialCPU, start, initialCount := s.watchMemory(), s.getCPUSeconds(), time.Now(), delivered.Load()
	for delivered.Load()-initialCount < int64(count) && time.Since(start) < timeout &&
		wait.SleepContext(b.ctx, 2*time.Millisecond) {
		continue
	}
	eventCount := float64(delivered.Load() - initialCount)
	return roundResult{
		rate: eventCount / time.Since(start).Seconds(), cpuMicros: (s.getCPUSeconds() - initialCPU) * 1e6 / eventCount,
		memory: getPeakMemory(),
	}
}

// drainRelay builds the backlog while the subscriber blocks its requests.
func (b *bench) drainRelay(c drainCase) (ingress, drain roundResult, err error) {
	release := make(chan struct{})
	var delivered atomic.Int64
	subscriber := c.newCountingHandler(&delivered)
	const delivery = "retry: 5, backoffDelay: PT0.2S, timeout: PT10M"
	s, err := b.startRelay("structured", delivery, "ordering: "+c.ordering, func(request *fasthttp.RequestCtx) {
		<-release
		subscriber(request)
	})
	if err != nil {
		return ingress, drain, err
	}
	defer s.stop()
	ingress, err = b.measureRound(s, newDefaultLoad(s.url, 64), limitCount(*backlogSize))
	close(release)
	if err != nil {
		return ingress, drain, err
	}
	return ingress, b.measureDeliveries(s, &delivered, *backlogSize*99/100, 2*time.Minute), nil
}

// drainOther warms the other dispatcher up with several backlogs, and measures the last one.
func (b *bench) drainOther(c drainCase) (roundResult, error) {
	const backlogCount = 5
	name := fmt.Sprint("backlog-", time.Now().UnixNano())
	if _, err := b.admin.CreateTopic(b.ctx, 12, 1, nil, name); err != nil {
		return roundResult{}, err
	}
	defer b.admin.DeleteTopic(b.ctx, name) //nolint:errcheck // only to free the disk
	ingressServer, err := b.startSink("/default/"+name, []string{newSinkManifest(name, b.broker, "binary")})
	if err != nil {
		return roundResult{}, err
	}
	_, err = newDefaultLoad(ingressServer.url, 64).run(b.ctx, limitCount(backlogCount**backlogSize))
	ingressServer.stop()
	if err != nil {
		return roundResult{}, err
	}
	var delivered atomic.Int64
	url, stopSubscriber, err := startSubscriber(c.newCountingHandler(&delivered))
	if err != nil {
		return roundResult{}, err
	}
	defer stopSubscriber()
	s, err := b.startProcess("other", b.newPinnedCommand(*otherDispatcher, b.broker, name, url))
	if err != nil {
		return roundResult{}, err
	}
	defer s.stop()
	b.measureDeliveries(s, &delivered, (backlogCount-1)**backlogSize,
		map[bool]time.Duration{true: 2 * time.Minute, false: 20 * time.Second}[c.failureInterval == 0])
	// Only 90%: the warm-up may have delivered some of the last backlog.
	return b.measureDeliveries(s, &delivered, *backlogSize*9/10, 20*time.Second), nil
}
