// Package check describes valid resources and their requirements, and verifies those requirements in Kafka.
package check

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/redact"
)

// Describe prints each resource with its topics and ACLs, and each Relay with its retry schedule.
func Describe(out io.Writer, resources config.Config) {
	for _, sink := range resources.Sinks {
		printSink(out, sink)
	}
	for _, relay := range resources.Relays {
		printRelay(out, relay)
	}
}

func printSink(out io.Writer, s config.Sink) {
	table := startTable(out, v1alpha1.KafkaSinkKind.Kind, v1alpha1.GetKey(s))
	defer table.finish()
	creation, operations := "must exist", "Describe, DescribeConfigs, Write"
	if s.CreatesTopic() {
		creation = fmt.Sprintf("created if missing, with %s and replication factor %d",
			humanize.FormatCount(int(*s.Spec.NumPartitions), "partition"), *s.Spec.ReplicationFactor)
		operations = "Create, " + operations
	}
	table.addRow("kafka", "%s", strings.Join(s.Brokers(), ","))
	table.addRow("topic", "%s (%s)", s.Spec.Topic, creation)
	table.addRow("records", "%s mode", s.Settings.Mode)
	table.addRow("ACLs", "topic %s: %s", s.Spec.Topic, operations)
	outcomes := s.Spec.Topic + dlq.OutcomesSuffix
	table.addRow("for dead letters", "topic %s: Read", s.Spec.Topic)
	for _, name := range []string{s.Spec.Topic + dlq.ArchiveSuffix, outcomes} {
		table.addRow("", "topic %s: Create, Describe, DescribeConfigs, Read, Write", name)
	}
	table.addRow("", "group %s: Describe, Read", outcomes)
}

func printRelay(out io.Writer, r config.Relay) {
	table := startTable(out, v1alpha1.RelayKind.Kind, v1alpha1.GetKey(r))
	defer table.finish()
	table.addRow("subscriber", "%s (%s mode, timeout %s, at most %d in flight)", formatDestination(r.Spec.Subscriber),
		r.Settings.Mode, humanize.FormatDuration(r.Settings.AttemptTimeout), r.MaxInFlight())
	if r.Spec.Reply != nil {
		table.addRow("replies", "%s", formatDestination(r.Spec.Reply))
	}
	table.addRow("retries", "%s", r.Settings.Policy)
	if flow := describeFlowControl(r.Relay); flow != nil {
		table.addRow("flow", "%s", strings.Join(flow, "; "))
	}
	deadLetterTopic := r.DeadLetterSink.Spec.Topic
	table.addRow("dead letters", "KafkaSink %s, topic %s", r.SinkKey(), deadLetterTopic)
	table.addRow("topics", "%s, %s (created if missing)", r.Names.Queue, r.Names.Retry)
	const operations = "Create, Delete, Describe, DescribeConfigs, Read, Write"
	table.addRow("ACLs", "topic %s: %s", r.Names.Queue, operations)
	table.addRow("", "topic %s: %s", r.Names.Retry, operations)
	table.addRow("", "group %s: Describe, Read", r.Names.Group)
	table.addRow("", "topic %s: Describe, Write", deadLetterTopic+dlq.OutcomesSuffix)
}

func describeFlowControl(r *v1alpha1.Relay) (flow []string) {
	if r.Spec.Paused {
		flow = append(flow, "paused")
	}
	if r.IsOrdered() {
		flow = append(flow, "in order of each partitionkey")
	}
	if r.Spec.MaxRate != nil {
		flow = append(flow, fmt.Sprintf("at most %v requests a second", *r.Spec.MaxRate))
	}
	if r.Spec.MaxBacklog != nil {
		flow = append(flow, fmt.Sprintf("503 at a backlog of %d", *r.Spec.MaxBacklog))
	}
	if r.BreakerTimeout() > 0 {
		flow = append(flow, "the circuit breaker stays open for up to "+humanize.FormatDuration(r.BreakerTimeout()))
	}
	return flow
}

// resourceTable prints the labeled rows of one resource.
type resourceTable struct{ *tabwriter.Writer }

func startTable(out io.Writer, kind, key string) resourceTable {
	fmt.Fprintln(out, kind, key)
	table := resourceTable{tabwriter.NewWriter(out, 20, 0, 2, ' ', 0)}
	table.addRow("path", "%s", v1alpha1.FormatPath(kind, key))
	return table
}

func (t resourceTable) addRow(label, format string, args ...any) {
	fmt.Fprintf(t, "  %s\t%s\n", label, fmt.Sprintf(format, args...))
}

func (t resourceTable) finish() {
	fmt.Fprintln(t)
	_ = t.Flush() // an error means that the output is closed
}

func formatDestination(d *v1alpha1.Destination) string {
	if d.Ref != nil {
		return d.Ref.Kind + " " + d.Ref.Name
	}
	return redact.URL(d.URI.String())
}
