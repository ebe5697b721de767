package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/keyed"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/pkg/delivery"
)

// replyPolicy retries a reply, because the subscriber has processed the event and should not receive it again.
var replyPolicy = delivery.Policy{Retries: 4, Delay: 200 * time.Millisecond}

// replayTask is a copy of one dead letter to send.
type replayTask struct {
	id       dlq.RecordID
	key      string
	route    *route
	isCanary bool
	record   cloudevent.Message
}

// sendPending sends the pending dead letters until the session ends.
func (x *executor) sendPending(ctx context.Context, session *consumer.Session) error {
	var tailer sync.WaitGroup
	defer tailer.Wait()
	tailCtx, stopTailing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTailing()
	tailer.Go(func() { x.log.Outcomes.TailTopic(tailCtx) })

	limits, replySender := x.plan.request.Limits, x.plan.request.Targets.newReplySender()
	limiter := httpsender.NewRateLimiter(limits.Rate)
	runTask := func(task *replayTask) {
		if task.route.failures.allowsKey(task.key) && (limiter.Wait(ctx) != nil || !session.WaitForValidLease(ctx)) {
			return
		}
		if task.route.failures.allowsKey(task.key) { // this can change during the wait
			x.sendTask(ctx, task, replySender)
		} else {
			x.markProcessed(task.id, func(r *Result) { r.SkippedCount++ })
		}
	}
	pool := keyed.NewPool(max(1, limits.Concurrency), runTask)
	err := x.forEachTask(ctx, func(task *replayTask) {
		task.isCanary = task.route.failures.getResultCount() < limits.CanaryCount
		if task.isCanary {
			runTask(task)
		} else {
			pool.Add(task.key, task)
		}
	})
	pool.Wait()
	if err != nil || ctx.Err() != nil {
		return err
	}
	for id := range x.plan.pending.all() {
		if x.recheckPending(id) { // false if another operator resolved it, and it was then deleted from the archive
			return errExpiredSincePreview
		}
	}
	return nil
}

// forEachTask scans the log, and calls visit with each pending dead letter in replay order.
func (x *executor) forEachTask(ctx context.Context, visit func(*replayTask)) error {
	plan, sentEarlier := x.plan, recordSet{}
	filter := dlq.Filter{Position: plan.filter.Position, States: dlq.States}
	if len(plan.latestRecords) == 0 { // otherwise an event's first dead letter may be before Since
		filter.Since = plan.filter.Since
	}
	snapshot := dlq.Snapshot{Log: x.log}
	_, err := snapshot.Scan(ctx, filter, func(l *dlq.DeadLetter) error {
		id := l.RecordID()
		latest, hasFailedAgain := plan.latestRecords[l.Position]
		if hasFailedAgain {
			id = latest.id
		}
		if sentEarlier.contains(id) || !x.recheckPending(id) {
			return nil
		}
		task := &replayTask{id: id, key: getOrderingKey(l), route: plan.routes[getRouteKey(l)]}
		if hasFailedAgain {
			task.route = latest.route
			sentEarlier.add(id)
		}
		task.record.CopyFrom(&l.Record.Message)
		visit(task)
		return ctx.Err()
	})
	return err
}

// getOrderingKey prefers partitionkey, which orders a Relay's events, because a sink can use another record key.
func getOrderingKey(l *dlq.DeadLetter) string {
	if key := l.Raw.Get("partitionkey"); key != nil {
		return string(key)
	}
	return string(l.Key)
}

// newReplySender returns nil if ReplyURL is nil.
func (t *Targets) newReplySender() *httpsender.Sender {
	if t.ReplyURL == nil {
		return nil
	}
	options := t.SenderOptions
	options.URL, options.Token = t.ReplyURL, nil
	return httpsender.New(options)
}

func (x *executor) sendTask(ctx context.Context, task *replayTask, replySender *httpsender.Sender) {
	var e cloudevent.Event
	_ = cloudevent.Kafka.Decode(&e, &task.record) // the scan has decoded it without an error
	format.RemoveFailureExtensions(&e)
	var state dlq.State
	var failure error
	if task.route.enqueue != nil {
		state, failure = x.enqueueEvent(ctx, task, &e)
	} else {
		state, failure = x.postEvent(task, &e, replySender)
	}
	abortReason := task.route.failures.recordResult(task, state, failure, x.plan.request.Limits.MaxFailures)
	x.markProcessed(task.id, func(r *Result) {
		switch state {
		case dlq.Delivered:
			r.CompletedCount++
		case dlq.Queued, dlq.Retrying:
			r.QueuedCount++
		default:
			r.FailedCount++
		}
		if failure != nil {
			r.LastFailure = fmt.Sprintf("event %.100q: %v", e.Get("id"), failure)
		}
		if abortReason != "" {
			r.AbortReasons = append(r.AbortReasons,
				fmt.Sprintf("stopped sending to %s, because %s: %s", task.route.Target, abortReason, r.LastFailure))
		}
	})
}

func (x *executor) postEvent(task *replayTask, e *cloudevent.Event, replySender *httpsender.Sender) (dlq.State, error) {
	maxReplyBytes := 0
	if replySender != nil {
		maxReplyBytes = x.log.State.MaxMessageBytes
	}
	var failure error
	attempt := task.route.sender.Send(e, maxReplyBytes)
	switch {
	case !attempt.IsDelivered():
		failure = errors.New(attempt.String())
	case attempt.IsReplyTooLarge():
		failure = fmt.Errorf("it was delivered, but %w", attempt.ReplyErr)
	case attempt.Reply != nil:
		reply := httpsender.DecodeReply(attempt.Reply, e.TraceHeader("traceparent"))
		if err := replySender.SendWithRetries(context.Background(), reply, replyPolicy); err != nil {
			failure = fmt.Errorf("it was delivered, but its reply was not: %w", err)
		}
	}
	reason := x.plan.request.formatReason()
	if failure != nil {
		x.recordOutcomes(dlq.Unresolved, fmt.Sprintf("%s; failed at %s: %v", reason, task.route.Target, failure), task.id)
		return dlq.Unresolved, failure
	}
	x.recordSent(dlq.Delivered, reason+"; sent to "+task.route.Target, task, e)
	return dlq.Delivered, nil
}

// recordSent writes the outcome of an event that its target has accepted.
func (x *executor) recordSent(state dlq.State, reason string, task *replayTask, e *cloudevent.Event) {
	if !x.recordOutcomes(state, reason, task.id) {
		x.addUnrecorded(task, e)
	}
}

func (x *executor) addUnrecorded(task *replayTask, e *cloudevent.Event) {
	x.updateResult(func(r *Result) {
		r.Unrecorded = append(r.Unrecorded, UnrecordedEvent{task.id.Position, string(e.Get("id")), string(e.Get("source"))})
	})
}

// enqueueEvent waits for the Relay's first attempt, so that the failure limits also apply to a Relay's subscriber.
func (x *executor) enqueueEvent(ctx context.Context, task *replayTask, e *cloudevent.Event) (dlq.State, error) {
	relayOutcome, stopWaiting := x.log.Outcomes.WaitForRelay(task.id)
	defer stopWaiting()
	replay := format.Replay{
		DeadLetterKey: x.formatKey(task.id), LeaderEpoch: &task.id.LeaderEpoch, IsCanary: task.isCanary,
	}
	if err := task.route.enqueue(e, replay); err != nil {
		if errors.Is(err, producer.ErrUnconfirmed) {
			x.addUnrecorded(task, e)
		}
		return dlq.Unresolved, err
	}
	x.recordSent(dlq.Queued, x.plan.request.formatReason()+"; written to "+task.route.Target, task, e)
	timeout := cmp.Or(x.plan.request.Targets.SenderOptions.Timeout, httpsender.DefaultTimeout)
	select {
	case outcome := <-relayOutcome:
		if outcome.State != dlq.Delivered {
			return outcome.State, errors.New(outcome.Reason)
		}
		return dlq.Delivered, nil
	case <-ctx.Done():
		return dlq.Queued, nil
	case <-time.After(timeout):
		return dlq.Queued, fmt.Errorf("timed out after %s waiting for the Relay to record an outcome for dead letter %s: "+
			"check that it has an owner and that its circuit breaker is closed", timeout, task.id.Position)
	}
}
