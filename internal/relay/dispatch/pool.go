package dispatch

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// maxQueuedTasks pauses the primary partitions' readers until half as many first attempts are queued.
// A longer queue would use memory, and no longer fit in the processor's cache.
const maxQueuedTasks = 256

// workerPool runs due tasks within the concurrency and rate limits. It has one goroutine for each occupied slot.
type workerPool struct {
	getLimit func() int
	// getRateLimiters returns nil for each limit that is not set.
	getRateLimiters func() [2]*rate.Limiter
	counters        *Counters

	mu    sync.Mutex
	slots slotScheduler
	// hasCapacity is closed when more first attempts may be queued. It is nil if no reader waits.
	hasCapacity chan struct{}
	// isRateLimited means that tokenTimer will call reschedule.
	isRateLimited bool
	tokenTimer    *time.Timer
}

func newWorkerPool(getLimit func() int, getRateLimiters func() [2]*rate.Limiter, counters *Counters) *workerPool {
	p := &workerPool{getLimit: getLimit, getRateLimiters: getRateLimiters, counters: counters}
	p.slots.queues[FirstAttempt].SetBaseCap(2 * maxQueuedTasks)
	p.tokenTimer = time.AfterFunc(math.MaxInt64, p.reschedule)
	p.tokenTimer.Stop()
	return p
}

// submit queues a due task, unless its partition is revoked. It returns
// false for a slow retry that should wait in the retry topic instead.
func (p *workerPool) submit(t *task) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	class := t.getClass()
	if class == SlowRetry {
		if !t.isOrdered && p.slots.isSlowQueueFull(p.getLimit()) {
			return false
		}
		t.queuedAt = time.Now()
	}
	if t.worker.ctx.Err() == nil {
		p.slots.queues[class].PushBack(t)
		p.startGoroutines()
	}
	return true
}

// pushFront makes t the next task of its queue, and so the last to be a probe.
func (p *workerPool) pushFront(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.worker.ctx.Err() == nil {
		p.slots.queues[t.getClass()].PushFront(t)
	}
}

// removeTasks drops the queued tasks of a partition whose context is cancelled. None of its tasks starts afterwards.
func (p *workerPool) removeTasks(w *partitionWorker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for class := range TaskClassCount {
		queue := &p.slots.queues[class]
		for range queue.Len() {
			if t := queue.PopFront(); t.worker != w {
				queue.PushBack(t)
			}
		}
	}
	p.startGoroutines()
}

// waitForCapacity blocks while enough first attempts are queued. At a limit of 0
// it does not, so that probes can choose among more events.
func (p *workerPool) waitForCapacity(ctx context.Context) {
	p.mu.Lock()
	if p.slots.queues[FirstAttempt].Len() < maxQueuedTasks || p.getLimit() == 0 {
		p.mu.Unlock()
		return
	}
	if p.hasCapacity == nil {
		p.hasCapacity = make(chan struct{})
	}
	hasCapacity := p.hasCapacity
	p.mu.Unlock()
	select {
	case <-hasCapacity:
	case <-ctx.Done():
	}
}

// reschedule starts the tasks that a changed limit allows.
func (p *workerPool) reschedule() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isRateLimited = false
	p.startGoroutines()
}

// trackInFlight counts a task that needs no request as in flight. It returns false if the partition is revoked.
func (p *workerPool) trackInFlight(w *partitionWorker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trackInFlightLocked(w)
}

// trackInFlightLocked requires p.mu, so that no increment follows removeTasks, after which the partition waits for 0.
func (p *workerPool) trackInFlightLocked(w *partitionWorker) bool {
	if w.ctx.Err() != nil {
		return false
	}
	w.inFlight.Add(1)
	return true
}

// startNewestTask starts a queued task as a probe, regardless of getLimit, if fewer than maxInFlight are running.
func (p *workerPool) startNewestTask(maxInFlight int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	class, ok := p.acquireSlot(maxInFlight)
	if !ok {
		return
	}
	if t := p.slots.queues[class].PopBack(); p.trackInFlightLocked(t.worker) {
		t.isProbe = true
		go p.runTasks(t, class)
	} else {
		p.addOccupiedSlots(class, -1)
	}
}

// tryStartProbe is startNewestTask for a request that belongs to no task.
func (p *workerPool) tryStartProbe(w *partitionWorker, maxInFlight int, sendProbe func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots.countOccupiedSlots() >= maxInFlight || !p.acquireRateToken() || !p.trackInFlightLocked(w) {
		return false
	}
	p.addOccupiedSlots(FirstAttempt, 1)
	go func() {
		sendProbe()
		w.inFlight.Done()
		p.runTasks(p.takeNextTask(FirstAttempt))
	}()
	return true
}

// startGoroutines also resumes the readers. It requires p.mu.
func (p *workerPool) startGoroutines() {
	for t, class := p.dequeueTask(); t != nil; t, class = p.dequeueTask() {
		go p.runTasks(t, class)
	}
	if p.hasCapacity != nil && (p.slots.queues[FirstAttempt].Len() <= maxQueuedTasks/2 || p.getLimit() == 0) {
		close(p.hasCapacity)
		p.hasCapacity = nil
	}
}

func (p *workerPool) runTasks(t *task, class TaskClass) {
	var scratch cloudevent.Event
	for ; t != nil; t, class = p.takeNextTask(class) {
		t.worker.runTask(t, &scratch)
	}
}

// takeNextTask frees the calling goroutine's slot. It returns nil if the goroutine must exit.
func (p *workerPool) takeNextTask(previousClass TaskClass) (*task, TaskClass) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addOccupiedSlots(previousClass, -1)
	t, class := p.dequeueTask()
	p.startGoroutines() // the limit may have been raised
	return t, class
}

// dequeueTask returns a task that now occupies a slot and counts as in flight, or nil. It requires p.mu.
func (p *workerPool) dequeueTask() (*task, TaskClass) {
	for {
		class, ok := p.acquireSlot(p.getLimit())
		if !ok {
			return nil, 0
		}
		if t := p.slots.queues[class].PopFront(); p.trackInFlightLocked(t.worker) {
			return t, class
		}
		p.addOccupiedSlots(class, -1)
	}
}

// acquireSlot occupies one of slotCount slots for a class whose queue is not empty. It requires p.mu.
func (p *workerPool) acquireSlot(slotCount int) (TaskClass, bool) {
	if p.slots.countOccupiedSlots() >= slotCount {
		return 0, false
	}
	class, ok := p.slots.selectClass(slotCount)
	if !ok || !p.acquireRateToken() {
		return 0, false
	}
	p.slots.selectionCount++
	p.addOccupiedSlots(class, 1)
	return class, true
}

func (p *workerPool) addOccupiedSlots(class TaskClass, delta int) {
	p.slots.occupiedCounts[class] += delta
	p.counters.InFlight[class].Add(int64(delta))
}

// acquireRateToken takes a token from all limiters, or sets a timer for the next one. It requires p.mu.
func (p *workerPool) acquireRateToken() bool {
	if p.isRateLimited {
		return false
	}
	limiters := p.getRateLimiters()
	for _, limiter := range limiters {
		if limiter == nil {
			continue
		}
		if tokens := limiter.Tokens(); tokens < 1 {
			p.isRateLimited = true
			seconds := (1 - tokens) / float64(limiter.Limit())
			p.tokenTimer.Reset(time.Duration(math.Ceil(seconds * float64(time.Second))))
			return false
		}
	}
	for _, limiter := range limiters {
		if limiter != nil {
			limiter.Allow()
		}
	}
	return true
}
