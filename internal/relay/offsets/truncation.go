package offsets

import (
	"context"
	"fmt"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// After an unclean leader election, a partition's log can be shorter than what a Relay has read, and
// new records then reuse those offsets. So no offset is used under a new leader epoch before it is validated:
//
//	a commit           in recoverFromTruncation, which rewinds it
//	a fetch offset     in source.Reader.Read; the broker rejects a fetch with an old epoch
//	an idle partition  in detectTruncation
//	a trim offset      in TrimAcknowledgedRecords

// recoverFromTruncation rewinds each position to where the leader's log diverges from the one that was read.
func (t *Topic) recoverFromTruncation(ctx context.Context, observedEnds []kafka.LogPosition) error {
	for i, p := range t.Partitions {
		if i < len(observedEnds) {
			divergence, err := t.FindDivergence(ctx, t.LoadedState, int32(i), observedEnds[i])
			if err != nil {
				return err
			}
			p.lostRecordCount = divergence.LostRecordCount
		}
		if p.resetReason != nil {
			continue
		}
		if p.leaderEpoch.Load() == kafka.NoEpoch {
			p.leaderEpoch.Store(t.findLeaderEpoch(ctx, int32(i)))
		}
		position := p.GetReadPosition()
		divergence, err := t.FindDivergence(ctx, t.LoadedState, int32(i), position)
		if err != nil {
			return err
		}
		if divergence.ValidOffset < position.Offset {
			p.Tracker.Truncate(max(divergence.ValidOffset, p.startOffset))
			if divergence.ValidOffset <= p.startOffset { // otherwise the log below it has the position's epoch
				p.leaderEpoch.Store(t.LoadedState.Leaders[i].Epoch)
			}
			p.lostRecordCount = max(p.lostRecordCount, divergence.LostRecordCount)
		}
	}
	return nil
}

// findLeaderEpoch returns the epoch for a commit without one: that of the last record that was read, if it exists.
// The current epoch may have no records. The next leader would then lack it, which looks like a truncation.
func (t *Topic) findLeaderEpoch(ctx context.Context, partition int32) int32 {
	if p := t.Partitions[partition]; p.Tracker.NextOffset() > p.startOffset {
		if record := t.FetchRecord(ctx, partition, p.Tracker.NextOffset()-1); record != nil {
			return record.LeaderEpoch
		}
	}
	return t.LoadedState.Leaders[partition].Epoch
}

// getObservedEnds returns nil if m is nil, or was loaded from another topic than id.
func (m *Manager) getObservedEnds(topicIndex int, id kafka.TopicID) (ends []kafka.LogPosition) {
	if m == nil || m.Topics()[topicIndex].LoadedState.ID != id {
		return nil
	}
	for _, p := range m.Topics()[topicIndex].Partitions {
		ends = append(ends, p.observedEnd)
	}
	return ends
}

// ValidatePosition returns ErrTopicChanged if the log of the leader in state diverges below position.
func (t *Topic) ValidatePosition(
	ctx context.Context, state *admin.TopicState, partition int32, position kafka.LogPosition,
) error {
	divergence, err := t.FindDivergence(ctx, state, partition, position)
	if err == nil && divergence.ValidOffset < position.Offset {
		return t.newTruncatedError(partition)
	}
	return err
}

func (t *Topic) newTruncatedError(partition int32) error {
	return t.NewChangedError(fmt.Sprintf("has a truncated log in partition %d", partition))
}

// validatedPositions caches a successful validation, so that an idle partition needs no further requests.
type validatedPositions struct {
	read, end   kafka.LogPosition
	leaderEpoch int32
}

// detectTruncation returns ErrTopicChanged if the leader in state lacks records that were read or listed earlier.
func (t *Topic) detectTruncation(ctx context.Context, state *admin.TopicState, partition int32) error {
	p := t.Partitions[partition]
	current := validatedPositions{p.GetReadPosition(), p.observedEnd, state.Leaders[partition].Epoch}
	if current == p.validated {
		return nil
	}
	if err := t.ValidatePosition(ctx, state, partition, current.read); err != nil {
		return err
	}
	divergence, err := t.FindDivergence(ctx, state, partition, current.end)
	if err != nil {
		return err
	} else if divergence.LostRecordCount > 0 {
		return t.newTruncatedError(partition)
	}
	p.validated = current
	return nil
}
