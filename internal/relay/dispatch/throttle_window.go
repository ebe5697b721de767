package dispatch

import (
	"math"
	"time"
)

const (
	minWindowDuration, maxWindowDuration           = time.Second, 10 * time.Second
	minWindowRequests, minRequestsWithoutRejection = 20, 3
	// minExcessRejections keeps a few events from starting the throttle.
	minExcessRejections = 10
	// A window ends early once it has overloadRejections, at an acceptance below overloadAcceptance.
	overloadRejections, overloadAcceptance = 50, 0.5
	// A subscriber that accepts no request is probed for twice its Retry-After, within these bounds.
	minProbeDuration, maxProbeDuration = 5 * time.Second, time.Minute
)

// requestKind separates the events whose last attempt was throttled. If events cause the
// rejections, all of those are rejected again, so their share does not indicate the load.
type requestKind uint8

const (
	ordinaryRequest requestKind = iota
	throttledRetry
	requestKindCount
)

// rejectionShares has a fraction from 0 to 1 for each requestKind.
type rejectionShares [requestKindCount]float64

// throttleWindow counts the requests and rejections of a period with a constant rate.
type throttleWindow struct {
	startedAt                      time.Time
	duration                       time.Duration
	requestCounts, rejectionCounts [requestKindCount]float64
	maxRetryAfter, maxLatency      time.Duration
	hasAcceptedResponse            bool
	// minDuration lets most rejections arrive in the window of their request.
	minDuration time.Duration
	// isRateIncreasing means that the rate is below the capacity, as far as is known.
	isRateIncreasing bool
}

func (w *throttleWindow) newNextWindow(now time.Time, isRateIncreasing bool) throttleWindow {
	return throttleWindow{
		startedAt: now, minDuration: min(4*w.maxLatency, maxWindowDuration), isRateIncreasing: isRateIncreasing,
	}
}

func (w *throttleWindow) addRejection(kind requestKind, latency, retryAfter time.Duration) {
	w.rejectionCounts[kind] = min(w.rejectionCounts[kind]+1, w.requestCounts[kind])
	w.maxLatency, w.maxRetryAfter = max(w.maxLatency, latency), max(w.maxRetryAfter, retryAfter)
}

func (w *throttleWindow) countRequests() float64 {
	return w.requestCounts[ordinaryRequest] + w.requestCounts[throttledRetry]
}

func (w *throttleWindow) countRejections() float64 {
	return w.rejectionCounts[ordinaryRequest] + w.rejectionCounts[throttledRetry]
}

// isRejectingAll reports whether every request was rejected, apart from those whose rejection can still arrive.
func (w *throttleWindow) isRejectingAll() bool {
	return !w.hasAcceptedResponse && w.countRejections() > 0 &&
		w.countRequests()-w.countRejections() <= 1+w.getRequestRate()*w.maxLatency.Seconds()
}

// countAcceptedRequests includes the requests in flight, unless every request is rejected.
func (w *throttleWindow) countAcceptedRequests() float64 {
	if w.isRejectingAll() {
		return 0
	}
	return w.countRequests() - w.countRejections()
}

func (w *throttleWindow) getRequestRate() float64 {
	return w.countRequests() / max(w.duration, time.Millisecond).Seconds()
}

// countExpectedAcceptances returns how many requests would be accepted if the given shares were rejected.
func (w *throttleWindow) countExpectedAcceptances(shares rejectionShares) (count float64) {
	for kind, share := range shares {
		count += w.requestCounts[kind] * (1 - share)
	}
	return count
}

func (w *throttleWindow) countExcessRejections(baseline rejectionShares) float64 {
	return w.countExpectedAcceptances(baseline) - w.countAcceptedRequests()
}

// getAcceptance returns the accepted fraction of the requests that baseline does not explain as rejected.
func (w *throttleWindow) getAcceptance(baseline rejectionShares) float64 {
	if expected := w.countExpectedAcceptances(baseline); expected > w.countAcceptedRequests() {
		return w.countAcceptedRequests() / expected
	}
	return 1
}

// isComplete reports whether the window is long enough to measure the accepted rate.
func (w *throttleWindow) isComplete(baseline rejectionShares, isThrottling bool) bool {
	switch {
	case w.duration < max(minWindowDuration, w.minDuration):
		return false
	case isThrottling && w.getAcceptance(baseline) == 0:
		return w.duration >= min(max(2*w.maxRetryAfter, minProbeDuration), maxProbeDuration)
	case w.duration >= maxWindowDuration, isThrottling && w.countExcessRejections(baseline) >= minExcessRejections/2:
		return true
	case !isThrottling && w.getAcceptance(baseline) < startAcceptance:
		return w.countExcessRejections(baseline) >= minExcessRejections
	}
	// Fewer requests suffice without a rejection, so that a low rate can grow quickly.
	return !isThrottling || w.countRequests() >= minWindowRequests ||
		w.isRateIncreasing && w.countRequests() >= minRequestsWithoutRejection && w.countRejections() == 0
}

// isOverloaded reports whether so many requests are rejected that the rate must be reduced before the window ends.
func (w *throttleWindow) isOverloaded(baseline rejectionShares, currentRate float64) bool {
	return w.countRejections() > 0 && (currentRate == 0 || currentRate > probeRate) &&
		w.countExcessRejections(baseline) >= overloadRejections && w.getAcceptance(baseline) < overloadAcceptance
}

// isIndependentOfRate reports whether the share of rejections is about the same as in the
// window before a rate reduction. If load caused them, the acceptance rises as much as the rate falls.
func (w *throttleWindow) isIndependentOfRate(
	before *throttleWindow, baseline rejectionShares, currentRate float64,
) bool {
	if w.getAcceptance(baseline) == 0 {
		return currentRate <= probeRate
	}
	if min(w.duration, before.duration) < minWindowDuration || before.getAcceptance(baseline) == 0 {
		return false
	}
	shares := w.mergeShares(before)
	for kind, count := range before.requestCounts {
		if count > 0 {
			shares[kind] = before.rejectionCounts[kind] / count
		}
	}
	accepted, expected := w.countAcceptedRequests(), w.countExpectedAcceptances(shares)
	tolerance := math.Sqrt(min(before.getRequestRate()/w.getRequestRate(), 1/before.getAcceptance(baseline)))
	// Significantly fewer accepted requests mean that the capacity has fallen.
	return accepted < expected*tolerance && accepted > expected/tolerance-2*math.Sqrt(expected)
}

// mergeShares returns the shares of rejections in both windows together.
func (w *throttleWindow) mergeShares(other *throttleWindow) (shares rejectionShares) {
	for kind := range shares {
		requestCount := w.requestCounts[kind] + other.requestCounts[kind]
		shares[kind] = (w.rejectionCounts[kind] + other.rejectionCounts[kind]) / max(1, requestCount)
	}
	return shares
}

// dropOutdatedShares resets each share of baseline that is significantly above the one in this window.
func (w *throttleWindow) dropOutdatedShares(baseline rejectionShares) rejectionShares {
	for kind, share := range baseline {
		expected := w.requestCounts[kind] * (1 - share)
		standardDeviation := math.Sqrt(expected * share)
		if w.requestCounts[kind]-w.rejectionCounts[kind] > expected/startAcceptance+3*standardDeviation+5 {
			baseline[kind] = 0
		}
	}
	return baseline
}
