// Package delivery sends CloudEvents over HTTP, and retries them with the policy that a Relay uses.
package delivery

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Policy defines how often and when a failed event is retried.
type Policy struct {
	// Retries counts the attempts after the first.
	Retries int
	// Linear makes the delay before retry n Delay·n instead of Delay·2^(n-1).
	Linear bool
	Delay  time.Duration
	// MaxDelay defaults to an hour, or to Delay if that is longer.
	MaxDelay time.Duration
	// MaxRetryAfter is the longest delay that a Retry-After header can request.
	MaxRetryAfter time.Duration
}

// DefaultPolicy is the policy of a Relay whose DeliverySpec sets nothing.
var DefaultPolicy = Policy{
	Retries: 10, Delay: 200 * time.Millisecond, MaxDelay: time.Hour, MaxRetryAfter: 10 * time.Minute,
}

// NextDelay returns the delay after attemptCount failed attempts, with up to 10% jitter, or false if
// the retries are exhausted. retryAfter is the last response's Retry-After header, or 0.
func (p Policy) NextDelay(attemptCount int, retryAfter time.Duration) (time.Duration, bool) {
	if attemptCount > p.Retries {
		return 0, false
	}
	delay := p.getBackoff(max(attemptCount, 1))
	delay += min(rand.N(delay/10+1), p.getMaxDelay()-delay)
	return max(delay, min(retryAfter, p.MaxRetryAfter)), true
}

func (p Policy) getMaxDelay() time.Duration { return cmp.Or(p.MaxDelay, max(time.Hour, p.Delay)) }

// getBackoff returns the delay before retry n = 1, 2, …, without jitter.
func (p Policy) getBackoff(n int) time.Duration {
	factor := time.Duration(n)
	if !p.Linear {
		factor = 1 << min(n-1, 62)
	}
	if p.Delay > p.getMaxDelay()/factor { // the product could overflow
		return p.getMaxDelay()
	}
	return p.Delay * factor
}
