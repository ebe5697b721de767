package dispatch

import (
	"io"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

func TestDecideAction(t *testing.T) {
	now := getTestTime(0)
	newResponse := func(kind actionKind, status int) actionResult {
		return actionResult{action: action{kind: kind}, response: httpsender.Result{Status: status}, startedAt: now}
	}
	newWriteResult := func(kind actionKind, err error) actionResult {
		return actionResult{action: action{kind: kind}, err: err}
	}
	withReply, withLargeReply := newResponse(sendEvent, 200), newResponse(sendEvent, 200)
	withReply.response.Reply, withLargeReply.response.ReplyErr = new(cloudevent.Message), httpsender.ErrReplyTooLarge
	uncounted, revoked := newResponse(sendEvent, 503), newWriteResult(writeRetryRecord, io.EOF)
	uncounted.isUncounted, revoked.isRevoked = true, true

	exhaustedAt := format.NewUnixMillis(now.Add(-time.Second))
	var (
		delivering  = taskStatus{state: stateDelivering}
		ordered     = taskStatus{state: stateDelivering, isOrdered: true}
		lastAttempt = taskStatus{state: stateDelivering, AttemptCount: 2}
		canary      = taskStatus{state: stateDelivering, Replay: &format.Replay{IsCanary: true}}
		replying    = taskStatus{state: stateReplying, AttemptCount: 2, Reply: new(cloudevent.Message)}
		exhausted   = taskStatus{state: stateExhausted, AttemptCount: 3, LastAttemptAt: exhaustedAt, ExhaustedAt: exhaustedAt}
		failed      = taskStatus{state: stateFailed, isOrdered: true}
	)
	exhausted.FirstAttemptAt, exhausted.Failure, failed.Failure = exhaustedAt, new(format.Failure), new(format.Failure)
	newDueResult := func(state breakerState) actionResult {
		state.now, state.timeout = now, time.Hour
		return actionResult{breaker: state}
	}
	plain := &Settings{Policy: fixedPolicy{}}
	full := &Settings{Policy: fixedPolicy{}, Reply: new(fakeSender), BreakerTimeout: time.Hour}

	type decision struct {
		state        taskState
		attemptCount int
		action       action
	}
	for name, c := range map[string]struct {
		status   taskStatus
		result   actionResult
		settings *Settings
		expected decision
	}{
		"due": {delivering, actionResult{}, plain, decision{stateDelivering, 0, action{kind: sendEvent}}},
		"accepted": {delivering, newResponse(sendEvent, 202), plain,
			decision{stateDelivered, 1, action{kind: acknowledge}}},
		"retryable failure": {delivering, newResponse(sendEvent, 500), plain,
			decision{stateDelivering, 1, action{kind: writeRetryRecord, isRetry: true}}},
		"retryable failure of an ordered event": {ordered, newResponse(sendEvent, 500), plain,
			decision{stateDelivering, 1, action{kind: waitInMemory, isRetry: true}}},
		"rejected": {delivering, newResponse(sendEvent, 400), full,
			decision{stateFailed, 1, action{kind: writeDeadLetter}}},
		"last attempt": {lastAttempt, newResponse(sendEvent, 500), plain,
			decision{stateFailed, 3, action{kind: writeDeadLetter}}},
		"last attempt with a breaker": {lastAttempt, newResponse(sendEvent, 500), full,
			decision{stateExhausted, 3, action{kind: writeRetryRecord}}},
		"failure during an outage": {lastAttempt, uncounted, full,
			decision{stateDelivering, 2, action{kind: returnToPool}}},
		"failed canary": {canary, newResponse(sendEvent, 500), full,
			decision{stateFailed, 1, action{kind: writeDeadLetter}}},
		"accepted canary": {canary, newResponse(sendEvent, 202), full,
			decision{stateDelivered, 1, action{kind: recordOutcome}}},
		"reply received": {lastAttempt, withReply, full,
			decision{stateReplying, 0, action{kind: sendReply}}},
		"reply too large": {delivering, withLargeReply, full,
			decision{stateFailed, 1, action{kind: writeDeadLetter}}},
		"reply destination removed": {replying, actionResult{}, plain,
			decision{stateDelivered, 2, action{kind: acknowledge}}},
		"last attempt at a reply": {replying, newResponse(sendReply, 500), full,
			decision{stateFailed, 3, action{kind: writeDeadLetter}}},
		"exhausted, cause unknown": {exhausted, newDueResult(breakerState{}), full,
			decision{stateExhausted, 3, action{kind: writeRetryRecord}}},
		"exhausted, others succeed": {exhausted, newDueResult(breakerState{lastSuccessAt: now}), full,
			decision{stateFailed, 3, action{kind: writeDeadLetter}}},
		"exhausted, breaker open": {exhausted, newDueResult(breakerState{openedAt: now}), full,
			decision{stateExhausted, 3, action{kind: sendEvent}}},
		"exhausted, breaker closed since": {exhausted, newDueResult(breakerState{closedAt: now}), full,
			decision{stateExhausted, 3, action{kind: sendEvent, isExtraAttempt: true}}},
		"retry record written": {delivering, newWriteResult(writeRetryRecord, nil), plain,
			decision{stateDelivering, 0, action{kind: acknowledge}}},
		"retry record not written": {delivering, newWriteResult(writeRetryRecord, io.EOF), plain,
			decision{stateDelivering, 0, action{kind: writeRetryRecord, delay: time.Second}}},
		"retry record not written, partition revoked": {delivering, revoked, plain,
			decision{stateDelivering, 0, action{kind: abandon}}},
		"retry record too large": {delivering, newWriteResult(writeRetryRecord, ErrRecordTooLarge), plain,
			decision{stateDelivering, 0, action{kind: waitInMemory}}},
		"retry record of a reply too large": {replying, newWriteResult(writeRetryRecord, ErrRecordTooLarge), full,
			decision{stateFailed, 2, action{kind: writeDeadLetter}}},
		"ordered dead letter written": {failed, newWriteResult(writeDeadLetter, nil), plain,
			decision{stateDeadLettered, 0, action{kind: acknowledge, delay: time.Millisecond}}},
		"ordered dead letter not written": {failed, newWriteResult(writeDeadLetter, io.EOF), plain,
			decision{stateFailed, 0, action{kind: writeRetryRecord}}},
	} {
		status, next := decideAction(c.status, &c.result, c.settings, now)
		assertEqual(t, name, decision{status.state, status.AttemptCount, next}, c.expected)
		if next.kind == writeRetryRecord {
			assertEqual(t, name+": the state after a restart", getStoredState(&status.Record), status.state)
		}
	}
}
