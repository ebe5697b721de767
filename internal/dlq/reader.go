package dlq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// fetchTimeout exceeds the time in which Kafka replaces a failed leader.
	fetchTimeout        = 30 * time.Second
	writeTimeout        = 30 * time.Second
	compactedFetchBytes = 1 << 20
)

// fetchWithRetry fetches from an offset that the partition is known to have had. If Kafka has deleted
// that offset, the result has no records, its NextOffset is the partition's start, and wasDeleted is true.
func fetchWithRetry(ctx context.Context, topic *admin.Topic, fetcher *consumer.Fetcher, request consumer.FetchRequest) (
	result consumer.FetchResult, wasDeleted bool, err error,
) {
	request.LeaderEpoch, request.MaxWait = kafka.NoEpoch, 500*time.Millisecond
	wait.PollUntil(ctx, kafka.NewBackoff(), fetchTimeout, func() bool {
		result, err = fetcher.Fetch(ctx, request)
		if err == nil && result.NextOffset > request.Offset {
			return true
		}
		state := topic.Refresh(ctx)
		if state.ID != request.TopicID || errors.Is(state.MetadataErr, kafka.ErrTopicMissing) {
			err = fmt.Errorf("topic %q was deleted while it was read", topic.Name)
			return true
		}
		starts, listErr := topic.ListStartOffsets(ctx, state)
		if listErr == nil && starts[request.Partition].Offset > request.Offset {
			result, wasDeleted, err = consumer.FetchResult{NextOffset: starts[request.Partition].Offset}, true, nil
			return true
		}
		if err == nil {
			err = fmt.Errorf("partition %d has no record at offset %d", request.Partition, request.Offset)
		}
		err = fmt.Errorf("cannot read topic %q: %w", topic.Name, err)
		return errors.Is(err, kafka.ErrDenied) || errors.Is(err, consumer.ErrBatchTooLarge) // these are permanent
	})
	return result, wasDeleted, err
}

// compactedTopic incrementally reads the first partition of the outcomes topic or the archive.
type compactedTopic struct {
	*admin.Topic
	fetcher *consumer.Fetcher
	id      kafka.TopicID // zero while the topic is missing
	next    kafka.LogPosition
	// validatedEpoch is the leader epoch under which next was last validated.
	validatedEpoch int32
}

func newCompactedTopic(ctx context.Context, deadLetters *admin.Topic, suffix string) compactedTopic {
	topic := deadLetters.Client().NewTopic(deadLetters.Name+suffix, nil)
	return compactedTopic{Topic: topic, fetcher: consumer.NewFetcher(ctx, topic)}
}

func (t *compactedTopic) exists() bool { return t.id != kafka.TopicID{} }

// readToEnd calls apply with each new record. If the topic was deleted,
// recreated or truncated, it calls reset, and reads from the start.
func (t *compactedTopic) readToEnd(ctx context.Context, reset func(), apply func(*kafka.Record) error) error {
	state := t.Refresh(ctx)
	if errors.Is(state.MetadataErr, kafka.ErrTopicMissing) {
		if t.exists() {
			reset()
			t.id = kafka.TopicID{}
		}
		return nil
	} else if state.MetadataErr != nil {
		return state.MetadataErr
	}
	isValid := t.id == state.ID
	if isValid {
		divergence, err := t.FindDivergence(ctx, state, 0, t.next)
		if err != nil {
			return err
		}
		isValid = divergence.ValidOffset == t.next.Offset
	}
	if !isValid {
		reset()
		t.id, t.next.Offset = state.ID, 0
	}
	t.validatedEpoch = state.Leaders[0].Epoch
	var err error
	t.next.Offset, err = t.readFrom(ctx, t.next.Offset, t.trackEpoch(apply))
	return err
}

// trackEpoch returns a function that calls apply, and keeps the leader epoch of the last record in t.next.
func (t *compactedTopic) trackEpoch(apply func(*kafka.Record) error) func(*kafka.Record) error {
	return func(record *kafka.Record) error {
		t.next.LeaderEpoch = record.LeaderEpoch
		return apply(record)
	}
}

// readFrom calls visit with the records from offset to the topic's end, and returns the offset to continue at.
func (t *compactedTopic) readFrom(ctx context.Context, offset int64, visit func(*kafka.Record) error) (int64, error) {
	ends, err := t.ListEndOffsets(ctx, t.State())
	if err != nil {
		return offset, err
	}
	for offset < ends[0].Offset {
		result, err := t.fetch(ctx, offset, compactedFetchBytes)
		if err == nil {
			err = t.visitRecords(result.Records, visit)
		}
		if err != nil {
			return offset, err
		}
		offset = result.NextOffset
	}
	return offset, nil
}

func (t *compactedTopic) fetch(ctx context.Context, offset int64, maxBytes int) (consumer.FetchResult, error) {
	request := consumer.FetchRequest{TopicID: t.id, Offset: offset, MaxBytes: maxBytes}
	result, _, err := fetchWithRetry(ctx, t.Topic, t.fetcher, request)
	return result, err
}

func (t *compactedTopic) visitRecords(records []kafka.Record, visit func(*kafka.Record) error) error {
	for i := range records {
		if err := visit(&records[i]); err != nil {
			return fmt.Errorf("topic %q, offset %d: %w", t.Name, records[i].Offset, err)
		}
	}
	return nil
}

// openWriter creates the topic if it is missing, with the durability of deadLetters and the additional config.
func (t *compactedTopic) openWriter(ctx context.Context, deadLetters *admin.TopicState, config admin.TopicConfig) (
	*producer.Writer, error,
) {
	config["cleanup.policy"] = "compact"
	spec := deadLetters.DeriveTopicSpec(1, config)
	topic := t.Client().NewTopic(t.Name, func() (admin.TopicSpec, error) { return spec, nil })
	var state *admin.TopicState
	// A new partition may have no leader yet.
	wait.PollUntil(ctx, kafka.NewBackoff(), kafka.BrokerTimeout, func() bool {
		state = topic.Refresh(ctx)
		return state.MetadataErr != nil || state.WriteErr == nil || errors.Is(state.WriteErr, kafka.ErrDenied)
	})
	if err := state.GetWriteError(); err != nil {
		return nil, err
	}
	writer := producer.NewWriter(topic, producer.WriterOptions{WriteTimeout: writeTimeout})
	return writer, ValidateCompactedTopic(t.Name, state)
}

// ValidateCompactedTopic returns an error if retention would delete records of an outcomes topic or an archive.
func ValidateCompactedTopic(name string, state *admin.TopicState) error {
	if !state.UsesDefaults && state.DeletesRecords() {
		return fmt.Errorf("retention would delete the records of topic %q: set cleanup.policy=compact on it", name)
	}
	return nil
}
