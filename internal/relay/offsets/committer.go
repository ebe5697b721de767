package offsets

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
)

const (
	commitInterval = 500 * time.Millisecond
	// A requested commit is sent immediately, within this rate and burst.
	commitsPerSecond, commitBurst = 10, 10
	// finalCommitTimeout exceeds the time in which Kafka replaces a killed coordinator.
	finalCommitTimeout = 15 * time.Second
)

// RunCommitLoop commits twice a second, when commitRequested is signalled, and once more when drained is closed.
func (m *Manager) RunCommitLoop(
	ctx context.Context, session *consumer.Session, commitRequested, drained <-chan struct{},
	log *slog.Logger, onError func(error),
) error {
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	var deadline time.Time
	for limiter := rate.NewLimiter(commitsPerSecond, commitBurst); ; time.Sleep(limiter.Reserve().Delay()) {
		select {
		case <-commitRequested:
		case <-ticker.C:
		case <-drained:
			deadline, drained = time.Now().Add(finalCommitTimeout), nil
		}
		err := m.commitChanges(ctx, session)
		switch isFinal := drained == nil; {
		case errors.Is(err, consumer.ErrFenced) || isFinal && err == nil:
			return err
		case isFinal && time.Now().After(deadline):
			log.Warn("cannot commit; events completed since the last commit will be sent again",
				"reason", "FinalCommitFailed", "error", err)
			return nil
		case err != nil && !errors.Is(err, consumer.ErrRebalancing):
			onError(fmt.Errorf("cannot commit: %w", err))
		}
	}
}

func (m *Manager) commitChanges(ctx context.Context, session *consumer.Session) error {
	topicIDs, commits := map[string]kafka.TopicID{}, map[kafka.TopicPartition]consumer.Commit{}
	changed := map[kafka.TopicPartition]*Partition{}
	for _, t := range m.Topics() {
		if state := t.State(); len(state.Leaders) == 0 || state.ID != t.LoadedState.ID {
			continue // deleted
		}
		topicIDs[t.Name] = t.LoadedState.ID
		for i, p := range t.Partitions {
			var commit consumer.Commit
			commit.Offset, commit.Metadata = p.Tracker.EncodeCommit()
			if commit.LeaderEpoch = p.leaderEpoch.Load(); commit != *p.committed.Load() {
				topicPartition := kafka.TopicPartition{Topic: t.Name, Partition: int32(i)}
				commits[topicPartition], changed[topicPartition] = commit, p
			}
		}
	}
	if len(commits) == 0 {
		return nil
	}
	if err := session.Commit(ctx, topicIDs, commits); err != nil {
		return err
	}
	for topicPartition, p := range changed {
		p.committed.Store(new(commits[topicPartition]))
	}
	return nil
}
