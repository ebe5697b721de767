// Package source reads one partition for the dispatcher, and validates its position after a leader change.
package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	longPollFetchBytes = 256 << 10
	longPollTimeout    = 5 * time.Second
	// sharedFetchBytes is small because each delay tier keeps its fetch in memory while its first record waits.
	sharedFetchBytes = 128 << 10
)

// Reader implements dispatch.Reader. It retries failed fetches, and reports their errors to onError.
type Reader struct {
	topic   *offsets.Topic
	fetcher *consumer.Fetcher
	// request.LeaderEpoch is the epoch whose log is known to have every record that was read.
	request      consumer.FetchRequest
	retryBackoff *backoff.ExponentialBackOff
	onError      func(error)
}

// NewReader returns a Reader that uses the topic's shared connection, and does not wait for new records.
func NewReader(topic *offsets.Topic, partition int32, onError func(error)) *Reader {
	request := consumer.FetchRequest{
		TopicID: topic.LoadedState.ID, Partition: partition,
		LeaderEpoch: topic.LoadedState.Leaders[partition].Epoch, MaxBytes: sharedFetchBytes,
	}
	return &Reader{topic, topic.Fetcher, request, kafka.NewBackoff(), onError}
}

// NewLongPollReader returns a Reader that waits for new records. Its own connection closes when ctx is cancelled.
func NewLongPollReader(ctx context.Context, topic *offsets.Topic, partition int32, onError func(error)) *Reader {
	r := NewReader(topic, partition, onError)
	r.fetcher = consumer.NewFetcher(ctx, topic.Topic)
	r.request.MaxBytes, r.request.MaxWait = longPollFetchBytes, longPollTimeout
	return r
}

// Read implements dispatch.Reader.
func (r *Reader) Read(ctx context.Context, offset int64, visit func(int64, *cloudevent.Message) bool) (int64, error) {
	r.request.Offset = offset
	result, err := r.fetcher.Fetch(ctx, r.request)
	if err != nil {
		return offset, r.handleFetchError(ctx, err)
	}
	r.retryBackoff.Reset()
	if r.request.MaxWait == 0 && result.NextOffset == offset {
		wait.SleepContext(ctx, 10*time.Millisecond) // a new leader may not expose the record yet
	}
	partition := r.topic.Partitions[r.request.Partition]
	unreadOffset := partition.Tracker.NextOffset()
	for i := range result.Records {
		record := &result.Records[i]
		if record.Offset >= unreadOffset {
			partition.SetLeaderEpoch(record.LeaderEpoch)
		}
		if !visit(record.Offset, &record.Message) {
			break
		}
	}
	return result.NextOffset, nil
}

// FetchNewest implements dispatch.Reader. It uses the shared connection, because its own may be in a long poll.
func (r *Reader) FetchNewest(ctx context.Context, minOffset int64) (int64, *cloudevent.Message) {
	partition := r.request.Partition
	ends, err := r.topic.ListEndOffsets(ctx, r.topic.LoadedState)
	if err != nil || ends[partition].Offset <= minOffset {
		return 0, nil
	}
	record := r.topic.FetchRecord(ctx, partition, ends[partition].Offset-1)
	if record == nil {
		return 0, nil
	}
	return record.Offset, &record.Message
}

// handleFetchError returns nil if the fetch should be repeated.
func (r *Reader) handleFetchError(ctx context.Context, cause error) error {
	partition, state := r.request.Partition, r.topic.Refresh(ctx)
	err := r.topic.VerifyIdentity(state)
	if err == nil && state.Leaders[partition].Epoch != r.request.LeaderEpoch {
		err = r.topic.ValidatePosition(ctx, state, partition, r.topic.Partitions[partition].GetReadPosition())
		if err == nil {
			r.request.LeaderEpoch = state.Leaders[partition].Epoch
			return nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, offsets.ErrTopicChanged):
		return err
	case errors.Is(cause, consumer.ErrOffsetOutOfRange):
		return r.topic.NewChangedError(fmt.Sprintf("no longer has the next record of partition %d", partition))
	}
	r.onError(fmt.Errorf("cannot read topic %q: %w", r.topic.Name, cause))
	wait.SleepContext(ctx, r.retryBackoff.NextBackOff())
	return nil
}
