package httpsender

import (
	"math"

	"golang.org/x/time/rate"
)

// NewRateLimiter returns a limiter that allows at most perSecond requests in any second. 0 means no limit.
func NewRateLimiter(perSecond float64) *rate.Limiter {
	if perSecond == 0 {
		return rate.NewLimiter(rate.Inf, 1)
	}
	// The burst compensates for late timers, and is subtracted from the steady rate. So is
	// another 1%, because latency varies and the destination counts requests when they arrive.
	burst := math.Floor(min(perSecond/100, 1e6))
	return rate.NewLimiter(rate.Limit(0.99*perSecond-burst), int(burst)+1)
}
