package delivery

import (
	"math"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

func TestBackoff(t *testing.T) {
	for name, c := range map[string]struct {
		policy   Policy
		expected []time.Duration // before retries 1, 2, 3, 64 and the highest possible
	}{
		"exponential": {
			Policy{Delay: 200 * ms, MaxDelay: time.Hour},
			[]time.Duration{200 * ms, 400 * ms, 800 * ms, time.Hour, time.Hour},
		},
		"linear": {
			Policy{Linear: true, Delay: 200 * ms, MaxDelay: time.Hour},
			[]time.Duration{200 * ms, 400 * ms, 600 * ms, 12800 * ms, time.Hour},
		},
		"capped": {
			Policy{Delay: 200 * ms, MaxDelay: 500 * ms},
			[]time.Duration{200 * ms, 400 * ms, 500 * ms, 500 * ms, 500 * ms},
		},
		"no delay": {
			Policy{MaxDelay: time.Hour}, make([]time.Duration, 5),
		},
	} {
		var actual []time.Duration
		for _, n := range []int{1, 2, 3, 64, math.MaxInt32} {
			actual = append(actual, c.policy.getBackoff(n))
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%s: actual %v, expected %v", name, actual, c.expected)
		}
	}
}

func TestNextDelay(t *testing.T) {
	policy := Policy{Retries: 3, Delay: time.Second, MaxDelay: 4100 * ms, MaxRetryAfter: time.Minute}
	for _, c := range []struct {
		attemptCount                 int
		retryAfter, minimum, maximum time.Duration // a maximum of 0 means that the retries are exhausted
	}{
		{1, 0, time.Second, 1100 * ms},
		{3, 0, 4 * time.Second, 4100 * ms}, // MaxDelay also limits the jitter
		{1, 30 * time.Second, 30 * time.Second, 30 * time.Second},
		{1, time.Hour, time.Minute, time.Minute},
		{2, ms, 2 * time.Second, 2200 * ms},
		{4, 0, 0, 0},
	} {
		distinctDelays := map[time.Duration]bool{}
		for range 200 {
			delay, ok := policy.NextDelay(c.attemptCount, c.retryAfter)
			distinctDelays[delay] = true
			if ok != (c.maximum > 0) || delay < c.minimum || delay > c.maximum {
				t.Fatalf("actual %s and %t, expected %+v", delay, ok, c)
			}
		}
		if c.minimum < c.maximum && len(distinctDelays) == 1 {
			t.Errorf("%+v: actual %v, expected jitter", c, distinctDelays)
		}
	}
}
