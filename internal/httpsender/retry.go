package httpsender

import (
	"context"
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// RetryPolicy is implemented by delivery.Policy.
type RetryPolicy interface {
	// NextDelay returns the delay after attemptCount failed attempts, or false if the retries are exhausted.
	NextDelay(attemptCount int, retryAfter time.Duration) (time.Duration, bool)
}

// Error describes the last attempt at an event that was not delivered.
type Error struct {
	Result
	AttemptCount int
	// ContextErr is set if the context ended the retries.
	ContextErr error
}

func (e *Error) Error() string {
	message := e.String()
	if e.AttemptCount != 1 {
		message += fmt.Sprintf(", after %d attempts", e.AttemptCount)
	}
	if e.ContextErr != nil {
		message = e.ContextErr.Error() + ": " + message
	}
	return message
}

func (e *Error) Unwrap() error { return e.ContextErr }

// SendWithRetries waits in memory between attempts. After at least one attempt, its error is an *Error.
func (s *Sender) SendWithRetries(ctx context.Context, e *cloudevent.Event, policy RetryPolicy) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for attemptCount := 1; ; attemptCount++ {
		result := s.Send(e, 0)
		if result.IsDelivered() {
			return nil
		}
		delay, hasRetries := policy.NextDelay(attemptCount, result.RetryAfter)
		if !hasRetries || !result.IsRetryable() {
			return &Error{Result: result, AttemptCount: attemptCount}
		}
		if !wait.SleepContext(ctx, delay) {
			return &Error{Result: result, AttemptCount: attemptCount, ContextErr: ctx.Err()}
		}
	}
}
