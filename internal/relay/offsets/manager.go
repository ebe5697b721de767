// Package offsets tracks a Relay's position in each partition: it loads and commits it,
// validates it against leader epochs, and deletes the records below it.
package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

var (
	// ErrTopicChanged means that a topic was recreated, extended or truncated, so the offsets must be loaded again.
	ErrTopicChanged = errors.New("restarting from the last commit")
	errNoCommit     = errors.New("the group has no commit")
)

// Manager holds a Relay's position in each of its partitions, in memory and in Kafka.
type Manager struct{ Queue, Retry *Topic }

// Topics returns the queue topic and the retry topic.
func (m *Manager) Topics() []*Topic { return []*Topic{m.Queue, m.Retry} }

// Topic is a topic with the positions in its partitions.
type Topic struct {
	*admin.Topic
	// LoadedState is the metadata against which the offsets were validated.
	LoadedState *admin.TopicState
	// Fetcher is shared, so it must not be used for a long poll.
	Fetcher    *consumer.Fetcher
	Partitions []*Partition
}

// Partition is the position in one partition.
type Partition struct {
	Tracker *Tracker
	// leaderEpoch is the one under which the log below Tracker.NextOffset() was observed.
	leaderEpoch atomic.Int32
	committed   atomic.Pointer[consumer.Commit]

	// These describe the partition when it was loaded.
	resetReason     error // why acknowledged records may be read again
	lostRecordCount int64

	// After Load, only the Relay's watch loop uses these.
	observedEnd        kafka.LogPosition
	validated          validatedPositions
	startOffset        int64
	headOffset         int64 // of the first unacknowledged record
	headTime           time.Time
	endChangedAt       time.Time
	endAfterLastMarker int64
}

// GetReadPosition reads the epoch last, because the reader sets it before it advances the offset.
func (p *Partition) GetReadPosition() kafka.LogPosition {
	offset := p.Tracker.NextOffset()
	return kafka.LogPosition{Offset: offset, LeaderEpoch: p.leaderEpoch.Load()}
}

// SetLeaderEpoch records the epoch of a new record. Call it before the record's offset is marked as pending.
func (p *Partition) SetLeaderEpoch(epoch int32) {
	if p.leaderEpoch.Load() != epoch {
		p.leaderEpoch.Store(epoch)
	}
}

// EndOffset returns the end offset as of Load or the last UpdateEndOffsets.
func (p *Partition) EndOffset() int64 { return p.observedEnd.Offset }

// LoadOptions are the arguments of Load.
type LoadOptions struct {
	Group        *consumer.Group
	Queue, Retry *admin.Topic
	// RetryPartitionCount is how many partitions of Retry are used. It must have at least that many.
	RetryPartitionCount int
	// SkipValidation saves one request for each partition. The offsets are then only usable for an estimate.
	SkipValidation bool
	// Previous, if set, has the end offsets from which to count the unread records that Kafka has lost.
	Previous *Manager
}

// Load reads the group's commits. The result's connections close when ctx is cancelled.
func Load(ctx context.Context, options LoadOptions) (*Manager, error) {
	queue, retry := options.Queue.Refresh(ctx), options.Retry.Refresh(ctx)
	if err := cmp.Or(queue.MetadataErr, retry.MetadataErr); err != nil {
		return nil, err
	}
	if err := retry.RequirePartitions(options.Retry.Name, options.RetryPartitionCount); err != nil {
		return nil, err
	}
	commits, err := options.Group.FetchCommits(ctx)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		Queue: &Topic{Topic: options.Queue, LoadedState: queue, Partitions: make([]*Partition, len(queue.Leaders))},
		Retry: &Topic{Topic: options.Retry, LoadedState: retry, Partitions: make([]*Partition, options.RetryPartitionCount)},
	}
	for i, t := range m.Topics() {
		t.Fetcher = consumer.NewFetcher(ctx, t.Topic)
		if err := t.loadPartitions(ctx, commits); err != nil {
			return nil, err
		}
		if !options.SkipValidation {
			if err := t.recoverFromTruncation(ctx, options.Previous.getObservedEnds(i, t.LoadedState.ID)); err != nil {
				return nil, err
			}
		}
		t.resetInvalidPositions()
	}
	return m, nil
}

func (t *Topic) loadPartitions(ctx context.Context, commits map[kafka.TopicPartition]consumer.Commit) error {
	starts, err := t.ListStartOffsets(ctx, t.LoadedState)
	if err != nil {
		return err
	}
	ends, err := t.ListEndOffsets(ctx, t.LoadedState)
	if err != nil {
		return err
	}
	for i := range t.Partitions {
		p := &Partition{
			observedEnd: ends[i], endChangedAt: time.Now(), startOffset: starts[i].Offset, resetReason: errNoCommit,
		}
		p.committed.Store(new(consumer.Commit))
		p.leaderEpoch.Store(t.LoadedState.Leaders[i].Epoch)
		if commit, ok := commits[kafka.TopicPartition{Topic: t.Name, Partition: int32(i)}]; ok {
			decoded, err := format.DecodeCommit(t.LoadedState.ID.String(), commit.Offset, commit.Metadata)
			if errors.Is(err, format.ErrPaused) {
				return err
			}
			p.resetReason = err
			if err == nil {
				p.Tracker = NewTracker(decoded)
				p.leaderEpoch.Store(commit.LeaderEpoch)
			}
		}
		t.Partitions[i] = p
	}
	return nil
}

// resetInvalidPositions moves each partition without a usable commit to its oldest record.
// The newest would be wrong: together with trimming, that would delete the backlog.
func (t *Topic) resetInvalidPositions() {
	for i, p := range t.Partitions {
		if p.resetReason == nil {
			if offset, _ := p.Tracker.EncodeCommit(); offset < p.startOffset || p.Tracker.NextOffset() > p.EndOffset() {
				p.resetReason = errors.New("the commit is outside the partition, so unacknowledged records were deleted")
			}
		}
		if p.resetReason == nil {
			continue
		}
		p.Tracker = NewTracker(format.Commit{TopicID: t.LoadedState.ID.String(), NextOffset: p.startOffset})
		p.leaderEpoch.Store(t.LoadedState.Leaders[i].Epoch)
		if errors.Is(p.resetReason, errNoCommit) && p.startOffset == p.EndOffset() {
			p.resetReason = nil // nothing is read again
		}
	}
}

// LogRecovery reports what Load had to correct.
func (m *Manager) LogRecovery(log *slog.Logger) {
	for _, t := range m.Topics() {
		partitionsByReason := map[string][]int{}
		for i, p := range t.Partitions {
			if p.lostRecordCount > 0 {
				log.Error("Kafka lost acknowledged records in a log truncation; delivery continues with the new leader's log",
					"reason", "LogTruncated", "topic", t.Name, "partition", i, "lostRecords", p.lostRecordCount)
			}
			if p.resetReason != nil {
				partitionsByReason[p.resetReason.Error()] = append(partitionsByReason[p.resetReason.Error()], i)
			}
		}
		for reason, partitions := range partitionsByReason {
			log.Warn("no valid commit: starting at the oldest record",
				"reason", "NoValidCommit", "topic", t.Name, "partitions", partitions, "error", reason)
		}
	}
}

// VerifyIdentity returns ErrTopicChanged if state is not that of the topic whose offsets were loaded.
func (t *Topic) VerifyIdentity(state *admin.TopicState) error {
	switch {
	case state.MetadataErr != nil:
		return state.MetadataErr
	case state.ID != t.LoadedState.ID:
		return t.NewChangedError("was deleted and recreated: its events are lost")
	case len(state.Leaders) != len(t.LoadedState.Leaders):
		return t.NewChangedError("has a new number of partitions")
	}
	return nil
}

// NewChangedError returns an ErrTopicChanged. change completes a sentence that starts with the topic.
func (t *Topic) NewChangedError(change string) error {
	return fmt.Errorf("topic %q %s; %w", t.Name, change, ErrTopicChanged)
}

// FetchRecord returns the first record from offset on, or nil if there is none or the fetch fails.
func (t *Topic) FetchRecord(ctx context.Context, partition int32, offset int64) *kafka.Record {
	result, _ := t.Fetcher.Fetch(ctx, consumer.FetchRequest{
		TopicID: t.LoadedState.ID, Partition: partition, Offset: offset, LeaderEpoch: kafka.NoEpoch, MaxBytes: 1,
	})
	if len(result.Records) == 0 {
		return nil
	}
	return &result.Records[0]
}
