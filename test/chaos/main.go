//go:build linux

// Command chaos sends numbered events through two replicas on a three-broker Apache Kafka cluster, while it injects a
// seeded sequence of faults into the replicas, Kafka and the subscriber. It then reads the topics with another client,
// and compares them with the observations of the senders and the subscriber. docs/guarantees.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	seed              = flag.Uint64("seed", 1, "random seed for the order and the targets of the faults")
	faultCount        = flag.Int("faults", 200, "number of faults; each type occurs once before any repeats")
	eventCount        = flag.Int64("events", 5e6, "minimum number of acknowledged events")
	eventRate         = flag.Float64("rate", 6000, "events per second, in total for the KafkaSink and both Relays")
	outageDuration    = flag.Duration("outage", time.Minute, "duration of the outage of all brokers")
	faultFilter       = flag.String("only", "", "a `pattern` that selects faults by name")
	checksTimings     = flag.Bool("timed", true, "also fail if a recovery time exceeds its limit")
	injectsViolations = flag.Bool("sabotage", false,
		"lose, duplicate and reorder events deliberately, to test the checker")
)

func main() {
	log.SetFlags(log.Ltime)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("FAILED: ", err)
	}
	log.Print("passed")
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	env, err := newEnvironment(ctx, rand.New(rand.NewPCG(*seed, 0)))
	if env != nil {
		defer func() { env.close(err != nil) }()
	}
	if err != nil {
		return err
	}
	schedule, err := buildFaultSchedule(env.random)
	if err != nil {
		return err
	}
	stopSending := env.startSenders()
	defer stopSending()
	if err := env.waitForRecovery(); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	for i, f := range schedule {
		started := env.history.beginFault(f)
		if err := errors.Join(f.inject(env), env.waitForRecovery()); err != nil {
			return fmt.Errorf("fault %d, %s: %w", i+1, f.name, err)
		}
		log.Printf("%d/%d %s: recovered after %.1f s; %d events acknowledged", i+1, len(schedule), f.name,
			time.Since(started).Seconds(), env.history.acknowledgedCount.Load())
	}
	env.history.beginFault(&fault{name: "none", forbidsDuplicates: true})
	timeout := time.Duration(float64(*eventCount) / *eventRate * float64(2*time.Second)) + waitTimeout
	if err := env.waitUntilWithTimeout(timeout, fmt.Sprint(*eventCount, " events are acknowledged"), func() bool {
		return env.history.acknowledgedCount.Load() >= *eventCount
	}); err != nil {
		return err
	}
	stopSending()
	if err := errors.Join(env.waitUntilDrained(), env.injectViolations(), env.readTopics()); err != nil {
		return err
	}
	env.history.printReport(os.Stdout)
	return errors.Join(env.history.checkInvariants(), env.timings.printReport(os.Stdout))
}
