package offsets

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// maxPendingBytes keeps a commit's metadata under 3,000 bytes after base64. Kafka allows 4,096.
const maxPendingBytes = 2150

// Tracker records which offsets of one partition are acknowledged. They are acknowledged
// in any order, so it stores the highest offset that was read and the pending ones below it.
type Tracker struct {
	topicID      string
	acknowledged chan struct{}

	mu         sync.Mutex
	nextOffset int64
	// pending were read and are not acknowledged. They are ascending.
	pending []int64
	// restored were pending in the last commit and are not read again yet. They are above all of pending.
	restored    []int64
	retryStates map[int64]format.RetryState
	// reservedStateCount is how many retry states the commit metadata must have space for.
	reservedStateCount int
	breakerOpenedAt    format.UnixMillis
}

// NewTracker returns a Tracker that continues from commit.
func NewTracker(commit format.Commit) *Tracker {
	t := &Tracker{
		topicID: commit.TopicID, acknowledged: make(chan struct{}, 1), nextOffset: commit.NextOffset,
		restored: commit.PendingOffsets, retryStates: map[int64]format.RetryState{}, breakerOpenedAt: commit.BreakerOpenedAt,
	}
	maps.Copy(t.retryStates, commit.RetryStates)
	return t
}

// EncodeCommit returns the lowest unacknowledged offset, and the metadata that describes the later ones.
func (t *Tracker) EncodeCommit() (offset int64, metadata string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return format.Commit{
		TopicID: t.topicID, PendingOffsets: slices.Concat(t.pending, t.restored), NextOffset: t.nextOffset,
		RetryStates: t.retryStates, BreakerOpenedAt: t.breakerOpenedAt,
	}.Encode()
}

// CountBacklog returns the number of unacknowledged records below endOffset.
func (t *Tracker) CountBacklog(endOffset int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, endOffset-t.nextOffset) + int64(len(t.pending)+len(t.restored))
}

// CountRetryStates returns the number of records that wait in this partition for a retry.
func (t *Tracker) CountRetryStates() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.retryStates))
}

// BreakerOpenedAt returns when the circuit breaker opened, or zero if it is closed.
func (t *Tracker) BreakerOpenedAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.breakerOpenedAt.Time()
}

// SetBreakerOpenedAt stores the time in the next commit.
func (t *Tracker) SetBreakerOpenedAt(openedAt time.Time) (hasChanged bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := t.breakerOpenedAt
	t.breakerOpenedAt = format.NewUnixMillis(openedAt)
	return t.breakerOpenedAt != previous
}

// ReserveRetryStates makes MarkPending leave space for stateCount retry states in the commit metadata.
func (t *Tracker) ReserveRetryStates(stateCount int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reservedStateCount = stateCount
}

// SetRetryState stores the state of a pending offset in the next commit.
func (t *Tracker) SetRetryState(offset int64, state format.RetryState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retryStates[offset] = state
}

// GetRetryState returns false for a record that has not failed in this partition.
func (t *Tracker) GetRetryState(offset int64) (format.RetryState, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	state, ok := t.retryStates[offset]
	return state, ok
}

// NextOffset returns the offset after the highest one that was read.
func (t *Tracker) NextOffset() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nextOffset
}

// Truncate removes every offset from endOffset on, because the log now has other records there.
// Call it before the first read.
func (t *Tracker) Truncate(endOffset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nextOffset = min(t.nextOffset, endOffset)
	t.restored = slices.DeleteFunc(t.restored, func(offset int64) bool { return offset >= endOffset })
	maps.DeleteFunc(t.retryStates, func(offset int64, _ format.RetryState) bool { return offset >= endOffset })
}

// SeekUnread returns the first offset from minOffset on that must still be read.
// It drops the restored offsets below minOffset, because the log no longer has them.
func (t *Tracker) SeekUnread(minOffset int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.restored) > 0 && t.restored[0] < minOffset {
		t.restored = t.restored[1:]
	}
	if len(t.restored) > 0 {
		return t.restored[0]
	}
	return max(t.nextOffset, minOffset)
}

// MarkPending marks the offset that SeekUnread returned as read. It blocks while
// the commit metadata has no space for it, and returns false if ctx is cancelled first.
func (t *Tracker) MarkPending(ctx context.Context, offset int64) bool {
	for !t.tryMarkPending(offset) {
		select {
		case <-t.acknowledged:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (t *Tracker) tryMarkPending(offset int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.restored) > 0 {
		t.restored = t.restored[1:]
	} else if len(t.pending) > 0 {
		maxDeltaBytes := (bits.Len64(uint64(offset+1-t.pending[0])) + 6) / 7 // as a varint
		if (len(t.pending)+1)*maxDeltaBytes+t.reservedStateCount*format.MaxRetryStateBytes > maxPendingBytes {
			return false
		}
	}
	t.pending, t.nextOffset = append(t.pending, offset), max(t.nextOffset, offset+1)
	return true
}

// Acknowledge marks a pending offset as complete, so that it is not read again after the next commit.
func (t *Tracker) Acknowledge(offset int64) {
	t.mu.Lock()
	if i, found := slices.BinarySearch(t.pending, offset); found {
		t.pending = slices.Delete(t.pending, i, i+1)
		delete(t.retryStates, offset)
	}
	t.mu.Unlock()
	wait.Notify(t.acknowledged)
}
