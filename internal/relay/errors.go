package relay

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// An error is persistent once it has recurred for persistenceThreshold, and resolved after resolvedTimeout without it.
	persistenceThreshold = 5 * time.Second
	resolvedTimeout      = 12 * time.Second
	logInterval          = time.Minute
)

// errorTracker tracks the errors of operations that are retried indefinitely, such as joining, fetching and committing.
type errorTracker struct {
	log *slog.Logger

	mu                        sync.Mutex
	err                       error
	firstAt, lastAt, loggedAt time.Time
}

func (t *errorTracker) recordError(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.lastAt) > resolvedTimeout {
		t.firstAt = now
	}
	t.err, t.lastAt = err, now
	if t.firstAt.Equal(now) || now.Sub(t.loggedAt) > logInterval {
		t.loggedAt = now
		t.log.Warn("retrying after an error", "reason", "OperationFailed", "error", err)
	}
}

// getPersistentError returns the error that prevents delivery, or nil.
func (t *errorTracker) getPersistentError() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastAt.Sub(t.firstAt) < persistenceThreshold || time.Since(t.lastAt) > resolvedTimeout {
		return nil
	}
	return t.err
}
