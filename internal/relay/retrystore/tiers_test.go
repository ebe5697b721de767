package retrystore

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
)

func TestTiersNeverDelayPastTheDueTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10000 {
		delay := time.Duration(random.Int64N(int64(time.Hour))) >> random.IntN(20)
		remaining, requeueCount := delay, 0
		for ; remaining >= dispatch.MaxInMemoryDelay; requeueCount++ {
			remaining -= GetTierDelay(selectTier(remaining))
		}
		if remaining < 0 || requeueCount > TierCount || selectTier(remaining) != 0 {
			t.Fatalf("delay %s: actual %s remaining after %d requeues, expected a delay of tier 0 after at most %d",
				delay, remaining, requeueCount, TierCount)
		}
	}
	actual := [...]int32{selectTier(-time.Second), selectTier(365 * 24 * time.Hour)}
	if expected := [...]int32{0, TierCount - 1}; actual != expected {
		t.Errorf("tiers of a past time and of a year: actual %v, expected %v", actual, expected)
	}
}
