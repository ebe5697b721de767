package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// Archiver copies one topic's unresolved dead letters to its archive before they expire.
// Each pass is idempotent, so several replicas may run one for the same topic.
type Archiver struct {
	topic  *admin.Topic
	logger *slog.Logger
	// hasDeadLetters is set once the topic is known to be a dead-letter topic.
	hasDeadLetters atomic.Bool

	log              *Log // nil between the passes over a topic without dead letters
	closeConnections context.CancelFunc
	topicID          kafka.TopicID
	isReferenced     bool
	cursors          []partitionCursor

	archiveWriter, outcomeWriter *producer.Writer
}

// partitionCursor is an Archiver's progress in one partition.
type partitionCursor struct {
	// copied is the position below which every open dead letter is archived.
	copied kafka.LogPosition
	// nextTimestamp is that of the record at copied, or zero if it is unknown.
	nextTimestamp time.Time
	// checkpoints measure the bytes from copied to the partition's end.
	checkpoints []checkpoint
	// sampledOffset is the next offset to search for a first dead letter.
	sampledOffset int64
	// previousStart is the partition's start offset in the previous pass, or -1.
	previousStart int64
}

// Report is the result of a pass.
type Report struct {
	// HasDeadLetters is false for a topic without dead letters, for which the other fields are zero.
	HasDeadLetters bool
	// Expiry is when Kafka may delete the oldest unresolved dead letter, or zero if none will expire or that is unknown.
	Expiry time.Time
	// Err describes dead letters that will expire, unless the cause is a retention that was set on the topic.
	Err error
}

// NewArchiver returns an Archiver that connects in RunPass. Call Close when done.
func NewArchiver(topic *admin.Topic, logger *slog.Logger) *Archiver {
	return &Archiver{topic: topic, logger: logger}
}

// Close closes the Archiver's connections. A later pass reopens them.
func (a *Archiver) Close() {
	if a.log != nil {
		a.closeConnections()
		a.log, a.archiveWriter, a.outcomeWriter = nil, nil, nil
	}
}

// ObserveEvent reports whether e is the first dead letter that is detected in the topic.
// It is safe for concurrent use.
func (a *Archiver) ObserveEvent(e *cloudevent.Event) (isFirstDeadLetter bool) {
	return !a.hasDeadLetters.Load() && hasFailureAttributes(e) && a.hasDeadLetters.CompareAndSwap(false, true)
}

// HasDeadLetters reports whether the topic is known to be a dead-letter topic.
// It is safe for concurrent use.
func (a *Archiver) HasDeadLetters() bool { return a.hasDeadLetters.Load() }

func hasFailureAttributes(e *cloudevent.Event) bool {
	return e.ExtensionCount() > 0 &&
		(e.Get(format.ErrorDestinationExtension) != nil || e.Get(format.ErrorCodeExtension) != nil ||
			e.Get(format.ErrorDataExtension) != nil || e.Get(format.ReasonExtension) != nil)
}

// NeedsArchive reports whether the broker's default retention, and not one set on the topic, deletes its records.
func NeedsArchive(settings admin.Settings) bool {
	return settings.DeletesRecords() && !settings.RetentionSetOnTopic
}

// GetPassInterval returns the time between passes, which is a small part of the time from archiving to expiry.
func (a *Archiver) GetPassInterval() time.Duration {
	settings, interval := a.topic.State().Settings, 5*time.Minute
	if a.HasDeadLetters() {
		interval = time.Minute
		if settings.Expiring && settings.RetentionBytes >= 0 {
			interval = 5 * time.Second
		}
	}
	if retention, hasTimeLimit := settings.GetRetention(); hasTimeLimit {
		interval = min(interval, max(time.Second, retention/10))
	}
	return interval
}

// RunPass archives the dead letters that are due, and deletes the copies and outcomes that are no longer needed.
// isReferenced means that a resource uses the topic's sink as its dead-letter sink, so every event is a dead letter.
func (a *Archiver) RunPass(ctx context.Context, isReferenced bool) Report {
	if isReferenced {
		a.hasDeadLetters.Store(true)
	}
	state := a.topic.Refresh(ctx)
	err := a.refreshLog(ctx, state, isReferenced)
	if err == nil && !a.HasDeadLetters() {
		a.searchForDeadLetters(ctx)
	}
	if !a.HasDeadLetters() {
		a.Close()
		return Report{}
	}
	report := Report{HasDeadLetters: true}
	if err == nil {
		a.logExpiredDeadLetters()
		if NeedsArchive(state.Settings) {
			err = a.archiveDueDeadLetters(ctx)
		}
		if cleanupErr := a.deleteObsoleteRecords(ctx); cleanupErr != nil && err == nil && ctx.Err() == nil {
			a.logger.Warn("cannot delete resolved dead letters from the archive, or their outcomes",
				"reason", "ArchiveCleanupFailed", "error", cleanupErr)
		}
		if err != nil || !NeedsArchive(state.Settings) {
			report.Expiry = a.findExpiry(ctx)
		}
	}
	if err != nil && NeedsArchive(state.Settings) {
		report.Err = fmt.Errorf("%s, because they cannot be archived: %w",
			a.describeExpiry(state.Settings, report.Expiry), err)
	}
	return report
}

func (a *Archiver) describeExpiry(settings admin.Settings, expiry time.Time) string {
	limit := fmt.Sprintf("past %d bytes in a partition", settings.RetentionBytes)
	if retention, hasTimeLimit := settings.GetRetention(); hasTimeLimit {
		limit = "after " + retention.String()
	}
	if !expiry.IsZero() {
		limit += ", the first at " + expiry.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("unresolved dead letters in topic %q expire %s", a.topic.Name, limit)
}

func (a *Archiver) refreshLog(ctx context.Context, state *admin.TopicState, isReferenced bool) (err error) {
	if state.MetadataErr != nil {
		return state.MetadataErr
	}
	if state.ID != a.topicID {
		a.Close()
	}
	if state.ID != a.topicID || isReferenced != a.isReferenced {
		a.topicID, a.isReferenced, a.cursors = state.ID, isReferenced, nil
	}
	if a.log == nil {
		connectionCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		if a.log, err = newLog(connectionCtx, a.topic, state); err != nil {
			cancel()
			return err
		}
		a.closeConnections = cancel
	}
	for len(a.cursors) < len(state.Leaders) {
		a.cursors = append(a.cursors, partitionCursor{previousStart: -1})
	}
	a.log.State = state
	if a.log.Ends, err = a.topic.ListEndOffsets(ctx, state); err != nil {
		return err
	}
	if err := a.log.Refresh(ctx); err != nil {
		return err
	}
	if a.log.archive.wasReset { // earlier copies may have been deleted with their topic, or truncated
		a.log.archive.wasReset, a.archiveWriter = false, nil
		for i := range a.cursors {
			a.cursors[i].rewind(0)
		}
	}
	if a.log.HasArchive() || a.log.Outcomes.topic.exists() {
		a.hasDeadLetters.Store(true)
	}
	return nil
}

// searchForDeadLetters continues the search of a topic that is not known to be a dead-letter topic. It finds the
// dead letters of other writers and replicas. Each pass reads about 1 MiB, regardless of the topic's traffic.
func (a *Archiver) searchForDeadLetters(ctx context.Context) {
	if !a.log.State.DeletesRecords() {
		return
	}
	var e cloudevent.Event
	for i, end := range a.log.Ends {
		cursor := &a.cursors[i]
		cursor.sampledOffset = max(cursor.sampledOffset, a.log.getStarts()[i].Offset)
		if cursor.sampledOffset >= end.Offset {
			continue
		}
		fetchBytes := max(smallFetchBytes, (1<<20)/len(a.log.Ends))
		page, err := a.log.Fetch(ctx, int32(i), cursor.sampledOffset, end.Offset, fetchBytes)
		if err != nil {
			return // a sink without dead letters needs no Read ACL
		}
		cursor.sampledOffset = page.NextOffset
		for j := range page.Records {
			if cloudevent.Kafka.Decode(&e, &page.Records[j].Message) == nil && a.ObserveEvent(&e) {
				return
			}
		}
	}
}

// isDeadLetter decodes record into e.
func (a *Archiver) isDeadLetter(e *cloudevent.Event, record *kafka.Record) bool {
	return cloudevent.Kafka.Decode(e, &record.Message) == nil && (a.isReferenced || hasFailureAttributes(e))
}

func (a *Archiver) openArchiveWriter(ctx context.Context) (err error) {
	if a.archiveWriter != nil && a.archiveWriter.Topic().Refresh(ctx).GetWriteError() == nil {
		return nil
	}
	// Twice the limit also admits a record that fitted the dead-letter topic only when compressed.
	limit := min(2*a.log.State.MaxMessageBytes, 1<<31-1)
	config := admin.TopicConfig{"max.message.bytes": strconv.Itoa(limit)}
	a.archiveWriter, err = a.log.archive.topic.openWriter(ctx, a.log.State, config)
	if err != nil {
		a.archiveWriter = nil
	}
	return err
}

func (a *Archiver) archiveDueDeadLetters(ctx context.Context) error {
	if a.log.State.UsesDefaults { // a retention on the topic may be a legal requirement
		return admin.NewDeniedError(a.topic.Name, "DescribeConfigs")
	}
	if err := cmp.Or(a.log.ArchiveErr, a.openArchiveWriter(ctx)); err != nil {
		return err
	}
	for partition, offset := range a.log.Outcomes.drainReopenedOffsets() {
		if int(partition) < len(a.cursors) {
			a.cursors[partition].rewind(offset)
		}
	}
	var firstErr error
	for i := range a.log.Ends {
		if err := a.archivePartition(ctx, int32(i)); errors.Is(err, kafka.ErrDenied) {
			return err
		} else if firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}
