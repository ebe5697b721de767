//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// killBroker also measures the latency of keys on the other brokers' partitions, before and after the kill.
func (env *environment) killBroker() error {
	target := env.kafka.Brokers[env.random.IntN(len(env.kafka.Brokers))]
	keys, err := env.findKeysOnOtherBrokers(target)
	if err != nil {
		return err
	}
	env.timings.beforeKill = append(env.timings.beforeKill, env.measureKeyLatencies(keys, time.Second)...)
	target.Kill()
	env.timings.afterKill = append(env.timings.afterKill, env.measureKeyLatencies(keys, 5*time.Second)...)
	return errors.Join(env.measureRecoveryTime(), env.restartBrokers(target), env.waitForInSyncReplicas())
}

func (env *environment) killBrokers(count int, duration time.Duration) error {
	var targets []*kafkatest.Node
	for _, i := range env.random.Perm(len(env.kafka.Brokers))[:count] {
		targets = append(targets, env.kafka.Brokers[i])
		env.kafka.Brokers[i].Kill()
	}
	wait.SleepContext(env.ctx, duration)
	restarted := make(chan error)
	go func() { restarted <- env.restartBrokers(targets...) }()
	return errors.Join(env.measureRecoveryTime(), <-restarted, env.waitForInSyncReplicas())
}

// electUncleanLeader gives the Relays' partitions a leader that lacks their last records, while the committed offsets
// are unchanged. Only events that were sent before the election may be lost. Each later event reuses an offset that the
// Relay has already read.
func (env *environment) electUncleanLeader() error {
	order := env.random.Perm(len(env.kafka.Brokers))
	stale := env.kafka.Brokers[order[0]]
	others := []*kafkatest.Node{env.kafka.Brokers[order[1]], env.kafka.Brokers[order[2]]}
	countReports := func() int {
		return env.replicas[0].countLogMatches("reason=LogTruncated") + env.replicas[1].countLogMatches("reason=LogTruncated")
	}
	reportCount, from := countReports(), env.history.getElapsedMillis()-maxRetryWaitMillis
	stale.Kill()
	// Only the other brokers store these events.
	if err := errors.Join(env.waitForRecovery(), env.waitForRecovery()); err != nil {
		return err
	}
	for _, broker := range others {
		broker.Kill()
	}
	env.history.mu.Lock()
	env.history.expectedLosses = append(env.history.expectedLosses,
		expectedLoss{unorderedStream, from, env.history.getElapsedMillis()},
		expectedLoss{orderedStream, from, env.history.getElapsedMillis()})
	env.history.mu.Unlock()
	if err := env.restartBrokers(stale); err != nil {
		return err
	}
	var topics []string
	for _, s := range []stream{unorderedStream, orderedStream} {
		topics = append(topics, s.String()+".relay-queue", s.String()+".relay-retry")
	}
	err := env.waitUntil("the stale broker is the leader", func() bool {
		return kafkatest.ElectUncleanLeader(env.ctx, stale, topics...)
	})
	return errors.Join(err, env.restartBrokers(others...), env.waitForInSyncReplicas(),
		env.waitUntil("the truncation is reported", func() bool { return countReports() > reportCount }))
}

func (env *environment) restartBrokers(brokers ...*kafkatest.Node) error {
	var starting errgroup.Group
	for _, b := range brokers {
		starting.Go(func() error { return b.Start(env.ctx) })
	}
	return starting.Wait()
}

// measureRecoveryTime waits until another client can write to each partition, and then measures the time until the
// KafkaSink returns 202.
func (env *environment) measureRecoveryTime() error {
	var writing errgroup.Group
	for p := range int32(6) {
		writing.Go(func() error {
			return env.waitUntil("another client can write", func() bool {
				ctx, cancel := context.WithTimeout(env.ctx, waitTimeout)
				defer cancel()
				return env.client.ProduceSync(ctx, &kgo.Record{Topic: sinkStream.String(), Partition: p}).FirstErr() == nil
			})
		})
	}
	if err := writing.Wait(); err != nil {
		return err
	}
	writableAt := time.Now()
	err := env.waitUntilAccepted(sinkStream, writableAt)
	env.timings.recoveryTimes = append(env.timings.recoveryTimes, time.Since(writableAt))
	return err
}

// waitForInSyncReplicas waits until every replica is in sync and every partition has its preferred leader.
func (env *environment) waitForInSyncReplicas() error {
	return env.waitUntil("all replicas are in sync", func() bool {
		topics, err := env.admin.ListTopicsWithInternal(env.ctx)
		isInSync := err == nil && topics.Error() == nil
		topics.EachPartition(func(p kadm.PartitionDetail) {
			isInSync = isInSync && len(p.ISR) == len(p.Replicas) && p.Leader == p.Replicas[0]
		})
		if !isInSync && wait.SleepContext(env.ctx, 250*time.Millisecond) {
			_, _ = env.admin.ElectLeaders(env.ctx, kadm.ElectPreferredReplica, nil) // repeated on each poll until it succeeds
		}
		return isInSync
	})
}

// waitUntilDrained waits until `sink status` reports an empty backlog for both Relays.
func (env *environment) waitUntilDrained() error {
	return env.waitUntil("the backlogs are empty", func() bool {
		binary, manifestPath := filepath.Join(env.dir, "sink"), filepath.Join(env.dir, "sink.yaml")
		status, err := exec.Command(binary, "status", "-f", manifestPath, "-o", "json").Output()
		return err == nil && bytes.Count(status, []byte(`"backlog": 0`)) == 2
	})
}

func (env *environment) injectViolations() error {
	if !*injectsViolations {
		return nil
	}
	var offsets kadm.Offsets
	offsets.AddOffset(sinkStream.String(), 0, 10, -1)
	_, err := env.admin.DeleteRecords(env.ctx, offsets)
	duplicate := &kgo.Record{
		Topic:   sinkStream.String(),
		Headers: []kgo.RecordHeader{{Key: "ce_id", Value: fmt.Append(nil, "0-", len(env.history.events[0])/2)}},
	}
	return errors.Join(err, env.client.ProduceSync(env.ctx, duplicate).FirstErr())
}

// readTopics reads the KafkaSink's topic and the dead letters to their ends.
func (env *environment) readTopics() error {
	ends, err := env.admin.ListEndOffsets(env.ctx, sinkStream.String(), "dead")
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(env.getSeedBrokers()...),
		kgo.ConsumeTopics(sinkStream.String(), "dead"))
	if err != nil {
		return err
	}
	defer consumer.Close()
	remainingPartitionCount := 0
	ends.Each(func(end kadm.ListedOffset) { remainingPartitionCount += int(min(end.Offset, 1)) })
	ctx, cancel := context.WithTimeout(env.ctx, waitTimeout)
	defer cancel()
	for remainingPartitionCount > 0 && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			for _, h := range r.Headers {
				if h.Key == "ce_id" && r.Topic == "dead" {
					env.history.updateHistory(parseID(h.Value), func(h *eventHistory) { h.isDeadLettered = true })
				} else if h.Key == "ce_id" {
					env.history.updateHistory(parseID(h.Value), func(h *eventHistory) { incrementCount(&h.storedCount) })
				}
			}
			if r.Offset == ends[r.Topic][r.Partition].Offset-1 {
				remainingPartitionCount--
			}
		})
	}
	return ctx.Err()
}
