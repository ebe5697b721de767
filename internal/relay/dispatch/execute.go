package dispatch

import (
	"errors"
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// localErrorDelay is how long a goroutine of the pool pauses after a request that could not be sent.
const localErrorDelay = time.Second

// runTask runs a due task on a goroutine of the pool, until it needs no further request. scratch is that goroutine's.
func (w *partitionWorker) runTask(t *task, scratch *cloudevent.Event) {
	err := cloudevent.Kafka.Decode(scratch, &t.Event)
	if err == nil && t.Reply != nil {
		err = cloudevent.HTTP.Decode(new(cloudevent.Event), t.Reply)
	}
	if err != nil {
		w.failUndecodable(t, err)
	}
	t.decoded = scratch
	var result actionResult
	if t.state == stateExhausted {
		// The breaker can change while the lease is expired, so the event is classified afterwards.
		if !w.Lease.WaitForValidLease(w.ctx) {
			w.executeAction(t, action{kind: abandon})
			return
		}
		result.breaker = w.dispatcher.breaker.getState(time.Now(), w.dispatcher.options.GetSettings().BreakerTimeout)
	}
	w.advanceTask(t, &result)
}

// advanceTask decides on the next action of a task in flight, and executes it.
func (w *partitionWorker) advanceTask(t *task, result *actionResult) {
	previousState := t.state
	now := result.endedAt
	if now.IsZero() && result.action.kind != noAction {
		now = time.Now()
	}
	var next action
	t.taskStatus, next = decideAction(t.taskStatus, result, w.dispatcher.options.GetSettings(), now)
	if next.isRetry {
		w.reportRetry(t, result.response)
	}
	if t.state != previousState {
		w.reportFinalState(t)
	}
	w.executeAction(t, next)
}

// executeAction checks the lease before each request and write. Only it ends a task's time in flight.
// It blocks only for a request, which occupies a goroutine of the pool. The Store's callbacks call it too.
func (w *partitionWorker) executeAction(t *task, a action) {
	if a.delay > 0 {
		immediate := a
		immediate.delay = 0
		time.AfterFunc(a.delay, func() { w.executeAction(t, immediate) })
		return
	}
	// A replica that has lost the partition would only add copies of the new owner's requests and records.
	if a.kind < acknowledge && !w.Lease.HasValidLease() {
		if a.kind == sendEvent || a.kind == sendReply {
			w.executeWhenLeaseIsValid(t, a)
		} else {
			go w.executeWhenLeaseIsValid(t, a)
		}
		return
	}
	switch a.kind {
	case sendEvent:
		result := actionResult{action: a}
		w.sendEvent(t, &result)
		w.advanceTask(t, &result)
	case sendReply:
		result := w.sendReply(t, a)
		w.advanceTask(t, &result)
	case writeRetryRecord:
		w.writeRetryRecord(t, a)
	case writeDeadLetter:
		w.writeDeadLetter(t, a)
	case recordOutcome:
		w.recordOutcome(t, a)
	default:
		w.releaseTask(t, a.kind)
		w.inFlight.Done()
	}
}

func (w *partitionWorker) executeWhenLeaseIsValid(t *task, a action) {
	if !w.Lease.WaitForValidLease(w.ctx) {
		a = action{kind: abandon}
	}
	w.executeAction(t, a)
}

func (w *partitionWorker) releaseTask(t *task, kind actionKind) {
	switch kind {
	case acknowledge:
		wasRewritten := t.state != stateDelivered
		w.acknowledgeTask(t)
		if wasRewritten {
			w.dispatcher.options.RequestCommit()
		}
	case waitInMemory:
		w.Tracker.SetRetryState(t.offset, format.RetryState{
			AttemptCount: t.AttemptCount, FirstAttemptAt: t.FirstAttemptAt, DueAt: t.DueAt,
		})
		w.dispatcher.options.RequestCommit()
		w.submitWhenDue(t)
	case returnToPool:
		w.dispatcher.pool.pushFront(t)
	}
}

func (w *partitionWorker) sendEvent(t *task, result *actionResult) {
	d, isProbe := w.dispatcher, t.isProbe
	t.isProbe = false
	settings := d.options.GetSettings()
	result.destination = settings.Subscriber.String()
	if response := w.probes.takeResponse(t.offset, &t.stored); response != nil {
		result.response, result.startedAt = *response, time.Now()
	} else {
		w.sendToSubscriber(t.decoded, &t.State, isProbe, settings, result)
	}
	if err := result.response.ReplyErr; err != nil && !result.response.IsReplyTooLarge() {
		d.invalidReplyLog.Do(func() {
			d.options.Log.Warn("a response has CloudEvents headers but is not a valid reply, so it is not forwarded",
				"reason", "InvalidReply", "error", err)
		})
	}
}

// sendToSubscriber sets the request's fields of result. It also reports the response to the throttle and the breaker.
func (w *partitionWorker) sendToSubscriber(
	e *cloudevent.Event, state *format.State, isProbe bool, settings *Settings, result *actionResult,
) {
	d, response, maxReplyBytes := w.dispatcher, &result.response, 0
	if settings.Reply != nil {
		maxReplyBytes = d.options.Store.MaxRecordBytes()
	}
	kind := ordinaryRequest
	if state.WasThrottled {
		kind = throttledRetry
	}
	result.startedAt = time.Now()
	d.throttle.recordRequest(kind, result.startedAt)
	*response = w.sendRequest("deliver", settings.Subscriber, e, state.AttemptCount+1, maxReplyBytes)
	if response.LocalErr != nil {
		result.isUncounted = true
		return
	}
	latency := time.Since(result.startedAt)
	result.endedAt = result.startedAt.Add(latency)
	d.options.ObserveLatency(response.Status, latency)
	if response.IsThrottled() {
		d.throttle.recordRejection(kind, result.startedAt, response.RetryAfter, result.endedAt)
		wait.Notify(d.controlStateChanged)
	} else {
		d.throttle.recordAcceptance()
	}
	result.isUncounted = d.updateBreaker(e, response, isProbe, settings.BreakerTimeout)
}

func (w *partitionWorker) sendReply(t *task, a action) actionResult {
	sender := w.dispatcher.options.GetSettings().Reply
	if sender == nil { // removed since the decision, which is made again
		return actionResult{}
	}
	result := actionResult{action: a, destination: sender.String(), startedAt: time.Now()}
	reply := httpsender.DecodeReply(t.Reply, t.Event.Header("traceparent"))
	result.response = w.sendRequest("reply", sender, reply, t.AttemptCount+1, 0)
	result.isUncounted = result.response.LocalErr != nil
	return result
}

func (w *partitionWorker) sendRequest(
	spanName string, sender Sender, e *cloudevent.Event, attemptNumber, maxReplyBytes int,
) httpsender.Result {
	options := &w.dispatcher.options
	endSpan := options.StartSpan(spanName, e, attemptNumber)
	response := sender.Send(e, maxReplyBytes)
	if endSpan != nil {
		endSpan(response.Status)
	}
	if response.LocalErr == nil {
		options.Counters.Attempts.Add(1)
	} else {
		options.OnLocalError(fmt.Errorf("delivery to %s is paused: %w", sender, response.LocalErr))
		wait.SleepContext(w.ctx, localErrorDelay)
	}
	return response
}

func (w *partitionWorker) writeRetryRecord(t *task, a action) {
	now := time.Now()
	t.EnqueuedAt = format.NewUnixMillis(now)
	w.dispatcher.options.Store.WriteRetryRecord(t.Encode(), t.DueAt.Time().Sub(now), func(err error) {
		result := actionResult{action: a, err: err, isRevoked: w.ctx.Err() != nil}
		switch isTooLarge := errors.Is(err, ErrRecordTooLarge); {
		case isTooLarge && t.state != stateReplying:
			w.logStoreError("an event is too large for the retry topic, so it waits in memory", "RetryRecordTooLarge", err)
		case err != nil && !isTooLarge && !result.isRevoked:
			w.logStoreError("cannot write to the retry topic; retrying", "RetryWriteFailed", err)
		}
		w.advanceTask(t, &result)
	})
}

func (w *partitionWorker) writeDeadLetter(t *task, a action) {
	options := &w.dispatcher.options
	var e cloudevent.Event
	_ = cloudevent.Kafka.Decode(&e, &t.Event) // runTask has validated or wrapped it
	t.SetFailureExtensions(&e)
	if endSpan := options.StartSpan("dead-letter", &e, t.AttemptCount); endSpan != nil {
		defer endSpan(t.Failure.Status)
	}
	options.Store.WriteDeadLetter(&e, func(err error) {
		if err != nil {
			w.logStoreError("cannot write a dead letter; it waits in the retry topic", "DeadLetterWriteFailed", err)
		}
		w.advanceTask(t, &actionResult{action: a, err: err})
	})
}

func (w *partitionWorker) recordOutcome(t *task, a action) {
	outcome, reason := Delivered, ""
	if t.state == stateDeadLettered {
		outcome, reason = FailedAgain, httpsender.Result{Status: t.Failure.Status, Detail: t.Failure.Detail}.String()
	}
	w.dispatcher.options.Store.RecordOutcome(*t.Replay, outcome, reason, func() {
		w.advanceTask(t, &actionResult{action: a})
	})
}

// reportRetry counts a retry. After a replay's first attempt, it also notifies the operator, who waits for that.
func (w *partitionWorker) reportRetry(t *task, response httpsender.Result) {
	options := &w.dispatcher.options
	options.Counters.Retried.Add(1)
	if t.Replay != nil && t.AttemptCount == 1 && w.Lease.HasValidLease() {
		options.Store.RecordOutcome(*t.Replay, Retrying, response.String(), func() {})
	}
}

func (w *partitionWorker) reportFinalState(t *task) {
	switch d := w.dispatcher; t.state {
	case stateDelivered:
		d.options.Counters.Delivered.Add(1)
	case stateDeadLettered:
		total := d.options.Counters.DeadLettered.Add(1)
		d.deadLetterLog.Do(func() {
			d.options.Log.Warn("wrote a dead letter", "reason", t.Failure.Reason,
				"status", t.Failure.Status, "attempts", t.AttemptCount, "total", total)
		})
	}
}

func (w *partitionWorker) logStoreError(message, reason string, err error) {
	w.dispatcher.storeErrorLog.Do(func() { w.dispatcher.options.Log.Error(message, "reason", reason, "error", err) })
}
