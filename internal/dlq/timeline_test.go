package dlq

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestTimelineCountsEachDeadLetterInItsBucket(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var timeline Timeline
		times := make([]int64, 200)
		for i := range times {
			times[i] = 1e9 + random.Int64N(1<<seed)
			timeline.add(time.Unix(times[i], 0))
		}
		for _, second := range times {
			timeline.Counts[(second-timeline.Start)/timeline.Step]--
		}
		if len(timeline.Counts) > maxBuckets || strings.Trim(fmt.Sprint(timeline.Counts), "[0 ]") != "" {
			t.Fatalf("seed %d: actual %+v, expected at most %d counts, all 0", seed, timeline, maxBuckets)
		}
	}
}
