package delivery

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestScheduleDescription(t *testing.T) {
	for policy, expected := range map[Policy]string{
		DefaultPolicy: "10, after 200ms, 400ms, 800ms, 1.6s, 3.2s, 6.4s, 12.8s, 25.6s, 51.2s, 1m42.4s (3m24.6s in total",

		{Retries: 4, Linear: true, Delay: 20 * time.Minute}:           "4, after 20m, 40m, 1h, 1h (3h in total",
		{Retries: 100, Delay: time.Second, MaxDelay: 4 * time.Second}: "and 85 more of up to 4s (6m35s in total",
		{Retries: 20, Delay: time.Second}:                             "and 5 more of up to 1h (9h8m15s in total",
		{Retries: math.MaxInt32, Delay: time.Hour}:                    "more of up to 1h (245147 years in total",
		{Retries: math.MaxInt32}:                                      "2147483632 more of up to 0s (0s in total",
		{}:                                                            "none: the first failure is dead-lettered",
	} {
		if actual := policy.String(); !strings.Contains(actual, expected) {
			t.Errorf("actual %q, expected it to contain %q", actual, expected)
		}
	}
}
