package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// ErrFenced means that the coordinator has removed the member, and rejects its commits.
var ErrFenced = errors.New("no longer the owner")

// ErrRebalancing means that a commit failed because the group's generation is changing. It can be repeated.
var ErrRebalancing = errors.New("the consumer group is rebalancing")

// leaseMargin is how long before the coordinator could replace the owner its lease expires.
const leaseMargin = time.Second

// Session is one period of ownership. It can span several group generations.
type Session struct {
	group          *Group
	client         *kgo.Client
	memberID       string
	sessionTimeout time.Duration

	// Times are durations since startedAt, and so use the monotonic clock.
	startedAt   time.Time
	leaseExpiry atomic.Int64
	stableAt    time.Duration // of the last heartbeat that found no rebalance in progress
}

func newSession(group *Group, client *kgo.Client, memberID string, sessionTimeout time.Duration) *Session {
	return &Session{
		group: group, client: client, memberID: memberID, sessionTimeout: sessionTimeout, startedAt: time.Now(),
	}
}

// HasValidLease reports whether no other member can be the owner now.
// A process that was suspended or partitioned from the coordinator may have been replaced.
func (s *Session) HasValidLease() bool {
	return time.Since(s.startedAt) < time.Duration(s.leaseExpiry.Load())
}

// WaitForValidLease returns true once the lease is valid, and false if ctx is cancelled first.
func (s *Session) WaitForValidLease(ctx context.Context) bool {
	for ctx.Err() == nil {
		if s.HasValidLease() {
			return true
		}
		wait.SleepContext(ctx, 20*time.Millisecond)
	}
	return false
}

// runLeaseLoop sends its own heartbeats, because franz-go does not report the results of its heartbeats.
func (s *Session) runLeaseLoop(ctx context.Context) {
	retryBackoff := kafka.NewBackoff()
	for delay := time.Duration(0); wait.SleepContext(ctx, delay); {
		if s.renewLease(ctx) {
			delay = heartbeatInterval
			retryBackoff.Reset()
		} else {
			delay = retryBackoff.NextBackOff()
		}
	}
}

func (s *Session) renewLease(ctx context.Context) (renewed bool) {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID = s.group.Name, s.memberID
	_, request.Generation = s.client.GroupMetadata()
	sentAt := time.Since(s.startedAt)
	response, err := request.RequestWith(ctx, s.client)
	if err != nil || response.ErrorCode != 0 && response.ErrorCode != kerr.RebalanceInProgress.Code {
		return false
	}
	if response.ErrorCode == 0 {
		s.stableAt = sentAt
	}
	// During a rebalance a heartbeat extends the membership, but only until the rebalance times out.
	s.leaseExpiry.Store(int64(min(sentAt+s.sessionTimeout, s.stableAt+rebalanceTimeout) - leaseMargin))
	return true
}

// Commit stores commits. topicIDs has the ID of each of their topics.
func (s *Session) Commit(
	ctx context.Context, topicIDs map[string]kafka.TopicID, commits map[kafka.TopicPartition]Commit,
) error {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID = s.group.Name, s.memberID
	_, request.Generation = s.client.GroupMetadata()
	byTopic := map[string][]kmsg.OffsetCommitRequestTopicPartition{}
	for topicPartition, commit := range commits {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset = topicPartition.Partition, commit.Offset
		partition.LeaderEpoch, partition.Metadata = commit.LeaderEpoch, &commit.Metadata
		byTopic[topicPartition.Topic] = append(byTopic[topicPartition.Topic], partition)
	}
	for name, partitions := range byTopic {
		topic := kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: topicIDs[name], Partitions: partitions}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			switch err := kerr.ErrorForCode(partition.ErrorCode); {
			case errors.Is(err, kerr.UnknownMemberID):
				return fmt.Errorf("%w: %w", ErrFenced, err)
			case errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
				return ErrRebalancing
			case err != nil:
				return err
			}
		}
	}
	return nil
}
