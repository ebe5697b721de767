//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/wait"
)

// limitRate limits shouldSend to perSecond requests each second.
func (b *bench) limitRate(perSecond int, shouldSend func(int64) bool) func(int64) bool {
	limiter := rate.NewLimiter(rate.Limit(perSecond), perSecond/50)
	return func(n int64) bool { return limiter.Wait(b.ctx) == nil && shouldSend(n) }
}

// measureOutage keeps a subscriber unavailable under load, and measures the circuit breaker and the recovery.
func (b *bench) measureOutage() error {
	const perSecond, maxRate, outageDuration = 2000, 10000, 2 * time.Minute
	var mu sync.Mutex
	var rejected, delivered []time.Time
	start := time.Now()
	spec := fmt.Sprint("holdOnOutage: PT10M, maxRate: ", maxRate)
	s, err := b.startRelay("structured", "retry: 3", spec, func(request *fasthttp.RequestCtx) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.Sub(start) < outageDuration {
			rejected = append(rejected, now)
			request.SetStatusCode(fasthttp.StatusServiceUnavailable)
		} else {
			delivered = append(delivered, now)
		}
	})
	if err != nil {
		return err
	}
	defer s.stop()
	sent, err := newDefaultLoad(s.url, 16).run(b.ctx, b.limitRate(perSecond, limitDuration(outageDuration+10*time.Second)))
	if err = errors.Join(err, b.waitForMetric(s, "sink_relay_delivered_total", float64(len(sent)))); err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	initialRequestCount, _ := slices.BinarySearchFunc(rejected, start.Add(10*time.Second), time.Time.Compare)
	peakRate := 0
	for i, deliveredAt := range delivered {
		windowStart, _ := slices.BinarySearchFunc(delivered, deliveredAt.Add(-time.Second), time.Time.Compare)
		peakRate = max(peakRate, i-windowStart)
	}
	fmt.Printf("A subscriber outage of %s at %d events/s, with holdOnOutage and a maxRate of %d: "+
		"%d requests in the first 10 s, then %.2f a second; "+
		"%d of %d events delivered in %d requests, at most %d in a second; %.0f dead letters\n",
		outageDuration, perSecond, maxRate, initialRequestCount,
		float64(len(rejected)-initialRequestCount)/(outageDuration-10*time.Second).Seconds(),
		int(s.getMetric("sink_relay_delivered_total")), len(sent), len(delivered), peakRate,
		s.getMetric("sink_relay_dead_lettered_total"))
	return nil
}

// measureRetryMemory measures a Relay's memory while a growing number of events wait an hour for their retry.
func (b *bench) measureRetryMemory() error {
	const batch = 100
	s, err := b.startRelay("structured", "backoffDelay: PT1H", "", func(request *fasthttp.RequestCtx) {
		request.SetStatusCode(fasthttp.StatusInternalServerError)
	})
	if err != nil {
		return err
	}
	defer s.stop()
	fmt.Print("Events of 200 bytes with a backoff of one hour\n\n")
	fmt.Println("| Waiting | Anonymous MiB: peak while they come | Afterwards |\n| --- | --- | --- |")
	total := 0
	for _, count := range []int{*waitingEventCount / 100, *waitingEventCount} {
		getPeakMemory := s.watchMemory()
		l := load{size: 200, batchSize: batch, targets: []string{s.url}, senderCount: 4}
		_, err := l.run(b.ctx, limitCount((count-total)/batch))
		if err = errors.Join(err, b.waitForMetric(s, "sink_relay_retried_total", float64(count))); err != nil {
			return err
		}
		wait.SleepContext(b.ctx, 5*time.Second)
		fmt.Printf("| %.0f | %.0f | %.0f |\n", s.getMetric("sink_relay_backlog"), getPeakMemory(), s.getMemoryMiB())
		total = count
	}
	return nil
}

// measureMemoryLimit overloads a process with a memory limit of 128 MiB while Kafka is unresponsive. It requires root
// and cgroup
// v1.
func (b *bench) measureMemoryLimit() error {
	const limitBytes, connectionCount = 128 << 20, 5000
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	_, path, _ := strings.Cut(regexp.MustCompile(`:memory:.*`).FindString(string(cgroups)), ":memory:")
	b.cgroup = filepath.Join("/sys/fs/cgroup/memory", path, "sink-bench")
	defer func() { b.cgroup, _ = "", os.Remove(b.cgroup) }()
	if err := errors.Join(os.Mkdir(b.cgroup, 0o700),
		os.WriteFile(b.cgroup+"/memory.limit_in_bytes", []byte(strconv.Itoa(limitBytes)), 0o600)); err != nil {
		return fmt.Errorf("creating cgroup %s, which requires root and cgroup v1: %w", b.cgroup, err)
	}
	s, err := b.startSink("/default/bench", []string{newSinkManifest(topic, b.proxy.Addr, "structured")})
	if err != nil {
		return err
	}
	defer s.stop()
	if _, err := newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1)); err != nil {
		return err
	}
	b.proxy.Delay.Store(int64(time.Hour))
	getPeakMemory, statusCounts := s.watchMemory(), sendConcurrentRequests(s.url, connectionCount)
	b.proxy.Delay.Store(0)
	resumedAt := time.Now()
	_, err = newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1))
	for err != nil && time.Since(resumedAt) < time.Minute && wait.SleepContext(b.ctx, 100*time.Millisecond) {
		_, err = newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1))
	}
	fmt.Printf("%d connections with bodies of 1 MB, with a memory limit of %d MiB, while Kafka is unresponsive: %v; "+
		"anonymous memory at most %.0f MiB; 202 again %.1f s after Kafka resumed\n",
		connectionCount, limitBytes>>20, statusCounts, getPeakMemory(), time.Since(resumedAt).Seconds())
	return err
}

// sendConcurrentRequests sends one 1 MB request on each of connectionCount connections, and returns the count of each
// result.
func sendConcurrentRequests(target string, connectionCount int) map[string]int {
	u, _ := url.Parse(target) // the benchmark built this URL
	headers, body := requestSpec{size: 1e6}.newBuilder(0).buildRequest(1)
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: bench\r\nContent-Length: %d\r\n%s\r\n%s", u.Path, len(body),
		headers, body)
	var mu sync.Mutex
	var senders sync.WaitGroup
	statusCounts := map[string]int{}
	for range connectionCount {
		senders.Go(func() {
			result, status := "closed", make([]byte, len("HTTP/1.1 503"))
			if conn, err := net.DialTimeout("tcp", u.Host, time.Minute); err == nil {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
				_, _ = conn.Write(request) // a rejection may interrupt the write
				if _, err := io.ReadFull(conn, status); err == nil {
					result = string(status[len("HTTP/1.1 "):])
				} else if errors.Is(err, os.ErrDeadlineExceeded) {
					result = "no response"
				}
			}
			mu.Lock()
			defer mu.Unlock()
			statusCounts[result]++
		})
	}
	senders.Wait()
	return statusCounts
}

// measureIsolation measures the effect of one sink's senders on another sink, and on metric cardinality.
func (b *bench) measureIsolation() error {
	s, err := b.startSink("/default/bench",
		[]string{newSinkManifest(topic, b.broker, "structured"), newSinkManifest("missing", b.broker, "structured")})
	if err != nil {
		return err
	}
	defer s.stop()
	sendEvent := func(path string, n int64) {
		var request fasthttp.Request
		request.SetRequestURI(strings.TrimSuffix(s.url, topic) + path)
		request.Header.SetMethod(fasthttp.MethodPost)
		request.Header.SetContentType("application/cloudevents+json")
		request.SetBody(fmt.Appendf(nil, `{"specversion":"1.0","id":"1","source":"/bench","type":"type-%d"}`, n))
		_ = fasthttp.Do(&request, nil) // the metrics report how many events were accepted
	}
	var sentCount atomic.Int64
	sendEvents := func(path string, shouldSend func(int64) bool) {
		var senders sync.WaitGroup
		for range 64 {
			senders.Go(func() {
				for n := sentCount.Add(1); shouldSend(n); n = sentCount.Add(1) {
					sendEvent(path, n)
				}
			})
		}
		senders.Wait()
	}
	sendEvents(topic, limitCount(100000))
	fmt.Printf("After %.0f events with distinct types, /metrics has %d lines.\n", s.getMetric("sink_accepted_total"),
		bytes.Count(s.fetchMetrics(), []byte("\n")))
	for _, condition := range []string{"alone", "with 64 senders to a sink whose topic is missing"} {
		if condition != "alone" {
			go sendEvents("missing", limitDuration(*roundDuration))
		}
		latencies, err := newDefaultLoad(s.url, 4).run(b.ctx, b.limitRate(1000, limitDuration(*roundDuration)))
		if err != nil {
			return err
		}
		fmt.Printf("A sink at 1,000 events/s, %s: p50 %.2f ms, p99 %.2f ms\n", condition,
			toMilliseconds(latencies[len(latencies)/2]), toMilliseconds(latencies[len(latencies)*99/100]))
	}
	return nil
}
