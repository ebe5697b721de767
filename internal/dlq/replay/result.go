package replay

import (
	"fmt"
	"strings"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Result is the progress of an execution, or its final counts.
type Result struct {
	// PlannedCount is Preview.Count. The other counts add up to it when the execution has finished.
	PlannedCount int64 `json:"planned"`
	// CompletedCount dead letters were delivered, discarded or restored.
	CompletedCount int64 `json:"done"`
	// QueuedCount events are in the queue of their Relay, which has not delivered them yet.
	QueuedCount int64 `json:"queued"`
	// FailedCount events are unresolved again, as the same or as new dead letters.
	FailedCount int64 `json:"failed"`
	// AlreadyResolvedCount dead letters were changed by another operator first.
	AlreadyResolvedCount int64 `json:"others"`
	// SkippedCount events were not sent, because their target was aborted or an earlier event with their key failed.
	SkippedCount int64 `json:"left"`

	// IsWaitingForLock is true while another operator holds the lock.
	IsWaitingForLock bool `json:"waiting"`
	// AbortReasons has one entry for each aborted target.
	AbortReasons []string `json:"halts"`
	// LastFailure has an event's ID and its error.
	LastFailure string `json:"lastFailure,omitempty"`
	// Unrecorded are the events that were sent, but whose outcome could not be written. The next replay sends them again.
	Unrecorded []UnrecordedEvent `json:"unrecorded,omitempty"`
}

// CountProcessed returns the number of planned dead letters that have a result.
func (r Result) CountProcessed() int64 {
	return r.CompletedCount + r.QueuedCount + r.FailedCount + r.AlreadyResolvedCount + r.SkippedCount
}

// UnrecordedEvent is a dead letter that was sent, and is still unresolved in Kafka.
type UnrecordedEvent struct {
	dlq.Position `json:",inline"`
	ID           string `json:"id"`
	Source       string `json:"source"`
}

func newUnrecordedError(events []UnrecordedEvent) error {
	var lines strings.Builder
	for _, e := range events {
		fmt.Fprintf(&lines, "\n  id %q, source %q, dead letter %s", e.ID, e.Source, e.Position)
	}
	return fmt.Errorf("these events were sent, but their outcomes could not be recorded. "+
		"The next replay sends those that are still unresolved again, unless you discard them with --id (%d in all):%s",
		len(events), lines.String())
}
