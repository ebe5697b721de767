package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// errExpiredSincePreview ends an execution that could not find all of its dead letters.
var errExpiredSincePreview = errors.New("some of the dead letters were deleted from Kafka after the preview")

// executor is the state of one call of Execute.
type executor struct {
	plan          *Plan
	log           *dlq.Log
	actor         string
	outcomeWriter *producer.Writer
	onProgress    func(Result)
	abort         context.CancelCauseFunc

	mu     sync.Mutex // also guards plan.pending
	result Result
}

// Execute applies plan to the log that it was built from, and records actor in the outcomes. It calls onProgress
// after each change of the result. It waits for other operators on the same topic, and skips what they have changed.
// If ctx is cancelled, it completes and records the requests in flight, so the connections of log must outlive ctx.
func Execute(ctx context.Context, log *dlq.Log, plan *Plan, actor string, onProgress func(Result)) (Result, error) {
	x := &executor{
		plan: plan, log: log, actor: actor, onProgress: onProgress,
		result: Result{PlannedCount: plan.Preview.Count, AbortReasons: []string{}},
	}
	if plan.Preview.Count == 0 {
		return x.result, nil
	}
	var err error
	if x.outcomeWriter, err = log.Outcomes.OpenWriter(ctx); err != nil {
		return x.result, err
	}
	ctx, x.abort = context.WithCancelCause(ctx)
	defer x.abort(nil)
	onWait := func() { x.updateResult(func(r *Result) { r.IsWaitingForLock = true }) }
	err = log.Outcomes.RunWithLock(ctx, onWait, x.processPending)
	if cause := context.Cause(ctx); err == nil && cause != ctx.Err() { //nolint:errorlint // only abort sets another cause
		err = cause
	}
	if len(x.result.Unrecorded) > 0 {
		err = errors.Join(err, newUnrecordedError(x.result.Unrecorded))
	}
	return x.result, err
}

// processPending runs while session holds the lock.
func (x *executor) processPending(ctx context.Context, session *consumer.Session) (isComplete bool) {
	x.updateResult(func(r *Result) { r.IsWaitingForLock = false })
	err := x.log.Refresh(ctx)
	if err == nil && x.plan.request.Action == Replay {
		err = x.sendPending(ctx, session)
	} else if err == nil {
		err = x.markPending(ctx, session)
	}
	if err != nil && ctx.Err() == nil {
		x.abort(err)
	}
	return x.result.CountProcessed() == x.result.PlannedCount
}

func (x *executor) updateResult(update func(*Result)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	update(&x.result)
	x.onProgress(x.result)
}

// markProcessed removes a dead letter from the pending set, and calls update to count it.
func (x *executor) markProcessed(id dlq.RecordID, update func(*Result)) {
	x.updateResult(func(r *Result) {
		x.plan.pending.remove(id)
		update(r)
	})
}

// recheckPending reports whether the dead letter still has to be processed.
// If another operator has changed its state, it marks it as processed.
func (x *executor) recheckPending(id dlq.RecordID) bool {
	x.mu.Lock()
	isPending := x.plan.pending.contains(id)
	x.mu.Unlock()
	if isPending && !slices.Contains(x.plan.filter.States, x.log.Outcomes.GetState(id)) {
		x.markProcessed(id, func(r *Result) { r.AlreadyResolvedCount++ })
		return false
	}
	return isPending
}

// recordOutcomes writes an outcome for each dead letter, after one for each
// of its duplicates. If the write fails, it aborts the execution.
func (x *executor) recordOutcomes(state dlq.State, reason string, ids ...dlq.RecordID) (ok bool) {
	var batch producer.Batch
	var err error
	addOutcome := func(id dlq.RecordID, state dlq.State, reason string) {
		outcome := dlq.Outcome{State: state, Actor: x.actor, Reason: reason, LeaderEpoch: &id.LeaderEpoch}
		err = cmp.Or(err, dlq.AddOutcome(&batch, x.outcomeWriter, x.formatKey(id), outcome))
	}
	for _, id := range ids {
		for _, duplicate := range x.plan.duplicates[id.Position] {
			if state != dlq.Unresolved && x.log.Outcomes.GetState(duplicate) == dlq.Unresolved {
				addOutcome(duplicate, dlq.Duplicate, "the same event was sent as dead letter "+id.String())
			}
		}
		if x.plan.request.RestoresQueued { // the Relay's outcome would take precedence
			err = cmp.Or(err, dlq.AddRelayTombstone(&batch, x.outcomeWriter, x.formatKey(id)))
		}
		addOutcome(id, state, reason)
	}
	if err == nil {
		_, err = batch.Write()
	}
	if err != nil {
		x.abort(fmt.Errorf("cannot record an outcome: %w", err))
	}
	return err == nil
}

func (x *executor) formatKey(id dlq.RecordID) string {
	return dlq.FormatKey(x.log.State.ID, id.Position)
}

// markPending discards or restores. It needs no scan, because the plan has the positions.
func (x *executor) markPending(ctx context.Context, session *consumer.Session) error {
	const batchSize = 1024
	state := dlq.Discarded
	if x.plan.request.Action == Restore {
		state = dlq.Unresolved
	}
	var ids []dlq.RecordID
	flushBatch := func() (ok bool) {
		if !session.WaitForValidLease(ctx) || !x.recordOutcomes(state, x.plan.request.formatReason(), ids...) {
			return false
		}
		for _, id := range ids {
			x.markProcessed(id, func(r *Result) { r.CompletedCount++ })
		}
		ids = ids[:0]
		return true
	}
	for id := range x.plan.pending.all() {
		if x.recheckPending(id) && x.log.Contains(id.Position) {
			ids = append(ids, id)
		}
		if len(ids) == batchSize && !flushBatch() {
			return ctx.Err()
		}
	}
	if flushBatch() && x.result.CountProcessed() < x.result.PlannedCount {
		return errExpiredSincePreview
	}
	return ctx.Err()
}
