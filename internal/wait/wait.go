// Package wait has the helpers for loops that wait: a cancellable sleep, polling, and non-blocking notification.
package wait

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// SleepContext sleeps for d or until ctx is cancelled. It returns false if ctx is cancelled.
func SleepContext(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

var errNotDone = errors.New("the condition is not met")

// PollUntil calls isDone, with delays from policy between the calls, until it returns true.
// It returns false if ctx is cancelled or timeout elapses first. timeout must be positive.
func PollUntil(ctx context.Context, policy backoff.BackOff, timeout time.Duration, isDone func() bool) bool {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		if isDone() {
			return struct{}{}, nil
		}
		return struct{}{}, errNotDone
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(timeout))
	return err == nil
}

// Notify sends to c without blocking. c must have a capacity of 1, so that pending notifications are coalesced.
func Notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// TimeUntilNextTick returns the time until the wall clock is a multiple of period.
// Loops with the same period then run together, so that their requests can be coalesced.
func TimeUntilNextTick(period time.Duration) time.Duration {
	return time.Until(time.Now().Truncate(period).Add(period))
}
