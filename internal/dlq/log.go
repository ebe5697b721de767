package dlq

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
)

const fetcherCount = 4

// Log is a dead-letter topic, extended backwards by its archive, with the outcomes of its records.
type Log struct {
	Topic    *admin.Topic
	State    *admin.TopicState
	Outcomes *OutcomeStore
	// Ends are the partitions' end offsets when the Log was opened.
	Ends []kafka.LogPosition
	// ArchiveErr is set if the credentials may not read the archive. The Log then has only the topic's records.
	ArchiveErr error

	starts   atomic.Pointer[[]kafka.LogPosition] // of the topic itself
	archive  archiveIndex
	fetchers [fetcherCount]*consumer.Fetcher
}

// OpenLog reads the outcomes and indexes the archive. The Log's connections close when ctx is cancelled.
func OpenLog(ctx context.Context, topic *admin.Topic) (*Log, error) {
	l, err := newLog(ctx, topic, topic.Refresh(ctx))
	if err != nil {
		return nil, err
	}
	if l.Ends, err = topic.ListEndOffsets(ctx, l.State); err != nil {
		return nil, err
	}
	return l, l.Refresh(ctx)
}

func newLog(ctx context.Context, topic *admin.Topic, state *admin.TopicState) (*Log, error) {
	if err := cmp.Or(state.MetadataErr, state.RequireTopicID()); err != nil {
		return nil, err
	}
	l := &Log{Topic: topic, State: state, Outcomes: newOutcomeStore(ctx, topic, state)}
	l.archive.topic, l.archive.topicID = newCompactedTopic(ctx, topic, ArchiveSuffix), state.ID.String()
	l.archive.entries = map[int32][]archiveEntry{}
	for i := range l.fetchers {
		l.fetchers[i] = consumer.NewFetcher(ctx, topic)
	}
	return l, nil
}

// Refresh updates every field except Ends.
//
// The order matters. An outcome is pruned only after its dead letter was deleted from both the topic and the
// archive, and a dead letter is deleted from the topic only after it was archived. Reading in the same
// order never finds a dead letter without its outcome, and never misses one between the two topics.
func (l *Log) Refresh(ctx context.Context) error {
	if err := l.Outcomes.readToEnd(ctx); err != nil {
		return err
	}
	starts, err := l.Topic.ListStartOffsets(ctx, l.State)
	if err != nil {
		return err
	}
	l.starts.Store(&starts)
	l.ArchiveErr = nil
	err = l.archive.readToEnd(ctx)
	if errors.Is(err, kafka.ErrDenied) {
		l.ArchiveErr, err = err, nil
	}
	return err
}

// HasArchive reports whether the archive exists and is readable.
func (l *Log) HasArchive() bool { return l.archive.topic.exists() && l.ArchiveErr == nil }

// IsArchived reports whether the archive has a copy of the dead letter.
func (l *Log) IsArchived(id RecordID) bool {
	archived, found := l.archive.lookUp(id.Position)
	return found && archived == id
}

// Contains reports whether the topic or the archive had a record at the position, as of the last Refresh.
func (l *Log) Contains(position Position) bool {
	if int(position.Partition) >= len(l.getStarts()) || position.Offset >= l.getStarts()[position.Partition].Offset {
		return true
	}
	_, found := l.archive.lookUp(position)
	return found
}

// ListStartOffsets returns each partition's first offset with a timestamp at or after since, which may be zero.
func (l *Log) ListStartOffsets(ctx context.Context, since time.Time) ([]int64, error) {
	positions := l.getStarts()
	if !since.IsZero() {
		var err error
		if positions, err = l.Topic.ListOffsetsForTime(ctx, l.State, since); err != nil {
			return nil, err
		}
	}
	starts := make([]int64, len(positions))
	for i, position := range positions {
		starts[i] = position.Offset
		if position.Offset < 0 {
			starts[i] = l.Ends[i].Offset
		}
		if offset, found := l.archive.findOffsetForTime(int32(i), since); found {
			starts[i] = min(starts[i], offset)
		}
	}
	return starts, nil
}

// Page is consecutive records of one partition.
type Page struct {
	consumer.FetchResult
	// IsFromArchive means that the topic no longer has these offsets.
	// Those without a record were resolved, or have expired.
	IsFromArchive bool
}

// Fetch returns about maxBytes of records in [from, end). It is safe for concurrent use.
func (l *Log) Fetch(ctx context.Context, partition int32, fromOffset, end int64, maxBytes int) (page Page, err error) {
	start := l.getStarts()[partition].Offset
	if fromOffset >= start {
		request := consumer.FetchRequest{TopicID: l.State.ID, Partition: partition, Offset: fromOffset, MaxBytes: maxBytes}
		fetcher := l.fetchers[partition%fetcherCount]
		page.FetchResult, page.IsFromArchive, err = fetchWithRetry(ctx, l.Topic, fetcher, request)
		start = page.NextOffset
		if !page.IsFromArchive {
			page.Records = slices.DeleteFunc(page.Records, func(r kafka.Record) bool { return r.Offset >= end })
			page.NextOffset = min(page.NextOffset, end)
			return page, err
		}
		// The records may have been archived since the last Refresh.
		if err := l.archive.readToEnd(ctx); err != nil && !errors.Is(err, kafka.ErrDenied) {
			return page, err
		}
	}
	page.IsFromArchive = true
	page.Records, page.NextOffset, err = l.archive.fetchRecords(ctx, partition, fromOffset, min(start, end), maxBytes)
	return page, err
}

func (l *Log) getStarts() []kafka.LogPosition { return *l.starts.Load() }
