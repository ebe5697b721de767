package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay"
)

const connectTimeout = 15 * time.Second

// requirement is a topic or consumer group that a resource requires.
type requirement struct {
	name string
	// check returns a description and notes, or an error if serve would not be ready.
	check func(context.Context) (lines []string, err error)
}

// Connect prints the state of each topic and group in Kafka, and fails if serve would
// not be ready. It changes nothing. A devBroker replaces all bootstrap servers.
func Connect(ctx context.Context, out io.Writer, resources config.Config, devBroker string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	requirements := listRequirements(admin.NewPool(ctx, devBroker), resources, devBroker != "")
	results, errs := make([][]string, len(requirements)), make([]error, len(requirements))
	var checks sync.WaitGroup
	for i, r := range requirements {
		checks.Go(func() { results[i], errs[i] = r.check(ctx) })
	}
	checks.Wait()

	fmt.Fprintln(out, "In Kafka")
	for i, r := range requirements {
		if errs[i] != nil {
			results[i] = []string{"FAILED"}
		}
		fmt.Fprintf(out, "  %s: %s\n", r.name, strings.Join(results[i], "\n    note: "))
	}
	fmt.Fprintln(out)
	return errors.Join(errs...)
}

func listRequirements(pool *admin.Pool, resources config.Config, createsAllTopics bool) (requirements []requirement) {
	for _, sink := range resources.Sinks {
		client := pool.GetClient(sink.Brokers(), sink.Credentials)
		relays := resources.ListRelays(sink)
		topic := client.NewTopic(sink.Spec.Topic, nil)
		requirements = append(requirements, requirement{topic.Name, func(ctx context.Context) ([]string, error) {
			state := topic.Refresh(ctx)
			err := sink.Settings.ValidateTopic(topic.Name, state)
			if len(relays) > 0 {
				err = cmp.Or(err, relay.ValidateDeadLetterTopic(state))
			}
			notes := state.ListDurabilityWarnings()
			if err == nil && (len(relays) > 0 || slices.Contains(resources.DeadLetterSinks, v1alpha1.GetKey(sink))) {
				notes = append(notes, describeArchive(ctx, topic)...)
			}
			return describeTopic(state, sink.CreatesTopic() || createsAllTopics, err, notes)
		}})
		for _, r := range relays {
			names := r.Names
			requirements = append(requirements,
				newRelayTopicRequirement(client, names, names.Queue, relay.ValidateQueueTopic),
				newRelayTopicRequirement(client, names, names.Retry, relay.ValidateRetryTopic),
				newGroupRequirement(consumer.NewGroup(client, names.Group)))
		}
	}
	return requirements
}

func newRelayTopicRequirement(
	client *admin.Client, names v1alpha1.RelayNames, name string,
	validate func(v1alpha1.RelayNames, *admin.TopicState) error,
) requirement {
	return requirement{name, func(ctx context.Context) ([]string, error) {
		state := client.NewTopic(name, nil).Refresh(ctx)
		err := cmp.Or(state.GetWriteError(), validate(names, state))
		return describeTopic(state, true, err, state.ListReplicationWarnings())
	}}
}

func newGroupRequirement(group *consumer.Group) requirement {
	return requirement{"group " + group.Name, func(ctx context.Context) ([]string, error) {
		timeout, err := group.FindSessionTimeout(ctx)
		return []string{"session timeout " + timeout.String()}, err
	}}
}

func describeTopic(state *admin.TopicState, isCreated bool, err error, notes []string) ([]string, error) {
	switch isMissing := errors.Is(state.MetadataErr, kafka.ErrTopicMissing); {
	case isMissing && isCreated:
		return []string{"missing; serve will create it"}, nil
	case isMissing:
		return nil, fmt.Errorf("%w: %s", state.MetadataErr, v1alpha1.MissingTopicAdvice)
	}
	summary := fmt.Sprintf("%s, replication factor %d",
		humanize.FormatCount(len(state.Leaders), "partition"), state.ReplicationFactor)
	return append([]string{summary}, notes...), err
}

// describeArchive returns a note on what happens to the topic's unresolved dead letters.
func describeArchive(ctx context.Context, topic *admin.Topic) []string {
	state := topic.State()
	if !state.DeletesRecords() {
		return nil
	} else if !dlq.NeedsArchive(state.Settings) {
		return []string{"that retention is set on the topic, so unresolved dead letters expire too, and are not archived"}
	} else if state.UsesDefaults {
		return []string{"unresolved dead letters will expire: archiving them needs DescribeConfigs"}
	}
	for _, name := range []string{topic.Name + dlq.ArchiveSuffix, topic.Name + dlq.OutcomesSuffix} {
		topicState := topic.Client().NewTopic(name, nil).Refresh(ctx)
		err := cmp.Or(topicState.GetWriteError(), dlq.ValidateCompactedTopic(name, topicState))
		if err != nil && !errors.Is(err, kafka.ErrTopicMissing) {
			return []string{"unresolved dead letters will expire, because they cannot be archived: " + err.Error()}
		}
	}
	return []string{"unresolved dead letters outlive that retention in topic " + topic.Name + dlq.ArchiveSuffix}
}
