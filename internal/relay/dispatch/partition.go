package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/keyed"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// MaxInMemoryDelay is the shortest remaining delay for which a task is rewritten to the retry topic.
	MaxInMemoryDelay = 200 * time.Millisecond
	// These bound the delay of a slow retry for which no slot was free.
	minPostponeDelay, maxPostponeDelay = 10 * time.Second, 5 * time.Minute
	// taskOverheadBytes is the memory of a task in addition to its record.
	taskOverheadBytes = 1 << 10
)

// task is a record that was read and is not acknowledged.
type task struct {
	taskStatus
	// stored owns the memory that taskStatus refers to.
	stored      cloudevent.Message
	worker      *partitionWorker
	offset      int64
	memoryBytes int64
	// key is set if isOrdered.
	key string
	// queuedAt is set only for a SlowRetry.
	queuedAt time.Time
	// isProbe is set while the task is a probe of the circuit breaker.
	isProbe bool
	// decoded is the event. It is valid only while a goroutine of the pool runs the task.
	decoded *cloudevent.Event
}

var taskPool = sync.Pool{New: func() any { return new(task) }}

// partitionWorker owns the tasks of one assigned partition.
type partitionWorker struct {
	Partition
	dispatcher *Dispatcher
	ctx        context.Context
	cancel     context.CancelFunc

	budget        *semaphore.Weighted
	acquiredBytes atomic.Int64
	// inFlight counts the tasks that have a request or a write in progress. Only the pool increments it.
	inFlight sync.WaitGroup
	// drained is closed when ctx is cancelled and inFlight is 0.
	drained chan struct{}

	keysMu sync.Mutex
	// keyQueues is nil unless the partition is ordered by key.
	keyQueues keyed.Queue[*task]
	probes    probeCache
}

func newPartitionWorker(ctx context.Context, d *Dispatcher, partition Partition) *partitionWorker {
	w := &partitionWorker{Partition: partition, dispatcher: d, budget: d.retryBudget, drained: make(chan struct{})}
	w.ctx, w.cancel = context.WithCancel(ctx)
	if w.Kind == PrimaryPartition {
		w.budget = d.primaryBudget
	}
	if d.isOrdered && w.Kind != RetryPartition {
		w.keyQueues = keyed.Queue[*task]{}
		w.reserveRetryStates()
	}
	return w
}

func (w *partitionWorker) run() {
	if err := w.consumeRecords(); w.ctx.Err() == nil {
		select {
		case w.dispatcher.readErrors <- err:
		default:
		}
	}
	<-w.ctx.Done()
	w.dispatcher.pool.removeTasks(w)
	w.inFlight.Wait()
	w.budget.Release(w.acquiredBytes.Load())
	close(w.drained)
}

// consumeRecords returns the error that ended it.
func (w *partitionWorker) consumeRecords() error {
	var admitErr error
	visit := func(offset int64, stored *cloudevent.Message) bool {
		if w.Tracker.SeekUnread(offset) == offset {
			admitErr = w.admitRecord(offset, stored)
		}
		return admitErr == nil
	}
	for offset := int64(0); w.ctx.Err() == nil; {
		nextOffset, err := w.Reader.Read(w.ctx, w.Tracker.SeekUnread(offset), visit)
		if err := errors.Join(admitErr, err); err != nil {
			return err
		}
		offset = nextOffset
	}
	return w.ctx.Err()
}

// admitRecord blocks until the record's tier delay has passed, and memory and commit metadata have capacity for it.
func (w *partitionWorker) admitRecord(offset int64, stored *cloudevent.Message) error {
	if w.Kind == PrimaryPartition {
		w.dispatcher.pool.waitForCapacity(w.ctx)
	}
	t, err := w.newTask(offset, stored)
	if errors.Is(err, format.ErrSegmentMarker) {
		if w.Tracker.MarkPending(w.ctx, offset) {
			w.Tracker.Acknowledge(offset)
		}
		return w.ctx.Err()
	} else if err != nil {
		return err
	}
	if t.EnqueuedAt != 0 { // the min is for a record written by a replica whose clock is ahead
		wait.SleepContext(w.ctx, min(w.Delay, time.Until(t.EnqueuedAt.Time().Add(w.Delay))))
	}
	if err := w.budget.Acquire(w.ctx, t.memoryBytes); err != nil {
		return err
	}
	w.acquiredBytes.Add(t.memoryBytes)
	if !w.Tracker.MarkPending(w.ctx, offset) {
		return w.ctx.Err()
	}
	if retry, ok := w.Tracker.GetRetryState(offset); ok {
		t.AttemptCount, t.DueAt = retry.AttemptCount, retry.DueAt
		t.FirstAttemptAt, t.LastAttemptAt = retry.FirstAttemptAt, retry.FirstAttemptAt
		t.WasSlow = true // the commit does not store it, and slow retries must not take every slot after a handover
	}
	if !t.isOrdered || w.enqueueByKey(t) {
		w.scheduleTask(t)
	}
	return nil
}

func (w *partitionWorker) newTask(offset int64, stored *cloudevent.Message) (*task, error) {
	options := &w.dispatcher.options
	t := taskPool.Get().(*task)
	t.worker, t.offset, t.key, t.isProbe = w, offset, "", false
	t.stored.CopyFrom(stored)
	t.memoryBytes = min(int64(stored.Size())+taskOverheadBytes, memoryBudgetBytes)
	t.isOrdered = w.keyQueues != nil && len(stored.Key) > 0
	if t.isOrdered {
		t.key = string(stored.Key)
	}
	switch err := options.Codec.Decode(&t.Record, &t.stored, options.GetSettings().AdoptedRelays); {
	case errors.Is(err, format.ErrPaused) || errors.Is(err, format.ErrSegmentMarker):
		return nil, err
	case err != nil:
		w.failUndecodable(t, err)
	default:
		t.state = getStoredState(&t.Record)
	}
	return t, nil
}

func (w *partitionWorker) failUndecodable(t *task, cause error) {
	t.Record = w.dispatcher.options.Codec.WrapUndecodable(&t.stored, fmt.Sprintf("%s/%d", w.ID, t.offset), cause)
	t.state = stateFailed
}

// scheduleTask submits t when it is due, or requeues it to the next delay tier.
func (w *partitionWorker) scheduleTask(t *task) {
	switch pool := w.dispatcher.pool; {
	case t.DueAt == 0:
		w.submitTask(t)
	case t.isOrdered || time.Until(t.DueAt.Time()) < MaxInMemoryDelay:
		w.submitWhenDue(t)
	case pool.trackInFlight(w):
		w.executeAction(t, action{kind: writeRetryRecord})
	}
}

func (w *partitionWorker) submitWhenDue(t *task) {
	delay := time.Until(t.DueAt.Time())
	if delay <= 0 {
		w.submitTask(t)
		return
	}
	go func() {
		if wait.SleepContext(w.ctx, delay) {
			w.submitTask(t)
		}
	}()
}

// submitTask returns a slow retry that cannot start soon to the retry topic, where it blocks no other retry.
// Its delay grows with the time that it has waited, which bounds the number of such writes.
func (w *partitionWorker) submitTask(t *task) {
	if pool := w.dispatcher.pool; !pool.submit(t) && pool.trackInFlight(w) {
		delay := min(max(time.Since(t.LastAttemptAt.Time())/2, minPostponeDelay), maxPostponeDelay)
		t.DueAt = format.NewUnixMillis(time.Now().Add(delay))
		w.executeAction(t, action{kind: writeRetryRecord})
	}
}

// acknowledgeTask frees t, and schedules the next task with its key.
func (w *partitionWorker) acknowledgeTask(t *task) {
	var next *task
	if t.isOrdered {
		next = w.dequeueByKey(t)
	}
	w.Tracker.Acknowledge(t.offset)
	if next != nil {
		w.scheduleTask(next)
	}
	w.acquiredBytes.Add(-t.memoryBytes)
	w.budget.Release(t.memoryBytes)
	t.worker = nil
	taskPool.Put(t)
}

// enqueueByKey reports whether t is the first task with its key. Otherwise dequeueByKey returns it later.
func (w *partitionWorker) enqueueByKey(t *task) (isFirst bool) {
	w.keysMu.Lock()
	defer w.keysMu.Unlock()
	defer w.reserveRetryStates()
	return w.keyQueues.Enqueue(t.key, t)
}

// dequeueByKey returns the next task with t's key, or nil.
func (w *partitionWorker) dequeueByKey(t *task) *task {
	w.keysMu.Lock()
	defer w.keysMu.Unlock()
	defer w.reserveRetryStates()
	next, _ := w.keyQueues.Dequeue(t.key)
	return next
}

// reserveRetryStates keeps space in the commit metadata for a failure of each active key, and of the next one.
func (w *partitionWorker) reserveRetryStates() { w.Tracker.ReserveRetryStates(len(w.keyQueues) + 1) }
