package dlq

import (
	"context"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// logExpiredDeadLetters logs the unresolved records that Kafka has deleted
// since the previous pass without a copy in the archive.
func (a *Archiver) logExpiredDeadLetters() {
	for i, start := range a.log.getStarts() {
		cursor, expiredCount := &a.cursors[i], 0
		fromOffset := max(cursor.previousStart, cursor.copied.Offset)
		for offset := fromOffset; cursor.previousStart >= 0 && offset < start.Offset; offset++ {
			if position := (Position{int32(i), offset}); !a.log.Outcomes.isResolvedAt(position) && !a.log.Contains(position) {
				expiredCount++
			}
		}
		if expiredCount > 0 {
			a.logger.Warn("Kafka has deleted unresolved dead letters", "reason", "DeadLettersExpired",
				"topic", a.topic.Name, "partition", i, "count", expiredCount, "beforeOffset", start.Offset,
				"mayIncludeOtherEvents", !a.isReferenced)
		}
		cursor.previousStart = start.Offset
	}
}

// isResolvedAt is GetState for a record whose leader epoch is unknown.
func (s *OutcomeStore) isResolvedAt(position Position) bool {
	s.mu.Lock()
	epochPlusOne := max(s.fromOperator.Get(position), s.fromRelay.Get(position)) >> stateBits
	s.mu.Unlock()
	return s.GetState(RecordID{position, int32(epochPlusOne) - 1}) != Unresolved
}

// findExpiry returns when the oldest unresolved dead letter that is not archived reaches retention.ms, or zero.
func (a *Archiver) findExpiry(ctx context.Context) (expiry time.Time) {
	retention, hasTimeLimit := a.log.State.GetRetention()
	for i := 0; hasTimeLimit && i < len(a.log.Ends); i++ {
		oldest := a.findOldestUnresolved(ctx, int32(i))
		if !oldest.IsZero() && (expiry.IsZero() || oldest.Add(retention).Before(expiry)) {
			expiry = oldest.Add(retention)
		}
	}
	return expiry
}

// findOldestUnresolved reads a bounded number of pages, because a topic can have few dead letters among its events.
func (a *Archiver) findOldestUnresolved(ctx context.Context, partition int32) time.Time {
	const maxPageCount = 16
	var e cloudevent.Event
	fromOffset, end := a.log.getStarts()[partition].Offset, a.log.Ends[partition].Offset
	isArchivedOrResolved := func(offset int64) bool {
		_, isArchived := a.log.archive.lookUp(Position{partition, offset})
		return isArchived || a.log.Outcomes.isResolvedAt(Position{partition, offset})
	}
	for range maxPageCount {
		for fromOffset < end && isArchivedOrResolved(fromOffset) {
			fromOffset++
		}
		if fromOffset >= end {
			break
		}
		page, err := a.log.Fetch(ctx, partition, fromOffset, end, smallFetchBytes)
		if err != nil {
			break
		}
		for i := range page.Records {
			if record := &page.Records[i]; !isArchivedOrResolved(record.Offset) && a.isDeadLetter(&e, record) {
				return record.Timestamp
			}
		}
		fromOffset = page.NextOffset
	}
	return time.Time{}
}
