//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// waitTimeout limits every wait.
const waitTimeout = 3 * time.Minute

// environment contains the processes into which faults are injected.
type environment struct {
	ctx    context.Context
	random *rand.Rand
	dir    string

	kafka      *kafkatest.Apache
	proxies    []*kafkatest.Proxy // one for each broker
	client     *kgo.Client
	admin      *kadm.Client
	replicas   [3]*replica // the third runs only while scaling
	subscriber *subscriber
	editCount  int

	history *historyChecker
	timings timings
	// lastAcceptedAt has the time of each sender's last 202, in Unix nanoseconds.
	lastAcceptedAt [int(streamCount) * sendersPerStream]atomic.Int64
}

func newEnvironment(ctx context.Context, random *rand.Rand) (env *environment, err error) {
	env = &environment{ctx: ctx, random: random, history: newHistoryChecker()}
	if env.dir, err = os.MkdirTemp("", "sink-chaos-"); err != nil {
		return nil, err
	}
	build := exec.Command("go", "build", "-o", env.dir, "github.com/kafkasink-dev/sink/cmd/sink")
	if output, err := build.CombinedOutput(); err != nil {
		return env, fmt.Errorf("go build: %w\n%s", err, output)
	}
	var proxyErr error
	env.kafka, err = kafkatest.StartApache(ctx, kafkatest.Options{Brokers: 3, Advertise: func(addr string) string {
		proxy, err := kafkatest.NewProxy("127.0.0.1:0", addr)
		proxyErr = errors.Join(proxyErr, err)
		if err != nil {
			return addr
		}
		env.proxies = append(env.proxies, proxy)
		return proxy.Addr
	}})
	if err = errors.Join(err, proxyErr); err != nil {
		return env, err
	}
	getBackoff := func(int) time.Duration { return 50 * time.Millisecond }
	env.client, err = kgo.NewClient(kgo.SeedBrokers(env.getSeedBrokers()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RetryBackoffFn(getBackoff), kgo.MetadataMinAge(50*time.Millisecond), kgo.UnknownTopicRetries(-1))
	if err != nil {
		return env, err
	}
	env.admin = kadm.NewClient(env.client)
	if env.subscriber, err = newSubscriber(env.history); err != nil {
		return env, err
	}
	addrs, err := kafkatest.FindFreeAddrs(2 * len(env.replicas))
	if err != nil {
		return env, err
	}
	for i := range env.replicas {
		env.replicas[i] = &replica{
			dir: env.dir, addr: addrs[2*i], adminAddr: addrs[2*i+1],
			logPath: filepath.Join(env.dir, fmt.Sprint("replica-", i, ".log")),
		}
	}
	return env, errors.Join(env.writeManifests(), env.startReplica(env.replicas[0]), env.startReplica(env.replicas[1]))
}

func (env *environment) getSeedBrokers() (addrs []string) {
	for _, proxy := range env.proxies {
		addrs = append(addrs, proxy.Addr)
	}
	return addrs
}

// writeManifests writes the manifests, with different settings on each call. The topic of sink solo has a replication
// factor of 1, so that a killed broker is not a follower of the other brokers' partitions.
func (env *environment) writeManifests() error {
	env.editCount++
	var manifests []string
	for name, counts := range map[string][2]int{sinkStream.String(): {6, 3}, "dead": {3, 3}, "solo": {3, 1}} {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink,
  metadata: {name: %s, annotations: {kafkasink.dev/compression: %s}},
  spec: {topic: %[1]s, bootstrapServers: ["%[3]s"], numPartitions: %d, replicationFactor: %d}}`,
			name, []string{"none", "lz4"}[env.editCount%2], strings.Join(env.getSeedBrokers(), ","), counts[0], counts[1]))
	}
	for s, ordering := range map[stream]string{
		unorderedStream: "none", orderedStream: map[bool]string{false: "key", true: "none"}[*injectsViolations],
	} {
		manifests = append(manifests,
			fmt.Sprintf(`{apiVersion: kafkasink.dev/v1alpha1, kind: Relay, metadata: {name: %s}, spec: {
  topicPrefix: %[1]s, ordering: %s, maxInFlight: %d, subscriber: {uri: "%s"},
  delivery: {retry: 4, backoffDelay: PT0.05S, timeout: PT5S,
    deadLetterSink: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dead}}}}}`,
				s, ordering, 100-env.editCount%2*40, env.subscriber.url))
	}
	temporaryPath := filepath.Join(env.dir, "next")
	return errors.Join(os.WriteFile(temporaryPath, []byte(strings.Join(manifests, "\n---\n")), 0o600),
		os.Rename(temporaryPath, filepath.Join(env.dir, "sink.yaml")))
}

func (env *environment) waitUntil(description string, isReached func() bool) error {
	return env.waitUntilWithTimeout(waitTimeout, description, isReached)
}

func (env *environment) waitUntilWithTimeout(timeout time.Duration, description string, isReached func() bool) error {
	for deadline := time.Now().Add(timeout); !isReached(); {
		if !wait.SleepContext(env.ctx, 25*time.Millisecond) || time.Now().After(deadline) {
			return errors.Join(env.ctx.Err(), fmt.Errorf("timed out waiting until %s", description))
		}
	}
	return nil
}

// close stops all processes. If failed is true, it keeps the replicas' logs.
func (env *environment) close(failed bool) {
	for _, r := range env.replicas {
		r.kill()
	}
	if env.kafka != nil {
		env.kafka.Close()
	}
	_ = os.Remove(filepath.Join(env.dir, "sink"))
	if failed {
		log.Print("the replicas' logs are in ", env.dir)
	} else {
		_ = os.RemoveAll(env.dir)
	}
}
