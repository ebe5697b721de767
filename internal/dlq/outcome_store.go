package dlq

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// maxOrphanedKeys bounds the memory for outcomes of a deleted dead-letter topic. A restart finds the next ones.
	maxOrphanedKeys = 100_000
	// minOrphanAge protects the outcomes of a new topic from a reader whose metadata is stale.
	minOrphanAge = time.Hour
)

// packedOutcome is a state's index plus 1 in the low 3 bits, and a leader epoch plus 1 in the rest. Zero is absent.
type packedOutcome uint32

const stateBits = 3

func packOutcome(o Outcome) packedOutcome {
	if o.Version == 0 {
		return 0
	}
	packed := packedOutcome(slices.Index(States, o.State) + 1)
	if o.LeaderEpoch != nil {
		packed |= packedOutcome(*o.LeaderEpoch+1) << stateBits
	}
	return packed
}

// getState returns "" if there is no outcome for the record with leaderEpoch.
func (p packedOutcome) getState(leaderEpoch int32) State {
	if epoch := p >> stateBits; p == 0 || epoch != 0 && epoch != packedOutcome(leaderEpoch+1) {
		return ""
	}
	return States[p&(1<<stateBits-1)-1]
}

// OutcomeStore is the outcomes topic, indexed by position.
type OutcomeStore struct {
	topic       compactedTopic
	deadLetters *admin.TopicState
	topicID     string // of the dead letters

	mu                      sync.Mutex
	fromOperator, fromRelay PositionMap[packedOutcome]
	waiters                 map[RecordID]chan Outcome
	// The remaining fields are for the Archiver.
	lastDiscardAt  map[Position]time.Time // by page key
	reopenedOffset map[int32]int64        // the lowest of each partition that became Unresolved again
	orphanedKeys   map[string]struct{}    // those of earlier topics with the same name
}

func newOutcomeStore(ctx context.Context, deadLetters *admin.Topic, state *admin.TopicState) *OutcomeStore {
	s := &OutcomeStore{
		topic: newCompactedTopic(ctx, deadLetters, OutcomesSuffix), deadLetters: state, topicID: state.ID.String(),
		waiters: map[RecordID]chan Outcome{}, reopenedOffset: map[int32]int64{},
	}
	s.resetIndex()
	return s
}

func (s *OutcomeStore) resetIndex() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for position := range s.fromOperator.All() {
		s.markReopened(position)
	}
	s.fromOperator, s.fromRelay = PositionMap[packedOutcome]{}, PositionMap[packedOutcome]{}
	s.lastDiscardAt, s.orphanedKeys = map[Position]time.Time{}, map[string]struct{}{}
}

func (s *OutcomeStore) markReopened(position Position) {
	if offset, ok := s.reopenedOffset[position.Partition]; !ok || position.Offset < offset {
		s.reopenedOffset[position.Partition] = position.Offset
	}
}

// GetState returns a dead letter's state. A Relay's outcome takes precedence over an operator's.
func (s *OutcomeStore) GetState(id RecordID) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.fromRelay.Get(id.Position).getState(id.LeaderEpoch),
		s.fromOperator.Get(id.Position).getState(id.LeaderEpoch), Unresolved)
}

func (s *OutcomeStore) readToEnd(ctx context.Context) error {
	return s.topic.readToEnd(ctx, s.resetIndex, s.applyRecord)
}

func (s *OutcomeStore) applyRecord(record *kafka.Record) error {
	key, ok := parseKey(record.Key)
	if !ok {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if key.topicID != s.topicID {
		delete(s.orphanedKeys, string(record.Key))
		if record.Body != nil && time.Since(record.Timestamp) > minOrphanAge && len(s.orphanedKeys) < maxOrphanedKeys {
			s.orphanedKeys[string(record.Key)] = struct{}{}
		}
		return nil
	}
	o, err := parseOutcome(record.Body)
	if err != nil {
		return err
	}
	if key.isFromRelay {
		s.applyRelayOutcome(key.Position, o)
		return nil
	}
	s.fromOperator.Set(key.Position, packOutcome(o))
	if o.State == Discarded {
		s.lastDiscardAt[getPageKey(key.Position)] = o.Timestamp
	} else if o.State == Unresolved && o.Version != 0 {
		s.markReopened(key.Position)
	} else if s.fromOperator[getPageKey(key.Position)] == nil {
		delete(s.lastDiscardAt, getPageKey(key.Position))
	}
	return nil
}

func (s *OutcomeStore) applyRelayOutcome(position Position, o Outcome) {
	// Retrying can be written after the final outcome of the same record.
	packed, previous := packOutcome(o), s.fromRelay.Get(position)
	if o.State != Retrying || previous == 0 || previous>>stateBits != packed>>stateBits {
		s.fromRelay.Set(position, packed)
	}
	for id, waiter := range s.waiters {
		if id.Position == position && o.Version != 0 && o.appliesTo(id) {
			waiter <- o
			delete(s.waiters, id)
		}
	}
}

// TailTopic applies new outcomes until ctx is cancelled. After an error, the callers of WaitForRelay time out.
func (s *OutcomeStore) TailTopic(ctx context.Context) {
	fetcher, retryBackoff := consumer.NewFetcher(ctx, s.topic.Topic), kafka.NewBackoff()
	for t := &s.topic; ctx.Err() == nil; {
		result, err := fetcher.Fetch(ctx, consumer.FetchRequest{
			TopicID: t.id, Offset: t.next.Offset, LeaderEpoch: t.validatedEpoch,
			MaxBytes: compactedFetchBytes, MaxWait: time.Second,
		})
		if err == nil && t.visitRecords(result.Records, t.trackEpoch(s.applyRecord)) == nil {
			t.next.Offset = result.NextOffset
			retryBackoff.Reset()
		} else if wait.SleepContext(ctx, retryBackoff.NextBackOff()) {
			// This validates the position against a new leader. It keeps the index, because a replay is using it.
			_ = t.readToEnd(ctx, func() {}, s.applyRecord)
		}
	}
}

// WaitForRelay returns a channel that receives the Relay's next outcome for id, and a function that ends the wait.
func (s *OutcomeStore) WaitForRelay(id RecordID) (<-chan Outcome, func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters[id] = make(chan Outcome, 1)
	return s.waiters[id], func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiters, id)
	}
}

// OpenWriter creates the outcomes topic if it is missing.
func (s *OutcomeStore) OpenWriter(ctx context.Context) (*producer.Writer, error) {
	return s.topic.openWriter(ctx, s.deadLetters, admin.TopicConfig{})
}

// RunWithLock is consumer.Group.RunWithLock on the lock that serialises changes of outcomes.
func (s *OutcomeStore) RunWithLock(
	ctx context.Context, onWait func(), work func(context.Context, *consumer.Session) bool,
) error {
	return s.getLockGroup().RunWithLock(ctx, s.topic.Name, onWait, work)
}

func (s *OutcomeStore) getLockGroup() *consumer.Group {
	return consumer.NewGroup(s.topic.Client(), s.topic.Name)
}

// FetchHistory returns the outcomes of the given dead letters, oldest first.
// Compaction keeps the last one of an operator and of a Relay.
func (s *OutcomeStore) FetchHistory(ctx context.Context, ids []RecordID) (map[Position][]Outcome, error) {
	history, byPosition := map[Position][]Outcome{}, map[Position]RecordID{}
	for _, id := range ids {
		history[id.Position], byPosition[id.Position] = []Outcome{}, id
	}
	if !s.topic.exists() {
		return history, nil
	}
	_, err := s.topic.readFrom(ctx, 0, func(record *kafka.Record) error {
		key, ok := parseKey(record.Key)
		id, isSelected := byPosition[key.Position]
		if !ok || !isSelected || key.topicID != s.topicID {
			return nil
		}
		o, err := parseOutcome(record.Body)
		if err == nil && o.Version != 0 && o.appliesTo(id) {
			history[id.Position] = append(history[id.Position], o)
		}
		return err
	})
	for _, outcomes := range history {
		moveQueuedBeforeRelay(outcomes)
	}
	return history, err
}

// moveQueuedBeforeRelay restores the logical order if the Relay's outcome was written before the operator's.
func moveQueuedBeforeRelay(outcomes []Outcome) {
	queuedIndex := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.State == Queued })
	relayIndex := slices.IndexFunc(outcomes, func(o Outcome) bool {
		return o.State == Retrying || o.State == Delivered || o.State == FailedAgain
	})
	if relayIndex >= 0 && relayIndex < queuedIndex {
		copy(outcomes[relayIndex:], append([]Outcome{outcomes[queuedIndex]}, outcomes[relayIndex:queuedIndex]...))
	}
}
