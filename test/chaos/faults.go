//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// fault is a type of failure. Its inject function causes the failure, and then restores the environment.
type fault struct {
	name   string
	weight int
	// forbidsDuplicates is true if the fault must not cause a duplicate delivery.
	forbidsDuplicates bool
	inject            func(*environment) error
}

const killReplicaName = "kill -9 of a replica"

var faults = []*fault{
	{killReplicaName, 14, false, (*environment).killReplica},
	{"SIGSTOP of a replica", 8, false, (*environment).suspendReplica},
	{"SIGTERM of a replica", 24, true, (*environment).restartReplica},
	{"scaling up and down", 18, true, (*environment).scaleUpAndDown},
	{"a configuration change", 24, true, (*environment).changeConfiguration},
	{"deleted group offsets", 10, false, (*environment).deleteOffsets},
	{"a deleted and re-created topic", 8, false, (*environment).deleteTopic},
	{"a killed leader broker", 5, false, (*environment).killBroker},
	{"too few in-sync replicas", 2, false, func(env *environment) error { return env.killBrokers(2, 12*time.Second) }},
	{"all of Kafka down", 1, false, func(env *environment) error { return env.killBrokers(3, *outageDuration) }},
	{"an unclean leader election", 2, false, (*environment).electUncleanLeader},
	{"an owner partitioned from its coordinator", 4, false, (*environment).isolateOwnerFromCoordinator},
	{"connections cut after the append", 30, true, (*environment).dropProduceResponses},
	{"a subscriber that hangs", 6, false, newSubscriberFault(blocking, 6*time.Second)},
	{"a subscriber that resets", 14, false, newSubscriberFault(resetting, time.Second)},
	{"a subscriber that flaps", 14, true, newSubscriberFault(flapping, 2*time.Second)},
	{"a subscriber with an unbounded body", 10, false, newSubscriberFault(unboundedBody, time.Second)},
}

// buildFaultSchedule returns each fault once, followed by faults that are sampled by weight.
func buildFaultSchedule(random *rand.Rand) (schedule []*fault, err error) {
	pattern, err := regexp.Compile(*faultFilter)
	if err != nil {
		return nil, err
	}
	var weighted []*fault
	for _, f := range faults {
		if pattern.MatchString(f.name) {
			schedule, weighted = append(schedule, f), append(weighted, slices.Repeat([]*fault{f}, f.weight)...)
		}
	}
	if schedule == nil {
		return nil, fmt.Errorf("-only %q matches no fault", *faultFilter)
	}
	random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	for len(schedule) < *faultCount {
		schedule = append(schedule, weighted[random.IntN(len(weighted))])
	}
	return schedule[:*faultCount], nil
}

func newSubscriberFault(mode failureMode, duration time.Duration) func(*environment) error {
	return func(env *environment) error {
		env.subscriber.mode.Store(int32(mode))
		defer env.subscriber.mode.Store(int32(healthy))
		wait.SleepContext(env.ctx, duration)
		return nil
	}
}

// killReplica kills an owner, and restarts it after the other replica has become the owner.
func (env *environment) killReplica() error {
	r, err := env.findOwner()
	if err != nil {
		return err
	}
	env.history.resetFaultStart()
	r.kill()
	if err := env.waitForRecovery(); err != nil {
		return err
	}
	env.history.mu.Lock()
	env.timings.failoverTimes = append(env.timings.failoverTimes, env.history.maxDeliveryGap)
	env.history.mu.Unlock()
	return env.startReplica(r)
}

// suspendReplica suspends an owner for longer than the session timeout, so that it is fenced when it resumes.
func (env *environment) suspendReplica() error {
	r, err := env.findOwner()
	if err != nil {
		return err
	}
	err = r.process.Process.Signal(syscall.SIGSTOP)
	wait.SleepContext(env.ctx, 8*time.Second)
	return errors.Join(err, r.process.Process.Signal(syscall.SIGCONT))
}

func (env *environment) restartReplica() error {
	r, err := env.findOwner()
	if err != nil {
		return err
	}
	return errors.Join(r.stop(syscall.SIGTERM), env.startReplica(r))
}

func (env *environment) scaleUpAndDown() error {
	if err := env.startReplica(env.replicas[2]); err != nil {
		return err
	}
	wait.SleepContext(env.ctx, 1500*time.Millisecond)
	return env.replicas[2].stop(syscall.SIGTERM)
}

func (env *environment) changeConfiguration() error {
	countReloads := func() int {
		return env.replicas[0].countLogMatches("reason=Reloaded") + env.replicas[1].countLogMatches("reason=Reloaded")
	}
	initialCount := countReloads()
	return errors.Join(env.writeManifests(), env.waitUntil("both replicas have reloaded", func() bool {
		return countReloads() >= initialCount+2
	}))
}

// deleteOffsets stops all replicas first, because Kafka rejects the deletion of an active group. A blocked subscriber
// builds up a backlog beforehand.
func (env *environment) deleteOffsets() error {
	a, b, group := env.replicas[0], env.replicas[1], (unorderedStream+stream(env.random.IntN(2))).String()+".relay"
	deleteGroup := func() bool {
		_, err := env.admin.DeleteGroup(env.ctx, group)
		return err == nil
	}
	return errors.Join(
		newSubscriberFault(blocking, 500*time.Millisecond)(env),
		a.stop(syscall.SIGTERM), b.stop(syscall.SIGTERM),
		env.waitUntil("the group is deleted", deleteGroup),
		env.startReplica(a), env.startReplica(b))
}

// isolateOwnerFromCoordinator blocks only an owner's requests to its coordinator, until another replica takes over.
func (env *environment) isolateOwnerFromCoordinator() error {
	group := (unorderedStream + stream(env.random.IntN(2))).String() + ".relay"
	var owner string
	if err := env.waitUntil("the group has an owner", func() bool {
		owner = kafkatest.FindOwner(env.ctx, env.admin, group)
		return owner != ""
	}); err != nil {
		return err
	}
	for _, proxy := range env.proxies {
		defer proxy.BlockMember(owner)()
	}
	return env.waitUntil("the other replica is the owner", func() bool {
		current := kafkatest.FindOwner(env.ctx, env.admin, group)
		return current != "" && current != owner
	})
}

// maxRetryWaitMillis is the longest time that an event spends in the retry topic.
const maxRetryWaitMillis = 3000

// deleteTopic records an expected loss of the events that are sent from shortly before the deletion until it is logged.
func (env *environment) deleteTopic() error {
	s := unorderedStream + stream(env.random.IntN(2))
	countReports := func() int {
		const reason = "reason=TopicChanged"
		return env.replicas[0].countLogMatches(reason) + env.replicas[1].countLogMatches(reason)
	}
	initialCount, from := countReports(), env.history.getElapsedMillis()-maxRetryWaitMillis
	_, err := env.admin.DeleteTopic(env.ctx, s.String()+[]string{".relay-queue", ".relay-retry"}[env.random.IntN(2)])
	err = errors.Join(err, env.waitUntil("the loss is reported", func() bool { return countReports() > initialCount }))
	env.history.mu.Lock()
	defer env.history.mu.Unlock()
	env.history.expectedLosses = append(env.history.expectedLosses, expectedLoss{s, from, env.history.getElapsedMillis()})
	return err
}

func (env *environment) dropProduceResponses() error {
	proxy := env.proxies[env.random.IntN(len(env.proxies))]
	proxy.DropResponses.Store(10)
	defer proxy.DropResponses.Store(0)
	return env.waitUntil("the responses are dropped", func() bool { return proxy.DropResponses.Load() <= 0 })
}
