//go:build linux

package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kafkasink-dev/sink/internal/wait"
)

// roundResult is the result of one measurement interval.
type roundResult struct{ rate, cpuMicros, p50, p99, memory float64 }

// measureIngress measures the default workload, with and without added latency to Kafka.
func (b *bench) measureIngress() error {
	fmt.Print("Receiving keyed binary-mode events with 1 KiB of JSON, as structured records\n\n")
	fmt.Println("| Delay | Connections | Server | Events/s | CPU µs per event | p50 ms | p99 ms | Anonymous MiB |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- | --- |")
	usesProxy, err := b.isOtherUsingProxy()
	if err != nil {
		return err
	}
	for _, delay := range []time.Duration{0, 2 * time.Millisecond} {
		if delay > 0 && *otherURL != "" && *otherCommand == "" && !usesProxy {
			log.Printf("skipping the rounds with delay: the server at %s does not connect to Kafka through %s", *otherURL,
				b.proxy.Addr)
			break
		}
		broker := b.broker
		if delay > 0 || usesProxy {
			broker = b.proxy.Addr
		}
		if err := b.compareServers(broker, delay); err != nil {
			return err
		}
	}
	return nil
}

// isOtherUsingProxy waits until the server at -url accepts an event, and reports whether it used the proxy.
func (b *bench) isOtherUsingProxy() (bool, error) {
	if *otherURL == "" || *otherCommand != "" {
		return false, nil
	}
	log.Printf("waiting up to 2 minutes for %s; its broker is %s, and its topic %q", *otherURL, b.proxy.Addr, topic)
	for isBeforeDeadline := limitDuration(2 * time.Minute); ; {
		_, err := newDefaultLoad(*otherURL, 1).run(b.ctx, limitCount(1))
		if err == nil || !isBeforeDeadline(0) || !wait.SleepContext(b.ctx, time.Second) {
			return b.proxy.Requests.Load() > 0, err
		}
	}
}

func (b *bench) compareServers(broker string, delay time.Duration) error {
	startSink := func() (*server, error) {
		return b.startSink("/default/bench", []string{newSinkManifest(topic, broker, "structured")})
	}
	other, err := b.startComparison(broker, startSink)
	if err != nil {
		return err
	}
	defer other.stop()
	current, err := startSink()
	if err != nil {
		return err
	}
	defer current.stop()
	servers := []*server{other, current}
	if err := b.warmUpServers(servers); err != nil {
		return err
	}
	b.proxy.Delay.Store(int64(delay))
	defer b.proxy.Delay.Store(0)

	for _, connectionCount := range []int{64, 256} {
		results, err := b.runInterleaved(servers, func(s *server) (load, bool) {
			return newDefaultLoad(s.url, connectionCount), true
		})
		if err != nil {
			return err
		}
		reference, result := results[0], results[1]
		for i, r := range []roundResult{reference, result} {
			fmt.Printf("| %s | %d | %s | %.0f | %.1f | %.2f | %.2f | %.0f |\n", delay, connectionCount, servers[i].name, r.rate,
				r.cpuMicros, r.p50, r.p99, r.memory)
		}
		fmt.Printf("| | | **ratio** | %.2fx | **%.2fx** per CPU-second | **%.0f%%** | %.0f%% | %.0f%% |\n",
			result.rate/reference.rate, reference.cpuMicros/result.cpuMicros, 100*result.p50/reference.p50,
			100*result.p99/reference.p99, 100*result.memory/reference.memory)
	}
	return nil
}

func (b *bench) warmUpServers(servers []*server) error {
	for _, s := range servers {
		warmUpDuration := 3 * time.Second
		if s.name == "other" {
			warmUpDuration = *warmUpTime
		}
		if _, err := newDefaultLoad(s.url, 64).run(b.ctx, limitDuration(warmUpDuration)); err != nil {
			return err
		}
	}
	return nil
}

// runInterleaved alternates between the servers, so that noise affects both. The first round of each is a warm-up. The
// results of a server that does not support the load are NaN.
// With -baseline, both servers run concurrently on one core, so that the machine's noise affects them equally.
func (b *bench) runInterleaved(
	servers []*server, getLoad func(*server) (load, bool),
) (summaries []roundResult, err error) {
	results := make([][]roundResult, len(servers))
	for range 1 + *roundCount {
		var round errgroup.Group
		if *baselineSource == "" {
			round.SetLimit(1)
		}
		for i, s := range servers {
			round.Go(func() (err error) {
				nan := math.NaN()
				r := roundResult{nan, nan, nan, nan, nan}
				if l, ok := getLoad(s); ok {
					r, err = b.measureRound(s, l, limitDuration(*roundDuration))
				}
				results[i] = append(results[i], r)
				return err
			})
		}
		if err := round.Wait(); err != nil {
			return nil, err
		}
	}
	for _, serverRounds := range results {
		summaries = append(summaries, summarizeRounds(serverRounds[1:]))
	}
	return summaries, nil
}

func (b *bench) measureRound(s *server, l load, shouldSend func(int64) bool) (roundResult, error) {
	getPeakMemory, initialCPU, start := s.watchMemory(), s.getCPUSeconds(), time.Now()
	latencies, err := l.run(b.ctx, shouldSend)
	requestCount, memory := len(latencies), getPeakMemory()
	if err != nil {
		return roundResult{}, err
	}
	eventCount := float64(requestCount * max(1, l.batchSize))
	return roundResult{
		rate: eventCount / time.Since(start).Seconds(), cpuMicros: (s.getCPUSeconds() - initialCPU) * 1e6 / eventCount,
		p50: toMilliseconds(latencies[requestCount/2]), p99: toMilliseconds(latencies[requestCount*99/100]), memory: memory,
	}, nil
}

// summarizeRounds returns the median of each value, except for memory, where it returns the maximum.
func summarizeRounds(rounds []roundResult) roundResult {
	summary := roundResult{
		rate:      getMedianBy(rounds, func(r roundResult) float64 { return r.rate }),
		cpuMicros: getMedianBy(rounds, func(r roundResult) float64 { return r.cpuMicros }),
		p50:       getMedianBy(rounds, func(r roundResult) float64 { return r.p50 }),
		p99:       getMedianBy(rounds, func(r roundResult) float64 { return r.p99 }),
	}
	for _, r := range rounds {
		summary.memory = max(summary.memory, r.memory)
	}
	return summary
}

// measureStartup measures the time to a new process's first 202, and counts its events in the first 10 s.
func (b *bench) measureStartup() error {
	fmt.Println("| Server | First 202 after start, ms | Events in the first 10 s |\n| --- | --- | --- |")
	startFuncs := []func() (*server, error){func() (*server, error) {
		return b.startSink("/default/bench", []string{newSinkManifest(topic, b.broker, "structured")})
	}}
	if *otherURL == "" || *otherCommand != "" {
		startFuncs = append(startFuncs, func() (*server, error) { return b.startOther(b.broker) })
	}
	if err := b.warmUpKafka(startFuncs[0]); err != nil {
		return err
	}
	for _, start := range startFuncs {
		s, err := start()
		if err != nil {
			return err
		}
		_, err = newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1))
		firstResponseTime := time.Since(s.startedAt)
		latencies, loadErr := newDefaultLoad(s.url, 64).run(b.ctx, limitDuration(10*time.Second-firstResponseTime))
		s.stop()
		if err != nil || loadErr != nil {
			return errors.Join(err, loadErr)
		}
		fmt.Printf("| %s | %.0f | %d |\n", s.name, toMilliseconds(firstResponseTime), len(latencies))
	}
	return nil
}

// warmUpKafka warms the broker up, so that its startup does not affect a server's result.
func (b *bench) warmUpKafka(start func() (*server, error)) error {
	s, err := start()
	if err != nil {
		return err
	}
	defer s.stop()
	_, err = newDefaultLoad(s.url, 64).run(b.ctx, limitDuration(5*time.Second))
	return err
}
