package offsets

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/format"
)

func newEmptyTracker() *Tracker { return NewTracker(format.Commit{TopicID: "AAAAAAAAAAAAAAAAAAAAAA"}) }

// restoreFromCommit returns the tracker that a new owner would start with.
func restoreFromCommit(t *testing.T, tracker *Tracker) *Tracker {
	t.Helper()
	offset, metadata := tracker.EncodeCommit()
	commit, err := format.DecodeCommit(tracker.topicID, offset, metadata)
	if err != nil || len(metadata) >= 3000 {
		t.Fatalf("metadata: actual %d bytes and error %v, expected fewer than 3,000 and no error", len(metadata), err)
	}
	return NewTracker(commit)
}

func listUnreadOffsets(tracker *Tracker, endOffset int64) (offsets []int64) {
	for offset := tracker.SeekUnread(0); offset < endOffset; offset = tracker.SeekUnread(offset + 1) {
		offsets = append(offsets, offset)
	}
	return offsets
}

func newLargestRetryState() format.RetryState {
	now := format.NewUnixMillis(time.Now())
	return format.RetryState{AttemptCount: math.MaxInt32, FirstAttemptAt: now, DueAt: now}
}

// Records are read and acknowledged at random, with occasional crashes.
func TestCommitListsExactlyTheUnacknowledgedOffsets(t *testing.T) {
	const endOffset = 400
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		tracker, minOffset := newEmptyTracker(), int64(0)
		var pending, expected []int64
		for offset := range int64(endOffset) {
			expected = append(expected, offset)
		}
		for len(expected) > 0 {
			switch step := random.IntN(40); {
			case step == 0:
				tracker, minOffset, pending = restoreFromCommit(t, tracker), 0, nil
			case step < 22 && tracker.SeekUnread(minOffset) < endOffset:
				offset := tracker.SeekUnread(minOffset)
				tracker.tryMarkPending(offset)
				pending, minOffset = append(pending, offset), offset+1
			case len(pending) > 0:
				i := random.IntN(len(pending))
				tracker.Acknowledge(pending[i])
				expected = slices.DeleteFunc(expected, func(offset int64) bool { return offset == pending[i] })
				pending = slices.Delete(pending, i, i+1)
			}
			actual, backlog := listUnreadOffsets(restoreFromCommit(t, tracker), endOffset), tracker.CountBacklog(endOffset)
			if !slices.Equal(actual, expected) || backlog != int64(len(expected)) {
				t.Fatalf("seed %d: actual %v and backlog %d, expected %v", seed, actual, backlog, expected)
			}
		}
	}
}

func TestAdmissionStopsBeforeMetadataOverflows(t *testing.T) {
	for _, delta := range []int64{1, 200, 1 << 30} {
		tracker := newEmptyTracker()
		var pendingCount int64
		for tracker.tryMarkPending(pendingCount * delta) {
			pendingCount++
		}
		restoreFromCommit(t, tracker)
		if pendingCount < 300 {
			t.Errorf("delta %d: actual %d pending records, expected at least 300", delta, pendingCount)
		}
	}
}

func TestOrderedCommitHasSpaceForAFailureOfEveryKey(t *testing.T) {
	for _, recordsPerKey := range []int64{1, 3, 50} {
		tracker, keyCount := newEmptyTracker(), 0
		tracker.ReserveRetryStates(1)
		tracker.SetBreakerOpenedAt(time.Now())
		for offset := int64(0); tracker.tryMarkPending(offset); offset++ {
			if offset%recordsPerKey == 0 {
				keyCount++
				tracker.ReserveRetryStates(keyCount + 1)
				tracker.SetRetryState(offset, newLargestRetryState())
			}
		}
		if actual := restoreFromCommit(t, tracker).CountRetryStates(); actual != int64(keyCount) {
			t.Errorf("retry states: actual %d, expected %d", actual, keyCount)
		}
	}
}

func TestCommitFitsWhenOrderingIsEnabledOnAFullTracker(t *testing.T) {
	tracker := newEmptyTracker()
	for offset := int64(0); tracker.tryMarkPending(offset); offset += 200 {
		tracker.SetRetryState(offset, newLargestRetryState())
	}
	tracker.SetBreakerOpenedAt(time.Now())
	if _, metadata := tracker.EncodeCommit(); len(metadata) > 4096 {
		t.Errorf("metadata: actual %d bytes, expected at most 4,096", len(metadata))
	}
}
