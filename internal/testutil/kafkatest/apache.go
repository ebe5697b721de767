// Package kafkatest provides Apache Kafka and a fake cluster to tests and benchmarks, and a proxy that delays or closes
// the connections to a broker.
package kafkatest

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const propertiesFormat = `controller.listener.names=CONTROLLER
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=%[1]d
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=%[1]d
transaction.state.log.min.isr=1
min.insync.replicas=%[2]d
log.retention.check.interval.ms=2000
log.initial.task.delay.ms=0
log.segment.delete.delay.ms=0
`

// Options describe a cluster. The zero value is one broker on a free loopback port.
type Options struct {
	Brokers int
	// Addr is the listen address of a single-broker cluster.
	Addr string
	// Listeners are additional listeners of a single-broker cluster, as NAME://host:port.
	Listeners []string
	// Advertise, if set, returns the address that a broker advertises to clients, such as that of a proxy.
	Advertise func(addr string) string
	// Properties are additional broker properties, one per line.
	Properties string
}

// Apache is an Apache Kafka cluster.
type Apache struct {
	Addr    string // of the first broker
	Brokers []*Node

	controller *Node // nil if the only broker is also the controller
	dir        string
}

// Node is a broker or controller process.
type Node struct {
	ID   int32
	Addr string

	classPath, configPath string
	process               *exec.Cmd
}

// StartApache blocks until all brokers have started. A multi-broker cluster has a separate controller, so that any
// broker can be killed.
func StartApache(ctx context.Context, options Options) (*Apache, error) {
	classPath, err := DownloadApache(ctx)
	if err != nil {
		return nil, err
	}
	k := new(Apache)
	if k.dir, err = os.MkdirTemp("", "kafkatest-"); err != nil {
		return nil, err
	}
	if err := k.start(ctx, classPath, options); err != nil {
		k.Close()
		return nil, fmt.Errorf("starting Apache Kafka: %w", err)
	}
	return k, nil
}

func (k *Apache) start(ctx context.Context, classPath string, options Options) error {
	const controllerID = 100
	brokerCount := max(1, options.Brokers)
	addrs, err := FindFreeAddrs(2*brokerCount + 1)
	if err != nil {
		return err
	}
	addrs[0] = cmp.Or(options.Addr, addrs[0])
	quorum := "CONTROLLER://" + addrs[2*brokerCount]
	var starting errgroup.Group
	addNode := func(id int32, addr, settings string) *Node {
		n := &Node{ID: id, Addr: addr, classPath: classPath, configPath: filepath.Join(k.dir, fmt.Sprint(id, ".properties"))}
		settings = fmt.Sprintf("node.id=%d\nlog.dirs=%s/%[1]d\ncontroller.quorum.voters=%[3]d@%s\n",
			id, k.dir, controllerID, addrs[2*brokerCount]) +
			fmt.Sprintf(propertiesFormat, min(brokerCount, 3), min(brokerCount, 2)) + settings + "\n" + options.Properties
		starting.Go(func() error { return n.formatAndStart(ctx, settings) })
		return n
	}
	if brokerCount > 1 {
		k.controller = addNode(controllerID, "", "process.roles=controller\nlisteners="+quorum)
	}
	for i, addr := range addrs[:brokerCount] {
		listener, advertised := "PLAINTEXT://"+addr, "PLAINTEXT://"+addr
		if options.Advertise != nil {
			advertised = "PLAINTEXT://" + options.Advertise(addr)
		}
		if brokerCount == 1 {
			extraListeners := strings.Join(append([]string{""}, options.Listeners...), ",")
			k.Brokers = append(k.Brokers, addNode(controllerID, addr, fmt.Sprintf(
				"process.roles=broker,controller\nlisteners=%s,%s%s\nadvertised.listeners=%s%[3]s", listener, quorum,
				extraListeners, advertised)))
			continue
		}
		k.Brokers = append(k.Brokers, addNode(int32(i), addr, fmt.Sprintf(`process.roles=broker
listeners=%s,PEERS://%s
advertised.listeners=%s,PEERS://%[2]s
inter.broker.listener.name=PEERS
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT`,
			listener, addrs[brokerCount+i], advertised)))
	}
	k.Addr = addrs[0]
	return starting.Wait()
}

func (n *Node) formatAndStart(ctx context.Context, settings string) error {
	if err := os.WriteFile(n.configPath, []byte(settings), 0o600); err != nil {
		return err
	}
	err := runCommand(ctx, "java", "-XX:TieredStopAtLevel=1", "-cp", n.classPath, "kafka.tools.StorageTool", "format",
		"-t", "a2Fma2FzaW5rLXRlc3QtMQ", "-c", n.configPath)
	if err != nil {
		return err
	}
	return n.Start(ctx)
}

// Start blocks until the node has started. After Kill, that includes the expiry of its previous session.
func (n *Node) Start(ctx context.Context) error {
	process := exec.CommandContext(ctx, "java", "-Xmx1g", "-cp", n.classPath, "kafka.Kafka", n.configPath)
	KillWithParent(process)
	output, err := process.StderrPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	n.process = process
	var lastLines []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "Kafka Server started") {
			go io.Copy(io.Discard, output) //nolint:errcheck // Copy returns when the process exits
			return nil
		}
		lastLines = append(lastLines[max(0, len(lastLines)-20):], lines.Text())
	}
	return fmt.Errorf("node %d exited during startup:\n%s", n.ID, strings.Join(lastLines, "\n"))
}

// Signal sends a signal to a running node.
func (n *Node) Signal(signal os.Signal) error { return n.process.Process.Signal(signal) }

// Kill sends SIGKILL, and waits for the process to exit.
func (n *Node) Kill() {
	if n != nil && n.process != nil {
		_ = n.process.Process.Kill()
		_ = n.process.Wait()
		n.process = nil
	}
}

// Close kills the cluster and removes its data.
func (k *Apache) Close() {
	for _, n := range k.Brokers {
		n.Kill()
	}
	k.controller.Kill()
	_ = os.RemoveAll(k.dir)
}

// FindFreeAddrs returns count loopback addresses that are currently unused.
func FindFreeAddrs(count int) (addrs []string, err error) {
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}

// ElectUncleanLeader requests an unclean election for topics, and reports whether leader, their only live replica, is
// the leader of all their partitions.
func ElectUncleanLeader(ctx context.Context, leader *Node, topics ...string) bool {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(leader.Addr), kgo.RetryTimeout(time.Second))
	if err != nil {
		return false
	}
	defer admin.Close()
	details, err := admin.ListTopics(ctx, topics...)
	isLeader := err == nil && len(details) == len(topics)
	details.EachPartition(func(p kadm.PartitionDetail) { isLeader = isLeader && p.Leader == leader.ID })
	if err == nil && !isLeader {
		// Fails until the killed brokers are fenced.
		_, _ = admin.ElectLeaders(ctx, kadm.ElectLiveReplica, details.TopicsSet())
	}
	return isLeader
}
