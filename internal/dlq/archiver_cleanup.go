package dlq

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

const (
	tombstonesPerBatch = 1000
	// maxTombstonesPerPass bounds the memory of a pass. The next one continues.
	maxTombstonesPerPass = 100_000
	// maxUndoPeriod limits how long a discarded dead letter stays in the archive, so that it can be restored.
	maxUndoPeriod = 84 * time.Hour
	lockTimeout   = 30 * time.Second
)

// deleteObsoleteRecords prunes outcomes before it changes the archive,
// so an outcome outlives its dead letter by a pass.
func (a *Archiver) deleteObsoleteRecords(ctx context.Context) error {
	if a.log.ArchiveErr != nil {
		return nil // an outcome may belong to an archived dead letter
	}
	pruneErr := a.pruneOutcomes(ctx)
	if len(a.listResolvedKeys()) == 0 {
		return pruneErr
	}
	// The lock prevents an operator from restoring a dead letter between the check and its tombstone.
	// Joining the group would interrupt an operator's run, so the tombstones then wait for a later pass.
	if memberCount, err := a.log.Outcomes.getLockGroup().CountMembers(ctx); err != nil || memberCount > 0 {
		return errors.Join(pruneErr, err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	var writeErr error
	lockErr := a.log.Outcomes.RunWithLock(ctx, cancel, func(ctx context.Context, session *consumer.Session) bool {
		writeErr = cmp.Or(a.log.Outcomes.readToEnd(ctx), a.openArchiveWriter(ctx))
		if writeErr == nil && session.WaitForValidLease(ctx) {
			writeErr = writeTombstones(ctx, a.archiveWriter, a.listResolvedKeys())
		}
		return true
	})
	if errors.Is(lockErr, context.Canceled) || errors.Is(writeErr, context.Canceled) {
		return pruneErr // an operator has joined
	}
	return errors.Join(pruneErr, lockErr, writeErr)
}

// listResolvedKeys returns the keys of the archived dead letters that are no longer needed.
func (a *Archiver) listResolvedKeys() (keys []string) {
	undoPeriod := maxUndoPeriod
	if retention, hasTimeLimit := a.log.State.GetRetention(); hasTimeLimit {
		undoPeriod = min(undoPeriod, retention/2)
	}
	var failedAgainKeys []string
	hasOpen := false
	a.log.archive.mu.Lock()
	defer a.log.archive.mu.Unlock()
	for partition, entries := range a.log.archive.entries {
		for _, entry := range entries {
			position := Position{partition, entry.offset}
			switch state := a.log.Outcomes.GetState(RecordID{position, entry.leaderEpoch}); {
			case state.isOpen():
				hasOpen = true
			case state == Discarded && time.Since(a.log.Outcomes.getLastDiscardTime(position)) < undoPeriod:
			case len(keys)+len(failedAgainKeys) >= maxTombstonesPerPass:
			case state == FailedAgain:
				failedAgainKeys = append(failedAgainKeys, FormatKey(a.topicID, position))
			default:
				keys = append(keys, FormatKey(a.topicID, position))
			}
		}
	}
	if hasOpen && len(keys)+len(failedAgainKeys) < maxTombstonesPerPass {
		return keys // a replay orders an event that failed again by its first dead letter
	}
	return append(keys, failedAgainKeys...)
}

// pruneOutcomes deletes the outcomes of dead letters that neither the topic nor the archive has.
func (a *Archiver) pruneOutcomes(ctx context.Context) (err error) {
	keys := a.log.Outcomes.listKeys(func(position Position) bool { return !a.log.Contains(position) })
	if len(keys) == 0 {
		return nil
	}
	if a.outcomeWriter == nil {
		if a.outcomeWriter, err = a.log.Outcomes.OpenWriter(ctx); err != nil {
			a.outcomeWriter = nil
			return err
		}
	}
	return writeTombstones(ctx, a.outcomeWriter, keys)
}

func writeTombstones(ctx context.Context, writer *producer.Writer, keys []string) error {
	for chunk := range slices.Chunk(keys, tombstonesPerBatch) {
		var batch producer.Batch
		for _, key := range chunk {
			tombstone := &cloudevent.Message{Key: []byte(key)}
			if err := cmp.Or(ctx.Err(), batch.Add(writer, tombstone, firstPartition)); err != nil {
				batch.Discard()
				return err
			}
		}
		if _, err := batch.Write(); err != nil {
			return err
		}
	}
	return nil
}

// listKeys returns the keys of the selected outcomes, and of those that belong to an earlier topic.
func (s *OutcomeStore) listKeys(isSelected func(Position) bool) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := slices.Collect(maps.Keys(s.orphanedKeys))
	bySuffix := map[string]PositionMap[packedOutcome]{"": s.fromOperator, relayKeySuffix: s.fromRelay}
	for suffix, outcomes := range bySuffix {
		for position := range outcomes.All() {
			if len(keys) < maxTombstonesPerPass && isSelected(position) {
				keys = append(keys, FormatKey(s.deadLetters.ID, position)+suffix)
			}
		}
	}
	return keys
}

// getLastDiscardTime returns a time that is not before the discard of the dead letter at the position.
func (s *OutcomeStore) getLastDiscardTime(position Position) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastDiscardAt[getPageKey(position)]
}

// drainReopenedOffsets returns each partition's lowest offset that became Unresolved again since the last call.
func (s *OutcomeStore) drainReopenedOffsets() map[int32]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	offsets := s.reopenedOffset
	s.reopenedOffset = map[int32]int64{}
	return offsets
}
