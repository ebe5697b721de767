package retrystore

import (
	"math/bits"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
)

// TierCount is the number of delay tiers, each of which is a partition of the retry topic.
const TierCount = 16

// baseTierDelay doubles with each tier. Tier 0 has the delays that the dispatcher handles with a timer.
const baseTierDelay = dispatch.MaxInMemoryDelay / 2

// selectTier returns the highest tier whose delay does not exceed delay.
func selectTier(delay time.Duration) int32 {
	return int32(min(TierCount-1, bits.Len64(uint64(max(delay, baseTierDelay)/baseTierDelay))-1))
}

// GetTierDelay returns how long a tier delays each of its records.
func GetTierDelay(tier int32) time.Duration {
	if tier == 0 {
		return 0
	}
	return baseTierDelay << tier
}
