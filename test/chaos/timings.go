//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// timings are the measured recovery times.
type timings struct {
	recoveryTimes, failoverTimes []time.Duration
	// These are the latencies of keys whose partitions are not on the killed broker.
	beforeKill, afterKill []time.Duration
}

func postKey(r *replica, key int) (partition string, accepted bool) {
	body := fmt.Appendf(nil, `{"specversion":"1.0","id":"1","source":"/chaos","type":"t","partitionkey":"%d"}`, key)
	return postEvents(r, "/default/solo", "application/cloudevents+json", body)
}

// findKeysOnOtherBrokers returns keys whose partitions are on other brokers, followed by one key that is on broker.
func (env *environment) findKeysOnOtherBrokers(broker *kafkatest.Node) (keys []int, err error) {
	topics, err := env.admin.ListTopics(env.ctx, "solo")
	if err != nil {
		return nil, err
	}
	var keyOnBroker []int
	for key := range 20 {
		partitionText, accepted := postKey(env.replicas[0], key)
		partition, _ := strconv.Atoi(partitionText)
		if !accepted {
			return nil, fmt.Errorf("sink solo did not accept the event with key %d", key)
		} else if topics["solo"].Partitions[int32(partition)].Leader == broker.ID {
			keyOnBroker = []int{key}
		} else {
			keys = append(keys, key)
		}
	}
	return append(keys, keyOnBroker...), nil
}

// measureKeyLatencies sends the last of keys once without waiting, and measures the latency of the others.
func (env *environment) measureKeyLatencies(keys []int, duration time.Duration) (latencies []time.Duration) {
	go postKey(env.replicas[0], keys[len(keys)-1])
	for end := time.Now().Add(duration); time.Now().Before(end) && wait.SleepContext(env.ctx, 10*time.Millisecond); {
		start := time.Now()
		if _, accepted := postKey(env.replicas[0], keys[len(latencies)%(len(keys)-1)]); !accepted {
			start = start.Add(-time.Minute)
		}
		latencies = append(latencies, time.Since(start))
	}
	return latencies
}

func (t *timings) printReport(out io.Writer) (err error) {
	fmt.Fprintln(out, "\n| Time | Samples | Median | Longest | Promised |\n| --- | --- | --- | --- | --- |")
	for _, row := range []struct {
		description string
		samples     []time.Duration
		limit       time.Duration
	}{
		{"From Kafka accepting another client's writes to the next 202s", t.recoveryTimes, 2 * time.Second},
		{"From the kill of a replica to the next deliveries", t.failoverTimes, 10 * time.Second},
		{"A 202 before a broker is killed", t.beforeKill, time.Second},
		{"A 202 on another broker after the kill", t.afterKill, time.Second},
	} {
		slices.Sort(row.samples)
		if len(row.samples) == 0 {
			continue
		}
		longest := slices.Max(row.samples)
		fmt.Fprintf(out, "| %s | %d | %s | %s | %s |\n", row.description, len(row.samples),
			row.samples[len(row.samples)/2].Round(100*time.Microsecond), longest.Round(time.Millisecond), row.limit)
		if longest > row.limit && *checksTimings {
			err = errors.Join(err, fmt.Errorf("%s: actual %s, expected at most %s", row.description, longest, row.limit))
		}
	}
	return err
}
