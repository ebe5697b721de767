package relay

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/retrystore"
)

// store implements dispatch.Store on the retry, dead-letter and outcomes topics.
type store struct {
	*retrystore.Store
	config *atomic.Pointer[activeConfig]
	log    *slog.Logger

	outcomeErrorLog rate.Sometimes
	// oversizedDeadLetter is the largest dead letter that exceeded its topic's limit.
	oversizedDeadLetter atomic.Pointer[producer.TooLargeError]
}

func (s *store) MaxRecordBytes() int { return s.config.Load().DeadLetters.GetCachedMaxRecordBytes() }

func (s *store) WriteDeadLetter(deadLetter *cloudevent.Event, done func(error)) {
	sink := s.config.Load().DeadLetters
	if err := ValidateDeadLetterTopic(sink.Topic().State()); err != nil {
		done(err)
		return
	}
	sink.Submit(deadLetter, func(_ producer.Position, err error) {
		if tooLarge, ok := errors.AsType[*producer.TooLargeError](err); ok {
			if largest := s.oversizedDeadLetter.Load(); largest == nil || largest.Size < tooLarge.Size {
				s.oversizedDeadLetter.Store(tooLarge)
			}
		}
		done(err)
	})
}

// RecordOutcome leaves the dead letter in the state queued if the write fails.
func (s *store) RecordOutcome(replay format.Replay, outcome dispatch.ReplayOutcome, reason string, done func()) {
	writer := s.config.Load().outcomeWriter
	writer.RecordOutcome(replay.DeadLetterKey, replay.LeaderEpoch, dlq.State(outcome), reason, func(err error) {
		if err != nil {
			s.outcomeErrorLog.Do(func() {
				s.log.Warn("cannot write the outcome of a replayed event", "reason", "OutcomeWriteFailed", "error", err)
			})
		}
		done()
	})
}
