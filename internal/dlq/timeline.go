package dlq

import (
	"slices"
	"time"
)

const maxBuckets = 96

// bucketSteps are in seconds. Each divides the next, so that buckets can be merged.
var bucketSteps = []int64{1, 5, 30, 60, 300, 1800, 3600, 6 * 3600, 24 * 3600}

// Timeline counts dead letters in up to 96 equal time intervals.
type Timeline struct {
	// Start is in Unix seconds, and Step in seconds.
	Start  int64   `json:"start"`
	Step   int64   `json:"step"`
	Counts []int64 `json:"counts"`
}

func (t *Timeline) add(position time.Time) {
	second := max(0, position.Unix())
	if t.Counts == nil {
		t.Start, t.Step, t.Counts = second, bucketSteps[0], []int64{0}
	}
	getLastStart := func() int64 { return t.Start + t.Step*int64(len(t.Counts)-1) }
	for max(getLastStart(), second)/t.Step-min(t.Start, second)/t.Step >= maxBuckets {
		t.mergeBuckets()
	}
	for ; second < t.Start; t.Start -= t.Step {
		t.Counts = slices.Insert(t.Counts, 0, 0)
	}
	for second >= getLastStart()+t.Step {
		t.Counts = append(t.Counts, 0)
	}
	t.Counts[(second-t.Start)/t.Step]++
}

func (t *Timeline) mergeBuckets() {
	step := 2 * t.Step
	if i := slices.Index(bucketSteps, t.Step); i >= 0 && i+1 < len(bucketSteps) {
		step = bucketSteps[i+1]
	}
	start := t.Start / step * step
	counts := make([]int64, (t.Start+t.Step*int64(len(t.Counts)-1)-start)/step+1)
	for i, count := range t.Counts {
		counts[(t.Start+t.Step*int64(i)-start)/step] += count
	}
	*t = Timeline{start, step, counts}
}
