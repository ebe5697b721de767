package dispatch

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// The acceptance thresholds are fractions of the requests that the subscriber would accept at any rate.
	startAcceptance    = 0.8  // below it, throttling starts
	verifiedAcceptance = 0.9  // from it on, a rate reduction has worked
	increaseAcceptance = 0.97 // from it on, the subscriber has spare capacity

	// reductionFactor sets a reduced rate just below the subscriber's capacity, where no request is rejected for load.
	reductionFactor = 0.9
	// steadyFactor keeps the rate just above the capacity, so that an increase of the capacity is detected.
	steadyFactor = 1.15
	// The factor of consecutive increases grows by growthAcceleration, up to maxGrowthFactor.
	growthAcceleration, maxGrowthFactor = 1.15, 2
	// minPeakRateFraction is the fraction of peakRate below which the cause of the rejections is verified again.
	minPeakRateFraction = 0.8

	// probeRate is the rate while no request is accepted, and minRate the lowest one otherwise.
	probeRate, minRate = 5, 0.2
	// These limit how long an outdated baseline can hide rejections for load.
	baselineTTL, throttledBaselineTTL = 5 * time.Minute, 30 * time.Second
)

// throttle adapts the request rate to a subscriber that responds with 429, or with 503 and Retry-After.
//
//	unlimited → verifying, if many requests are rejected: the rate is reduced to below the accepted rate
//	verifying → steady, if the rejections stop
//	verifying → unlimited, if their share stays the same: the events cause them, and it becomes the baseline
//	steady    → verifying, if the accepted rate falls
//	steady    → unlimited, once the rate is far above the demand
type throttle struct {
	// limiter is nil while the rate is unlimited.
	limiter atomic.Pointer[rate.Limiter]

	// hasAcceptedResponse is that of window. It spares each successful request a second lock.
	hasAcceptedResponse atomic.Bool

	mu     sync.Mutex
	window throttleWindow
	// windowBeforeReduction is set while verifying.
	windowBeforeReduction *throttleWindow
	// isSecondReduction means that one reduction has not changed the share of rejections.
	isSecondReduction bool
	// reducedAt excludes the rejections of requests that were sent at a higher rate.
	reducedAt time.Time
	// baseline is the share of each kind of request that is rejected at any rate.
	baseline       rejectionShares
	baselineExpiry time.Time
	peakRate       float64
	// growthFactor multiplies the rate at the next increase.
	growthFactor float64
	// fallbackRate is a rate that has worked recently. A reduction tries it before any lower one.
	fallbackRate float64
}

// getRate returns the requests per second, or 0 if they are unlimited.
func (t *throttle) getRate() float64 {
	if limiter := t.limiter.Load(); limiter != nil {
		return float64(limiter.Limit())
	}
	return 0
}

// recordRequest counts a request when it starts. Rejections are fast, so
// counting responses instead would overestimate their share at a slow subscriber.
func (t *throttle) recordRequest(kind requestKind, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adjustRateLocked(now)
	t.window.requestCounts[kind]++
}

func (t *throttle) recordAcceptance() {
	if !t.hasAcceptedResponse.Load() {
		t.hasAcceptedResponse.Store(true)
	}
}

func (t *throttle) recordRejection(kind requestKind, startedAt time.Time, retryAfter time.Duration, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !startedAt.Before(t.reducedAt) {
		t.window.addRejection(kind, now.Sub(startedAt), retryAfter)
		t.adjustRateLocked(now)
	}
}

// adjustRate ends the window if it is complete. While it returns true, call it periodically,
// so that a period without requests does not count as part of a window.
func (t *throttle) adjustRate(now time.Time) (isActive bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adjustRateLocked(now)
	return t.getRate() > 0 || t.window.countRejections() > 0
}

func (t *throttle) adjustRateLocked(now time.Time) {
	w, currentRate := &t.window, t.getRate()
	w.duration = now.Sub(w.startedAt)
	if t.hasAcceptedResponse.Load() && !w.hasAcceptedResponse {
		t.handleFirstAcceptance(now)
	}
	if !w.isComplete(t.baseline, currentRate > 0) && !w.isOverloaded(t.baseline, currentRate) {
		return
	}
	acceptance := w.getAcceptance(t.baseline)
	t.baseline = w.dropOutdatedShares(t.baseline)
	before := t.windowBeforeReduction
	t.windowBeforeReduction = nil
	switch {
	case currentRate == 0:
		t.fallbackRate = 0
		if acceptance < startAcceptance && w.countExcessRejections(t.baseline) >= minExcessRejections {
			t.reduceRate(acceptance, now)
		}
	case before != nil && acceptance < verifiedAcceptance:
		t.handleFailedReduction(before, acceptance, now)
	case acceptance >= increaseAcceptance:
		t.increaseRate(currentRate)
	case steadyFactor*acceptance*w.getRequestRate() < minPeakRateFraction*t.peakRate:
		t.reduceRate(acceptance, now)
	default:
		t.growthFactor, t.fallbackRate = 1, 0
		t.setRate(steadyFactor * acceptance * w.getRequestRate())
	}
	if now.After(t.baselineExpiry) {
		t.baseline = rejectionShares{}
	}
	t.window = w.newNextWindow(now, t.growthFactor > 1)
	t.hasAcceptedResponse.Store(false)
}

// handleFirstAcceptance discards what was measured while the subscriber rejected every request.
func (t *throttle) handleFirstAcceptance(now time.Time) {
	if t.baseline[ordinaryRequest] == 1 {
		t.baseline = rejectionShares{}
	}
	if w := &t.window; t.getRate() > 0 && w.duration >= minWindowDuration && w.isRejectingAll() {
		t.window, t.reducedAt, t.growthFactor = w.newNextWindow(now, true), now, maxGrowthFactor
	}
	t.window.hasAcceptedResponse = true
}

// handleFailedReduction attributes the rejections to the events if two consecutive reductions did not change
// their share, or if nothing is accepted. One is not enough, because a subscriber's burst distorts a window.
func (t *throttle) handleFailedReduction(before *throttleWindow, acceptance float64, now time.Time) {
	switch currentRate := t.getRate(); {
	case !t.window.isIndependentOfRate(before, t.baseline, currentRate):
		t.reduceRate(acceptance, now)
	case t.isSecondReduction || acceptance == 0:
		t.baseline, t.baselineExpiry = t.window.mergeShares(before), now.Add(baselineTTL)
		if acceptance == 0 {
			t.baseline = rejectionShares{1, 1}
		}
		t.limiter.Store(nil)
	default:
		t.windowBeforeReduction, t.reducedAt, t.peakRate, t.isSecondReduction = new(t.window), now, 0, true
		t.setRate(t.window.getRequestRate() / 2)
	}
}

func (t *throttle) reduceRate(acceptance float64, now time.Time) {
	perSecond := reductionFactor * acceptance * t.window.getRequestRate()
	isShort := t.window.duration < minWindowDuration
	if perSecond <= t.fallbackRate {
		perSecond, t.fallbackRate = cmp.Or(t.fallbackRate, probeRate), 0
	} else if isShort { // the estimate can be a burst, of which half is a likely rate
		t.fallbackRate = max(t.fallbackRate, t.window.countAcceptedRequests()/2)
	} else {
		t.fallbackRate = 0
	}
	t.windowBeforeReduction, t.reducedAt, t.isSecondReduction = new(t.window), now, false
	t.peakRate, t.growthFactor = 0, 1
	if acceptance == 0 || isShort { // the capacity is unknown, and may be much higher
		t.growthFactor = maxGrowthFactor
	}
	if expiry := now.Add(throttledBaselineTTL); expiry.Before(t.baselineExpiry) {
		t.baselineExpiry = expiry
	}
	t.setRate(perSecond)
}

// increaseRate accelerates with each consecutive increase.
func (t *throttle) increaseRate(currentRate float64) {
	if t.window.getRequestRate() < currentRate/2 {
		t.limiter.Store(nil)
		return
	}
	t.setRate(min(max(t.growthFactor, steadyFactor), maxGrowthFactor) * currentRate)
	t.growthFactor, t.fallbackRate = t.growthFactor*growthAcceleration, currentRate
}

func (t *throttle) setRate(perSecond float64) {
	perSecond = min(max(perSecond, minRate), math.MaxInt32)
	t.peakRate = max(t.peakRate, perSecond)
	// The burst compensates for late timers. The new limiter starts empty, so a change of the rate causes no burst.
	burst := 2 + int(perSecond/50)
	limiter := rate.NewLimiter(rate.Limit(perSecond), burst)
	limiter.AllowN(time.Now(), burst)
	t.limiter.Store(limiter)
}
