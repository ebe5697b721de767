package dlq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

const (
	copyFetchBytes  = 1 << 20
	smallFetchBytes = 64 << 10
)

// checkpoint is the stored size of a partition's records from its first checkpoint to offset.
type checkpoint struct{ offset, totalBytes int64 }

func (c *partitionCursor) rewind(offset int64) {
	if offset < c.copied.Offset {
		c.copied.Offset, c.nextTimestamp, c.checkpoints = offset, time.Time{}, nil
	}
}

// archivePartition copies the open dead letters that have reached half of the retention time or size.
func (a *Archiver) archivePartition(ctx context.Context, partition int32) error {
	cursor, end := &a.cursors[partition], a.log.Ends[partition].Offset
	if err := a.validateCursor(ctx, partition); err != nil {
		return err
	}
	sizeDueOffset, err := a.findSizeDueOffset(ctx, partition)
	if err != nil {
		return err
	}
	retention, hasTimeLimit := a.log.State.GetRetention()
	isDue := func(offset int64, timestamp time.Time) bool {
		return offset < sizeDueOffset || hasTimeLimit && time.Since(timestamp) >= retention/2
	}
	var oversizedErr error
	for fromOffset := cursor.copied.Offset; fromOffset < end && isDue(fromOffset, cursor.nextTimestamp); {
		page, err := a.log.Fetch(ctx, partition, fromOffset, end, copyFetchBytes)
		if err != nil {
			return err
		}
		// Kafka deletes records in offset order, so no record after the first one that is not due can expire.
		dueCount := slices.IndexFunc(page.Records, func(r kafka.Record) bool { return !isDue(r.Offset, r.Timestamp) })
		cursor.nextTimestamp = time.Time{}
		if dueCount >= 0 {
			next := &page.Records[dueCount]
			page.NextOffset, cursor.nextTimestamp, page.Records = next.Offset, next.Timestamp, page.Records[:dueCount]
		}
		if err := a.copyRecords(partition, page.Records); errors.Is(err, errOversized) {
			oversizedErr = err // the cursor stays, so that the record is copied once the limit is raised
		} else if err != nil {
			return err
		}
		fromOffset = page.NextOffset
		if oversizedErr == nil {
			cursor.copied.Offset = fromOffset
		}
	}
	if oversizedErr != nil {
		cursor.nextTimestamp = time.Time{}
	}
	return oversizedErr
}

// validateCursor moves the cursor back after a log truncation, and forward to the partition's start.
func (a *Archiver) validateCursor(ctx context.Context, partition int32) error {
	cursor := &a.cursors[partition]
	leaderEpoch, start := a.log.State.Leaders[partition].Epoch, a.log.getStarts()[partition].Offset
	divergence, err := a.topic.FindDivergence(ctx, a.log.State, partition, cursor.copied)
	if err != nil {
		return err
	}
	cursor.rewind(divergence.ValidOffset)
	if cursor.copied.LeaderEpoch != leaderEpoch || cursor.copied.Offset < start {
		cursor.nextTimestamp, cursor.checkpoints = time.Time{}, nil
	}
	cursor.copied = kafka.LogPosition{Offset: max(cursor.copied.Offset, start), LeaderEpoch: leaderEpoch}
	return nil
}

// findSizeDueOffset returns the offset after which less than half of retention.bytes is stored, or 0.
// It measures by fetching, because DescribeLogDirs needs an ACL on the cluster.
func (a *Archiver) findSizeDueOffset(ctx context.Context, partition int32) (int64, error) {
	cursor, limit, end := &a.cursors[partition], a.log.State.RetentionBytes, a.log.Ends[partition].Offset
	if limit < 0 {
		return 0, nil
	}
	if len(cursor.checkpoints) == 0 {
		cursor.checkpoints = []checkpoint{{offset: cursor.copied.Offset}}
	}
	last := cursor.checkpoints[len(cursor.checkpoints)-1]
	for last.offset < end {
		page, err := a.log.Fetch(ctx, partition, last.offset, end, int(min(copyFetchBytes, limit/16+1)))
		if err != nil {
			return 0, err
		}
		// About 64 checkpoints span the limit, however small the fetches are.
		checkpointCount := len(cursor.checkpoints)
		if checkpointCount > 1 && last.totalBytes-cursor.checkpoints[checkpointCount-2].totalBytes < limit/64 {
			cursor.checkpoints = cursor.checkpoints[:checkpointCount-1]
		}
		last = checkpoint{page.NextOffset, last.totalBytes + page.StoredBytes}
		cursor.checkpoints = append(cursor.checkpoints, last)
	}
	for len(cursor.checkpoints) > 1 && last.totalBytes-cursor.checkpoints[0].totalBytes >= limit/2 {
		cursor.checkpoints = cursor.checkpoints[1:]
	}
	return cursor.checkpoints[0].offset, nil
}

var errOversized = errors.New("raise max.message.bytes of the archive")

// copyRecords writes the open dead letters among records to the archive.
func (a *Archiver) copyRecords(partition int32, records []kafka.Record) (oversizedErr error) {
	var batch producer.Batch
	var e cloudevent.Event
	for i := range records {
		record := &records[i]
		id := RecordID{Position{partition, record.Offset}, record.LeaderEpoch}
		if !a.log.Outcomes.GetState(id).isOpen() || a.log.IsArchived(id) || !a.isDeadLetter(&e, record) {
			continue
		}
		err := batch.Add(a.archiveWriter, encodeArchiveRecord(FormatKey(a.topicID, id.Position), record), firstPartition)
		if _, isTooLarge := errors.AsType[*producer.TooLargeError](err); isTooLarge {
			oversizedErr = fmt.Errorf("dead letter %s: %w: %w", id.Position, err, errOversized)
		} else if err != nil {
			batch.Discard()
			return err
		}
	}
	if _, err := batch.Write(); err != nil {
		return err
	}
	return oversizedErr
}
