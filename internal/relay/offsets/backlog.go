package offsets

import (
	"cmp"
	"context"
	"time"

	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// Backlog is the events that are neither delivered nor dead letters yet.
type Backlog struct {
	// EventCount counts all of them, and WaitingCount those that have failed and wait for another attempt.
	EventCount   int64 `json:"backlog"`
	WaitingCount int64 `json:"waiting"`
	// Oldest is when the oldest was accepted or, once it has failed, first attempted.
	Oldest time.Time `json:"oldest,omitzero"`
	// BreakerOpenedAt is when the circuit breaker opened, unless it is closed.
	BreakerOpenedAt time.Time `json:"outageSince,omitzero"`
}

// CountBacklog counts up to the end offsets of Load or the last UpdateEndOffsets. It does not set Oldest.
func (m *Manager) CountBacklog() (b Backlog) {
	for _, t := range m.Topics() {
		for _, p := range t.Partitions {
			pendingCount, waitingCount := p.Tracker.CountBacklog(p.EndOffset()), p.Tracker.CountRetryStates()
			if t == m.Retry {
				waitingCount = pendingCount
			}
			b.EventCount += pendingCount
			b.WaitingCount += waitingCount
			b.BreakerOpenedAt = cmp.Or(b.BreakerOpenedAt, p.Tracker.BreakerOpenedAt())
		}
	}
	return b
}

// FindOldestTime reads each partition's first unacknowledged record. It returns zero if there is none.
func (m *Manager) FindOldestTime(ctx context.Context) (oldest time.Time) {
	for _, t := range m.Topics() {
		for i, p := range t.Partitions {
			offset, _ := p.Tracker.EncodeCommit()
			if offset >= p.observedEnd.Offset {
				continue
			}
			if offset != p.headOffset || p.headTime.IsZero() {
				head := t.FetchRecord(ctx, int32(i), offset)
				if head == nil {
					continue // the other partitions determine the time
				}
				p.headOffset, p.headTime = offset, cmp.Or(format.GetFirstAttemptTime(&head.Message), head.Timestamp)
			}
			if oldest.IsZero() || p.headTime.Before(oldest) {
				oldest = p.headTime
			}
		}
	}
	return oldest
}
