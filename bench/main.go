//go:build linux

// Command bench compares sink with a reference implementation, or with any URL, on Apache Kafka, and prints ratios.
// docs/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

var (
	otherURL     = flag.String("url", "", "compare with the KafkaSink at this `URL` instead of the plain build")
	otherTLSURL  = flag.String("tls-url", "", "the same KafkaSink's `URL` with TLS")
	otherCommand = flag.String("command", "",
		"the `path` of a program that runs the server at -url; its argument is a broker address")
	otherDispatcher = flag.String("dispatcher", "", "the `path` of a program that runs another dispatcher; "+
		"its arguments are a broker address, a topic and a subscriber URL")
	waitingEventCount = flag.Int("waiting", 5e6, "number of events in the waiting scenario")
	baselineSource    = flag.String("baseline", "", "compare with sink built from the checkout in this `directory`")
	otherPID          = flag.Int("pid", 0, "process ID of the server at -url, to measure its CPU time and memory")
	broker            = flag.String("kafka", "", "use the broker at this loopback `address` instead of starting one")
	proxyAddr         = flag.String("proxy", "127.0.0.1:19093",
		"`address` of the delaying proxy, which the server at -url should use as its broker")
	scenarioNames = flag.String("only", "receive,shapes,start,api,drain,retry,causes,tools,neighbours",
		"the scenarios to run; outage, hanging, throttling, waiting and capped are also available")
	roundDuration = flag.Duration("duration", 3*time.Second, "duration of one round")
	roundCount    = flag.Int("rounds", 3, "rounds per result; the median is reported")
	warmUpTime    = flag.Duration("warm-up", 30*time.Second,
		"warm-up time of the server at -url; a quarter of it also precedes each case of the shapes scenario")
	caseFilter  = flag.String("cases", "", "a `pattern` that selects cases of the shapes scenario")
	brokerCount = flag.Int("brokers", 1, "number of brokers to start; with 3, topics have 3 replicas")
	backlogSize = flag.Int("backlog", 200000,
		"number of events that a Relay drains, and of dead letters for the tools")
	pinsCores = flag.Bool("pin", true,
		"pin the server to the first core, and Kafka and the load generator to the others")
)

// bench is the state that the scenarios share.
type bench struct {
	ctx      context.Context
	dir      string
	broker   string
	proxy    *kafkatest.Proxy
	admin    *kadm.Client
	allCores string
	cgroup   string // if set, the servers start in it
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{ctx: ctx, broker: *broker, allCores: fmt.Sprint("0-", runtime.NumCPU()-1)}
	if b.dir, err = os.MkdirTemp("", "sink-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.buildPrograms(); err != nil {
		return err
	}
	if err := pinLoadGenerator(); err != nil {
		return err
	}
	addrs := []string{b.broker}
	if b.broker == "" {
		apache, err := kafkatest.StartApache(ctx, kafkatest.Options{Brokers: *brokerCount})
		if err != nil {
			return err
		}
		defer apache.Close()
		b.broker, addrs = apache.Addr, nil
		for _, node := range apache.Brokers {
			addrs = append(addrs, node.Addr)
		}
	}
	if b.proxy, err = kafkatest.NewProxy(*proxyAddr, addrs...); err != nil {
		return err
	}
	defer b.proxy.Close()
	if b.admin, err = kadm.NewOptClient(kgo.SeedBrokers(b.broker)); err != nil {
		return err
	}
	defer b.admin.Close()
	if err := b.createTopic(topic, 12); err != nil {
		return err
	}
	return b.runScenarios()
}

// buildPrograms builds the programs under test from this checkout and from -baseline.
func (b *bench) buildPrograms() error {
	const module = "github.com/kafkasink-dev/sink"
	outputDirectories := map[string]string{
		cmp.Or(*baselineSource, "."): filepath.Join(b.dir, baselineDirectory), ".": b.dir,
	}
	for source, output := range outputDirectories {
		err := runCommand("go", "build", "-C", source, "-o", output+string(filepath.Separator), module+"/cmd/sink",
			module+"/bench/plain", module+"/bench/producers")
		if err != nil {
			return err
		}
	}
	return nil
}

// pinLoadGenerator restricts this process, and therefore Kafka, to all cores except the first.
func pinLoadGenerator() error {
	*pinsCores = *pinsCores && runtime.NumCPU() > 1
	if !*pinsCores {
		return nil
	}
	cores := fmt.Sprintf("1-%d", runtime.NumCPU()-1)
	if err := runCommand("taskset", "-a", "-c", "-p", cores, strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	runtime.GOMAXPROCS(runtime.NumCPU() - 1)
	return nil
}

func (b *bench) runScenarios() error {
	for _, scenario := range []struct {
		name string
		run  func() error
	}{
		{"receive", b.measureIngress},
		{"shapes", b.measureWorkloads},
		{"start", b.measureStartup},
		{"api", b.measureGoAPI},
		{"drain", b.measureDrain},
		{"retry", b.measureRetries},
		{"causes", b.measureCauses},
		{"tools", b.measureTools},
		{"neighbours", b.measureIsolation},
		{"outage", b.measureOutage},
		{"hanging", b.measureHangingEvents},
		{"throttling", b.measureThrottling},
		{"waiting", b.measureRetryMemory},
		{"capped", b.measureMemoryLimit},
	} {
		if slices.Contains(strings.Split(*scenarioNames, ","), scenario.name) {
			if isInterleaved := scenario.name == "receive" || scenario.name == "shapes"; *baselineSource != "" &&
				!isInterleaved {
				fmt.Print("Baseline: ")
				if err := b.useBaseline(scenario.run); err != nil {
					return fmt.Errorf("%s, baseline: %w", scenario.name, err)
				}
				fmt.Println()
			}
			if err := scenario.run(); err != nil {
				return fmt.Errorf("%s: %w", scenario.name, err)
			}
			fmt.Println()
		}
	}
	return nil
}

const baselineDirectory = "baseline"

// useBaseline calls run with the programs of -baseline instead of those of this checkout.
func (b *bench) useBaseline(run func() error) error {
	defer func(directory string) { b.dir = directory }(b.dir)
	b.dir = filepath.Join(b.dir, baselineDirectory)
	return run()
}

const topic = "bench"

// createTopic limits the topic's size, because a run writes over 50 MB per second.
func (b *bench) createTopic(name string, partitions int32) error {
	config := map[string]*string{"retention.bytes": new("33554432"), "segment.bytes": new("16777216")}
	if _, err := b.admin.CreateTopic(b.ctx, partitions, int16(min(*brokerCount, 3)), config, name); !errors.Is(err,
		kerr.TopicAlreadyExists) {
		return err
	}
	return nil
}

func runCommand(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

// getMedianBy returns the median of getValue over items.
func getMedianBy[T any](items []T, getValue func(T) float64) float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = getValue(item)
	}
	return getMedian(values)
}

func getMedian(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
