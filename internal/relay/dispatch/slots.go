package dispatch

import (
	"time"

	"github.com/gammazero/deque"
)

// TaskClass determines a task's share of the slots, which are the requests that may be in flight.
type TaskClass uint8

// The classes, from the highest priority to the lowest.
const (
	// FirstAttempt is an event from a primary partition that has not failed.
	FirstAttempt TaskClass = iota
	// Retry includes replays.
	Retry
	// SlowRetry is an event whose last attempt took slowAttemptDuration or longer.
	SlowRetry
	TaskClassCount
)

// String returns the class's label value in metrics.
func (c TaskClass) String() string { return [...]string{"first_attempt", "retry", "slow_retry"}[c] }

const (
	slowAttemptDuration = time.Second
	// maxSlowQueueTime is how long the next slow retry may have waited before further ones return to the retry topic.
	maxSlowQueueTime = time.Second
)

// slotPercentages are the shares of the slots to which the classes are entitled. A class can borrow unused ones.
var slotPercentages = [TaskClassCount]int{FirstAttempt: 70, Retry: 20, SlowRetry: 10}

// maxSlowRetryPercentage is the occupancy up to which slow retries can borrow slots.
// A request cannot be preempted, so the remaining slots must stay free for the events that arrive next.
const maxSlowRetryPercentage = 75

func (t *task) getClass() TaskClass {
	switch {
	case t.WasSlow:
		return SlowRetry
	case t.worker.Kind == PrimaryPartition && t.AttemptCount == 0:
		return FirstAttempt
	}
	return Retry
}

// slotScheduler selects the class that gets the next free slot. It is not safe for concurrent use.
type slotScheduler struct {
	queues         [TaskClassCount]deque.Deque[*task]
	occupiedCounts [TaskClassCount]int
	selectionCount int
}

func (s *slotScheduler) countOccupiedSlots() int {
	return s.occupiedCounts[FirstAttempt] + s.occupiedCounts[Retry] + s.occupiedCounts[SlowRetry]
}

// selectClass prefers a class that occupies less than its share of slotCount. It returns false if no task may start.
func (s *slotScheduler) selectClass(slotCount int) (TaskClass, bool) {
	// While requests are fast or limited by rate, all classes are below their shares. They then also get shares of
	// the selections: every fifth one prefers a retry, and every second of those a slow one.
	order := [...]TaskClass{FirstAttempt, Retry, SlowRetry}
	switch (s.selectionCount + 1) % 10 {
	case 5:
		order = [...]TaskClass{Retry, SlowRetry, FirstAttempt}
	case 0:
		order = [...]TaskClass{SlowRetry, Retry, FirstAttempt}
	}
	for _, class := range order {
		if s.queues[class].Len() > 0 && 100*s.occupiedCounts[class] < slotPercentages[class]*slotCount {
			return class, true
		}
	}
	for class := range TaskClassCount {
		canBorrow := class != SlowRetry || 100*(s.countOccupiedSlots()+1) <= maxSlowRetryPercentage*slotCount
		if s.queues[class].Len() > 0 && canBorrow {
			return class, true
		}
	}
	return 0, false
}

// isSlowQueueFull reports whether more slow retries are due than the slots can serve.
func (s *slotScheduler) isSlowQueueFull(slotCount int) bool {
	queue := &s.queues[SlowRetry]
	return slotCount > 0 && queue.Len() >= slotCount && time.Since(queue.Front().queuedAt) > maxSlowQueueTime
}
