package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// The special timestamps of a ListOffsets request.
const latestTimestamp, earliestTimestamp = -1, -2

// ListStartOffsets returns the oldest offset of each partition in state.
func (t *Topic) ListStartOffsets(ctx context.Context, state *TopicState) ([]kafka.LogPosition, error) {
	return t.listOffsets(ctx, state, earliestTimestamp)
}

// ListEndOffsets returns the end of the committed records of each partition in state.
func (t *Topic) ListEndOffsets(ctx context.Context, state *TopicState) ([]kafka.LogPosition, error) {
	return t.listOffsets(ctx, state, latestTimestamp)
}

// ListOffsetsForTime returns each partition's first offset with a timestamp at or after since, or -1 if it has none.
func (t *Topic) ListOffsetsForTime(
	ctx context.Context, state *TopicState, since time.Time,
) ([]kafka.LogPosition, error) {
	return t.listOffsets(ctx, state, max(0, since.UnixMilli()))
}

// listOffsets retries while a partition's leader is changing, which franz-go does not do for raw requests.
func (t *Topic) listOffsets(ctx context.Context, state *TopicState, timestamp int64) ([]kafka.LogPosition, error) {
	retryBackoff := kafka.NewBackoff()
	retryBackoff.MaxInterval = 4 * minRefreshInterval
	var positions []kafka.LogPosition
	var err error
	wait.PollUntil(ctx, retryBackoff, kafka.BrokerTimeout, func() bool {
		if err != nil {
			current := t.Refresh(ctx)
			if current.ID != state.ID || len(current.Leaders) == 0 {
				return true // the topic was deleted
			}
		}
		positions, err = t.sendListOffsets(ctx, state, timestamp)
		return !kerr.IsRetriable(err)
	})
	return positions, err
}

func (t *Topic) sendListOffsets(ctx context.Context, state *TopicState, timestamp int64) ([]kafka.LogPosition, error) {
	if len(state.Leaders) == 0 {
		return nil, state.MetadataErr
	}
	request, topic := kmsg.NewPtrListOffsetsRequest(), kmsg.ListOffsetsRequestTopic{Topic: t.Name}
	for i := range state.Leaders {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = int32(i), timestamp
		topic.Partitions = append(topic.Partitions, partition)
	}
	request.IsolationLevel, request.Topics = 1, []kmsg.ListOffsetsRequestTopic{topic} // read committed
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return nil, fmt.Errorf("listing the offsets of topic %q: %w", t.Name, err)
	}
	positions, listedCount := make([]kafka.LogPosition, len(state.Leaders)), 0
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("listing the offsets of topic %q, partition %d: %w", t.Name, p.Partition, err)
			} else if p.Partition >= 0 && int(p.Partition) < len(positions) {
				positions[p.Partition] = kafka.LogPosition{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
				listedCount++
			}
		}
	}
	if listedCount != len(positions) {
		return nil, fmt.Errorf("topic %q: Kafka listed offsets for %d of %d partitions", t.Name, listedCount, len(positions))
	}
	return positions, nil
}

// Divergence compares a position with the log of a partition's leader.
type Divergence struct {
	// LostRecordCount is how many records before the position the leader does not have, at least.
	LostRecordCount int64
	// ValidOffset is the offset below which the leader's log is known to equal the observed log.
	// It equals the position's offset if the log was not truncated.
	ValidOffset int64
}

// FindDivergence validates position against the leader in state (KIP-320). It fails
// if that leader has been replaced, so the result is valid for the leader's epoch.
func (t *Topic) FindDivergence(
	ctx context.Context, state *TopicState, partition int32, position kafka.LogPosition,
) (Divergence, error) {
	unchanged := Divergence{ValidOffset: position.Offset}
	leader, err := state.GetLeader(partition)
	if err != nil || position.LeaderEpoch == leader.Epoch || min(position.LeaderEpoch, leader.Epoch) < 0 ||
		position.Offset == 0 {
		return unchanged, err
	}
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: t.Name,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: leader.Epoch, LeaderEpoch: position.LeaderEpoch},
		},
	}}
	response, err := request.RequestWith(ctx, t.getLeaderRequestor(leader))
	if err == nil && (len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1) {
		err = errors.New("the response omits the partition")
	} else if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		return unchanged, fmt.Errorf("validating the leader epoch of topic %q, partition %d: %w", t.Name, partition, err)
	}
	switch epochEnd := response.Topics[0].Partitions[0]; {
	case position.LeaderEpoch > leader.Epoch: // the cluster was restored to an earlier state
		return Divergence{}, nil
	case epochEnd.EndOffset < 0: // the broker keeps no epoch history
		return unchanged, nil
	case epochEnd.LeaderEpoch < position.LeaderEpoch:
		// The leader has no record of that epoch. The logs may diverge below EndOffset, where the earlier epoch ends.
		return Divergence{LostRecordCount: max(0, position.Offset-epochEnd.EndOffset)}, nil
	default:
		return Divergence{max(0, position.Offset-epochEnd.EndOffset), min(position.Offset, epochEnd.EndOffset)}, nil
	}
}

// DeleteRecordsBefore deletes each given partition's records below its offset. The request has no leader
// epoch, so it goes only to the leaders in state, against which the caller has validated the offsets.
func (t *Topic) DeleteRecordsBefore(ctx context.Context, state *TopicState, offsets map[int32]int64) error {
	byBroker := map[Leader][]kmsg.DeleteRecordsRequestTopicPartition{}
	for partition, offset := range offsets {
		leader, err := state.GetLeader(partition)
		if err != nil {
			return err
		} else if offset > 0 { // -1 would delete everything
			leader.Epoch = 0
			deletion := kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: offset}
			byBroker[leader] = append(byBroker[leader], deletion)
		}
	}
	for leader, partitions := range byBroker {
		// A timeout of 0 does not wait for the followers, which would block the shared connection for up to 500 ms.
		request := &kmsg.DeleteRecordsRequest{
			Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: t.Name, Partitions: partitions}},
		}
		response, err := request.RequestWith(ctx, t.getLeaderRequestor(leader))
		if err != nil {
			return fmt.Errorf("topic %q: %w", t.Name, err)
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil && !errors.Is(err, kerr.RequestTimedOut) {
					return fmt.Errorf("topic %q, partition %d: %w", t.Name, p.Partition, err)
				}
			}
		}
	}
	return nil
}

// getLeaderRequestor sends requests to one broker, and does not retry them on another.
func (t *Topic) getLeaderRequestor(leader Leader) kmsg.Requestor {
	client, err := t.client.getClient()
	if err != nil {
		return t.client // its Request returns err
	}
	return client.Broker(int(leader.ID))
}
