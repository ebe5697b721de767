package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/retrystore"
)

const (
	// The queue's first partition is reserved for replays. Three more spread
	// new events over the brokers of a typical cluster.
	replayPartitionCount = 1
	queuePartitionCount  = replayPartitionCount + 3

	// Trimming frees disk space only in whole log segments, which by default take 1 GiB or 7 days.
	// Much smaller ones would exhaust a broker's file descriptors during a long backlog.
	segmentBytes = 64 << 20
	segmentAge   = 5 * time.Minute
)

// newTopicSpecFunc describes a topic with the dead-letter topic's durability and unlimited retention.
func (r *Relay) newTopicSpecFunc(partitionCount int32) func() (admin.TopicSpec, error) {
	return func() (admin.TopicSpec, error) {
		c := r.config.Load()
		if err := c.CheckCreationAllowed(); err != nil {
			return admin.TopicSpec{}, err
		}
		deadLetters := c.DeadLetters.Topic().WaitForTopic(context.Background())
		if len(deadLetters.Leaders) == 0 {
			return admin.TopicSpec{}, fmt.Errorf("its settings are derived from the dead-letter topic, but %w",
				deadLetters.MetadataErr)
		}
		// A retry record can contain both an event and its reply.
		maxMessageBytes := min(2*deadLetters.MaxMessageBytes+2*format.MaxFailureOverhead, math.MaxInt32)
		spec := deadLetters.DeriveTopicSpec(partitionCount, admin.TopicConfig{
			"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
			"max.message.bytes": strconv.Itoa(maxMessageBytes),
		})
		spec.OptionalConfig = admin.TopicConfig{
			"segment.bytes": strconv.Itoa(max(segmentBytes, maxMessageBytes)),
			"segment.ms":    strconv.FormatInt(segmentAge.Milliseconds(), 10),
		}
		return spec, nil
	}
}

// CheckHealth refreshes the Relay's topics and creates the missing ones. It returns
// the error that prevents accepting, delivering or dead-lettering events.
func (r *Relay) CheckHealth(ctx context.Context) error {
	deadLetters := r.config.Load().DeadLetters.Topic().Refresh(ctx)
	queue, retry := r.queue.Refresh(ctx), r.retry.Refresh(ctx)
	err := cmp.Or(queue.GetWriteError(), retry.GetWriteError(), ValidateTopics(r.Names, queue, retry, deadLetters))
	if err != nil {
		return err
	}
	if deadLetters.GetWriteError() != nil {
		return fmt.Errorf("dead letters wait in the retry topic, because %w", deadLetters.GetWriteError())
	}
	if err := r.deliveryErr.Load(); err != nil {
		return *err
	}
	return cmp.Or(r.checkOversizedDeadLetter(), r.errors.getPersistentError())
}

// checkOversizedDeadLetter returns an error until the topic's limit admits the record.
func (r *Relay) checkOversizedDeadLetter() error {
	record, c := r.store.oversizedDeadLetter.Load(), r.config.Load()
	if record == nil || record.Size <= c.DeadLetters.GetCachedMaxRecordBytes() {
		return nil
	}
	return fmt.Errorf(
		"a dead letter of %d bytes cannot be written yet: raise max.message.bytes of topic %q above that",
		record.Size, c.DeadLetters.Topic().Name)
}

// ValidateTopics returns an error if topics in these states could lose an event.
func ValidateTopics(names v1alpha1.RelayNames, queue, retry, deadLetters *admin.TopicState) error {
	return cmp.Or(ValidateQueueTopic(names, queue), ValidateRetryTopic(names, retry), ValidateDeadLetterTopic(deadLetters))
}

// ValidateQueueTopic is ValidateTopics for the queue topic alone.
func ValidateQueueTopic(names v1alpha1.RelayNames, state *admin.TopicState) error {
	return validateRelayTopic(names.Queue, state, replayPartitionCount+1)
}

// ValidateRetryTopic is ValidateTopics for the retry topic alone.
func ValidateRetryTopic(names v1alpha1.RelayNames, state *admin.TopicState) error {
	return validateRelayTopic(names.Retry, state, retrystore.TierCount)
}

func validateRelayTopic(topic string, state *admin.TopicState, minPartitionCount int) error {
	var requiredSetting string
	switch {
	case len(state.Leaders) == 0:
		return state.MetadataErr
	case state.RequireTopicID() != nil:
		return state.RequireTopicID()
	case len(state.Leaders) < minPartitionCount:
		return state.RequirePartitions(topic, minPartitionCount)
	case state.UsesDefaults:
		return fmt.Errorf("cannot verify the retention of topic %q: allow DescribeConfigs on it", topic)
	case state.Compacted:
		requiredSetting = "cleanup.policy=delete"
	case state.RetentionMillis >= 0:
		requiredSetting = "retention.ms=-1"
	case state.RetentionBytes >= 0:
		requiredSetting = "retention.bytes=-1"
	default:
		return nil
	}
	return fmt.Errorf("topic %q could delete undelivered events: set %s on it", topic, requiredSetting)
}

var errCompacted = errors.New("the dead-letter topic is compacted, which deletes dead letters that share a key: " +
	"set cleanup.policy=delete on it")

// ValidateDeadLetterTopic is ValidateTopics for the dead-letter topic alone.
func ValidateDeadLetterTopic(state *admin.TopicState) error {
	if state.Compacted {
		return errCompacted
	}
	return nil
}
