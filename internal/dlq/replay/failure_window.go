package replay

import (
	"fmt"
	"sync"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// failureWindowSize is the number of a target's last results that Limits.MaxFailures applies to.
const failureWindowSize = 100

// failureWindow tracks the results of one target, and aborts it after too many failures.
type failureWindow struct {
	mu          sync.Mutex
	resultCount int
	isFailure   [failureWindowSize]bool // a ring buffer
	isAborted   bool
	blockedKeys map[string]bool // the keys whose earlier event has failed
}

func newFailureWindow() *failureWindow { return &failureWindow{blockedKeys: map[string]bool{}} }

// allowsKey reports whether an event with the ordering key may be sent.
func (w *failureWindow) allowsKey(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.isAborted && !w.blockedKeys[key]
}

func (w *failureWindow) getResultCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.resultCount
}

// recordResult returns a reason if this result aborts the target.
func (w *failureWindow) recordResult(task *replayTask, state dlq.State, failure error, maxFailures int) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state == dlq.Queued && failure == nil {
		return "" // the wait for its result was cancelled
	}
	w.isFailure[w.resultCount%failureWindowSize] = failure != nil
	w.resultCount++
	if failure == nil || w.isAborted {
		return ""
	}
	if state == dlq.Unresolved && task.key != "" {
		w.blockedKeys[task.key] = true
	}
	failureCount := 0
	for _, isFailure := range w.isFailure {
		if isFailure {
			failureCount++
		}
	}
	var abortReason string
	if task.isCanary {
		abortReason = "a canary failed"
	} else if failureCount >= maxFailures {
		abortReason = fmt.Sprintf("%d of the last %d events failed", failureCount, min(w.resultCount, failureWindowSize))
	}
	w.isAborted = abortReason != ""
	return abortReason
}
