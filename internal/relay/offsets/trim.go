package offsets

import (
	"context"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
)

// UpdateEndOffsets returns the metadata against which it has validated the topic's positions.
func (t *Topic) UpdateEndOffsets(ctx context.Context) (*admin.TopicState, error) {
	readOffsets := make([]int64, len(t.Partitions))
	for i, p := range t.Partitions {
		readOffsets[i] = p.Tracker.NextOffset()
	}
	ends, listErr := t.ListEndOffsets(ctx, t.LoadedState)
	// After the listing, so that little time passes before the trim, which identifies the topic by name.
	state := t.Refresh(ctx)
	if err := t.VerifyIdentity(state); err != nil {
		return nil, err
	} else if listErr != nil {
		return nil, listErr
	}
	for i, p := range t.Partitions {
		if err := t.detectTruncation(ctx, state, int32(i)); err != nil {
			return nil, err
		} else if ends[i].Offset < readOffsets[i] { // on a broker without leader epochs
			return nil, t.newTruncatedError(int32(i))
		}
		if ends[i].Offset != p.observedEnd.Offset {
			p.endChangedAt = time.Now()
		}
		p.observedEnd = ends[i]
	}
	return state, nil
}

// TrimAcknowledgedRecords deletes the records below the confirmed commits.
func (t *Topic) TrimAcknowledgedRecords(ctx context.Context, state *admin.TopicState, session *consumer.Session) error {
	offsets := map[int32]int64{}
	for i, p := range t.Partitions {
		if commit := p.committed.Load(); commit.Offset > p.startOffset {
			if t.ValidatePosition(ctx, state, int32(i), commit.LogPosition) == nil { // otherwise the next pass reports it
				offsets[int32(i)] = commit.Offset
			}
		}
	}
	if !session.HasValidLease() {
		return nil
	}
	if err := t.DeleteRecordsBefore(ctx, state, offsets); err != nil {
		return err
	}
	for i, offset := range offsets {
		t.Partitions[i].startOffset = offset
	}
	return nil
}

// ClaimSegmentMarkers returns the partitions that need a segment marker, each once after its last record. They are
// complete and idle, but a broker deletes only closed log segments, and closes an old segment only on an append.
func (t *Topic) ClaimSegmentMarkers(state *admin.TopicState) (partitions []int32) {
	for i, p := range t.Partitions {
		end, idleTime := p.observedEnd.Offset, time.Since(p.endChangedAt)
		if end > p.endAfterLastMarker && p.Tracker.CountBacklog(end) == 0 && idleTime.Milliseconds() > state.SegmentMillis {
			p.endAfterLastMarker = end + 1
			partitions = append(partitions, int32(i))
		}
	}
	return partitions
}
