package dlq

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
)

const (
	// scanFetchBytes is the total size of one fetch from each partition.
	scanFetchBytes = 8 << 20
	// maxChunkRecords bounds the decoded records of a fetch, which may have very many small ones.
	maxChunkRecords = 128
)

// ErrStop from a visitor ends a scan without an error.
var ErrStop = errors.New("stop")

// Totals count the records that a scan has read.
type Totals struct {
	DeadLetterCount int64 `json:"letters"`
	// ResolvedCount is the number of dead letters that are not Unresolved.
	ResolvedCount int64 `json:"resolved"`
	MatchedCount  int64 `json:"matched"`
	// InvalidRecordCount is the number of records that are not valid CloudEvents.
	InvalidRecordCount int64 `json:"notEvents"`
	// FirstInvalidRecord has the position and the decoding error of the first of those.
	FirstInvalidRecord string `json:"firstNotEvent,omitempty"`
	TombstoneCount     int64  `json:"tombstones"`
	// GapCount is the number of offsets without a readable record, as after compaction or a transaction.
	GapCount int64 `json:"gaps"`
	// ArchiveError is set if the archive is unreadable. The scan then omits the dead letters that only it has.
	ArchiveError string `json:"archiveError,omitempty"`
}

func (t *Totals) addSkipped(skipped *Totals) {
	t.InvalidRecordCount += skipped.InvalidRecordCount
	t.TombstoneCount += skipped.TombstoneCount
	t.GapCount += skipped.GapCount
	t.FirstInvalidRecord = cmp.Or(t.FirstInvalidRecord, skipped.FirstInvalidRecord)
}

// Scan calls visit with each dead letter that matches filter, in timestamp order.
func (s *Snapshot) Scan(ctx context.Context, filter Filter, visit func(*DeadLetter) error) (Totals, error) {
	matches, err := filter.Compile()
	if err != nil {
		return Totals{}, err
	}
	merge := &partitionMerge{onProgress: s.OnProgress}
	totals := &merge.totals
	if s.Log.ArchiveErr != nil {
		totals.ArchiveError = s.Log.ArchiveErr.Error()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var cursors []*scanCursor
	cursors, merge.totalCount, err = s.startCursors(ctx, filter)
	if err == nil {
		err = merge.addCursors(ctx, cursors)
	}
	for err == nil && len(merge.cursors) > 0 {
		l := merge.cursors[0].current()
		l.State = s.Log.Outcomes.GetState(l.RecordID())
		totals.DeadLetterCount++
		if l.State != Unresolved {
			totals.ResolvedCount++
		}
		if matches(l) {
			totals.MatchedCount++
			err = visit(l)
		}
		if err == nil {
			err = merge.advanceOldest(ctx)
		}
	}
	if errors.Is(err, ErrStop) {
		return *totals, nil
	}
	return *totals, err
}

// partitionMerge merges the partitions of a scan by timestamp.
type partitionMerge struct {
	cursors                  cursorHeap
	totals                   Totals
	scannedCount, totalCount int64 // of offsets
	onProgress               func(scannedCount, totalCount int64)
}

func (m *partitionMerge) addCursors(ctx context.Context, cursors []*scanCursor) error {
	for _, c := range cursors {
		hasNext, err := m.advanceCursor(ctx, c)
		if err != nil {
			return err
		}
		if hasNext {
			heap.Push(&m.cursors, c)
		}
	}
	return nil
}

func (m *partitionMerge) advanceOldest(ctx context.Context) error {
	hasNext, err := m.advanceCursor(ctx, m.cursors[0])
	if hasNext {
		heap.Fix(&m.cursors, 0)
	} else {
		heap.Pop(&m.cursors)
	}
	return err
}

func (m *partitionMerge) advanceCursor(ctx context.Context, c *scanCursor) (hasNext bool, err error) {
	hasNext, offsetCount, err := c.advance(ctx, &m.totals)
	m.scannedCount += offsetCount
	if offsetCount > 0 && m.onProgress != nil {
		m.onProgress(m.scannedCount, m.totalCount)
	}
	return hasNext, err
}

// startCursors starts to read each partition that can have a match for filter.
func (s *Snapshot) startCursors(ctx context.Context, filter Filter) (
	cursors []*scanCursor, offsetCount int64, err error,
) {
	starts, err := s.Log.ListStartOffsets(ctx, filter.Since)
	if err != nil {
		return nil, 0, err
	}
	for partition, fromOffset := range starts {
		end := s.Log.Ends[partition].Offset
		position := filter.Position
		if position != nil && int(position.Partition) == partition && position.Offset >= fromOffset {
			fromOffset, end = position.Offset, min(end, position.Offset+1)
		} else if position != nil {
			continue
		}
		if fromOffset < end {
			c := newScanCursor(int32(partition))
			go c.readPartition(ctx, s.Log, fromOffset, end)
			cursors, offsetCount = append(cursors, c), offsetCount+end-fromOffset
		}
	}
	return cursors, offsetCount, nil
}
