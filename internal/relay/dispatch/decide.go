package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// taskState is what a task needs next.
//
//	delivering → delivered | replying | exhausted | failed
//	replying   → delivered | failed
//	exhausted  → failed, or as from delivering after one more attempt
//	failed     → deadLettered
//
// A task keeps its state while it waits for a retry.
type taskState string

const (
	// stateDelivering needs a request to the subscriber.
	stateDelivering taskState = "delivering"
	// stateReplying needs a request to the reply destination.
	stateReplying taskState = "replying"
	// stateExhausted has no retries left. The circuit breaker has yet to show whether an outage is the cause.
	stateExhausted taskState = "exhausted"
	// stateFailed needs a dead letter.
	stateFailed       taskState = "failed"
	stateDelivered    taskState = "delivered"
	stateDeadLettered taskState = "dead-lettered"
)

// getStoredState returns the state in which a task was written.
func getStoredState(record *format.Record) taskState {
	switch {
	case record.ExhaustedAt != 0:
		return stateExhausted
	case record.Failure != nil:
		return stateFailed
	case record.Reply != nil:
		return stateReplying
	}
	return stateDelivering
}

// taskStatus is the part of a task that decideAction reads and changes.
type taskStatus struct {
	state taskState
	format.Record
	// isOrdered means that later tasks with the same key wait for this one.
	isOrdered bool
}

type actionKind uint8

const (
	// noAction is the action before a task's first step, or after it has waited.
	noAction actionKind = iota

	// These need the lease, and end with an actionResult.
	sendEvent
	sendReply
	writeRetryRecord
	writeDeadLetter
	recordOutcome

	// These end the task's time in flight.
	acknowledge
	waitInMemory
	returnToPool // at the front of the pool's queue
	abandon      // for the partition's next owner
)

type action struct {
	kind actionKind
	// delay postpones the action. The task stays in flight meanwhile.
	delay time.Duration
	// isRetry is set if the retry policy has granted another attempt.
	isRetry bool
	// isExtraAttempt is set for the one attempt that an exhausted event gets after an outage.
	isExtraAttempt bool
}

// actionResult is what happened since the last decision.
type actionResult struct {
	action action

	// These are set after sendEvent and sendReply.
	response    httpsender.Result
	destination string
	startedAt   time.Time
	// endedAt, if set, is the time of the decision. Reading the clock is a measurable part of a delivery's CPU time.
	endedAt time.Time
	// isUncounted means that the failure is attributed to an outage or to this process, and not to the event.
	isUncounted bool

	// err is set after a failed write.
	err error
	// isRevoked means that the partition is being drained.
	isRevoked bool
	// breaker is set after noAction, in stateExhausted.
	breaker breakerState
}

const (
	// writeRetryDelay is the delay before a failed write is repeated. For a dead letter it grows to maxDeadLetterDelay.
	writeRetryDelay    = time.Second
	maxDeadLetterDelay = time.Minute
	// maxExhaustedDelay is the longest time between two classifications of an exhausted event.
	maxExhaustedDelay = 30 * time.Second
)

// decideAction returns a task's next status and action. It has no side effects.
// After noAction, it ignores now: the only time that it needs is that of result.breaker.
func decideAction(status taskStatus, result *actionResult, settings *Settings, now time.Time) (taskStatus, action) {
	var next action
	switch result.action.kind {
	case noAction:
		next = status.decideWhenDue(result.breaker, settings)
	case sendEvent, sendReply:
		next = status.decideAfterRequest(result, settings, now)
	case writeRetryRecord:
		next = status.decideAfterRetryWrite(result, settings)
	case writeDeadLetter:
		next = status.decideAfterDeadLetterWrite(result.err, now)
	default:
		next = action{kind: acknowledge}
	}
	return status, next
}

func (s *taskStatus) decideWhenDue(breaker breakerState, settings *Settings) action {
	switch s.state {
	case stateReplying:
		return s.forwardReply(settings)
	case stateFailed:
		return action{kind: writeDeadLetter}
	case stateExhausted:
		switch breaker.classifyExhaustedEvent(&s.State) {
		case eventIsCause:
			s.state, s.ExhaustedAt = stateFailed, 0
			return action{kind: writeDeadLetter}
		case outageWasCause:
			return action{kind: sendEvent, isExtraAttempt: true}
		case causeIsUnknown:
			elapsed := breaker.now.Sub(s.ExhaustedAt.Time())
			return s.scheduleRetry(breaker.now, min(max(elapsed/4, probeInterval), maxExhaustedDelay, breaker.timeout-elapsed))
		case outageIsOngoing: // a failure will not count
		}
	}
	return action{kind: sendEvent}
}

func (s *taskStatus) decideAfterRequest(result *actionResult, settings *Settings, now time.Time) action {
	if result.isUncounted {
		return action{kind: returnToPool}
	}
	s.AttemptCount++
	s.LastAttemptAt = format.NewUnixMillis(result.startedAt)
	s.FirstAttemptAt = cmp.Or(s.FirstAttemptAt, s.LastAttemptAt)
	s.WasSlow = now.Sub(result.startedAt) >= slowAttemptDuration
	s.WasThrottled = result.response.IsThrottled()
	s.ExtraAttemptGranted = s.ExtraAttemptGranted || result.action.isExtraAttempt
	if s.state == stateExhausted {
		s.state, s.Failure, s.ExhaustedAt = stateDelivering, nil, 0
	}
	switch response := &result.response; {
	case !response.IsDelivered():
		return s.decideAfterFailure(result, settings, now)
	case response.IsReplyTooLarge():
		s.state = stateReplying
		return s.failReply(settings, response.ReplyErr)
	case response.Reply != nil:
		s.state, s.Reply, s.AttemptCount = stateReplying, response.Reply, 0
		return s.forwardReply(settings)
	}
	return s.completeTask(stateDelivered)
}

func (s *taskStatus) decideAfterFailure(result *actionResult, settings *Settings, now time.Time) action {
	if !result.response.IsRetryable() {
		return s.failPermanently(format.Rejected, result.destination, result.response)
	}
	isCanary := s.Replay != nil && s.Replay.IsCanary
	if delay, ok := settings.Policy.NextDelay(s.AttemptCount, result.response.RetryAfter); ok && !isCanary {
		next := s.scheduleRetry(now, delay)
		next.isRetry = true
		return next
	}
	if settings.BreakerTimeout == 0 || isCanary || s.state == stateReplying {
		return s.failPermanently(format.Exhausted, result.destination, result.response)
	}
	// The next second shows whether other events fail too.
	s.Failure = s.newFailure(format.Exhausted, result.destination, result.response)
	s.state, s.ExhaustedAt = stateExhausted, format.NewUnixMillis(now)
	return s.scheduleRetry(now, min(probeInterval, settings.BreakerTimeout))
}

func (s *taskStatus) decideAfterRetryWrite(result *actionResult, settings *Settings) action {
	switch isTooLarge := errors.Is(result.err, ErrRecordTooLarge); {
	case result.err == nil:
		return action{kind: acknowledge}
	case isTooLarge && s.state == stateReplying:
		return s.failReply(settings, fmt.Errorf("the reply cannot be stored for a retry: %w", result.err))
	case isTooLarge:
		return action{kind: waitInMemory}
	case result.isRevoked:
		return action{kind: abandon}
	}
	return action{kind: writeRetryRecord, delay: writeRetryDelay}
}

func (s *taskStatus) decideAfterDeadLetterWrite(err error, now time.Time) action {
	if err != nil {
		return s.scheduleRetry(now, min(max(now.Sub(s.LastAttemptAt.Time()), writeRetryDelay), maxDeadLetterDelay))
	}
	next := s.completeTask(stateDeadLettered)
	if s.isOrdered { // the key's next dead letter needs a later timestamp, which orders a replay across partitions
		next.delay = time.Millisecond
	}
	return next
}

// forwardReply drops the reply if spec.reply was removed in the meantime.
func (s *taskStatus) forwardReply(settings *Settings) action {
	if settings.Reply == nil {
		return s.completeTask(stateDelivered)
	}
	return action{kind: sendReply}
}

// scheduleRetry keeps the task in its partition while it blocks its key, and otherwise moves it to the retry topic.
func (s *taskStatus) scheduleRetry(now time.Time, delay time.Duration) action {
	s.DueAt = format.NewUnixMillis(now.Add(delay)) + 1 // rounded up, so that no retry is early
	if s.isOrdered && (s.state == stateDelivering || s.state == stateExhausted) {
		return action{kind: waitInMemory}
	}
	return action{kind: writeRetryRecord}
}

func (s *taskStatus) failReply(settings *Settings, cause error) action {
	var destination string
	if settings.Reply != nil {
		destination = settings.Reply.String()
	}
	return s.failPermanently(format.Rejected, destination, httpsender.NewErrorResult(cause))
}

func (s *taskStatus) failPermanently(
	reason format.FailureReason, destination string, response httpsender.Result,
) action {
	s.Failure = s.newFailure(reason, destination, response)
	s.state, s.Reply, s.WasSlow = stateFailed, nil, false
	return action{kind: writeDeadLetter}
}

func (s *taskStatus) newFailure(
	reason format.FailureReason, destination string, response httpsender.Result,
) *format.Failure {
	return &format.Failure{
		Reason: reason, Destination: destination, Status: response.Status, Detail: response.Detail,
		IsReply: s.state == stateReplying,
	}
}

func (s *taskStatus) completeTask(finalState taskState) action {
	s.state = finalState
	if s.Replay != nil {
		return action{kind: recordOutcome}
	}
	return action{kind: acknowledge}
}
