package deadletter

import (
	"time"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Totals count the records that a scan has read.
type Totals struct {
	// Letters counts all dead letters, Resolved those that are not Unresolved, and Matched those that match the filter.
	Letters  int64 `json:"letters"`
	Resolved int64 `json:"resolved"`
	Matched  int64 `json:"matched"`
	// NotEvents counts the records that are not valid CloudEvents.
	NotEvents int64 `json:"notEvents"`
	// FirstNotEvent has the position and the decoding error of the first of those.
	FirstNotEvent string `json:"firstNotEvent,omitempty"`
	Tombstones    int64  `json:"tombstones"`
	// Gaps counts the offsets without a readable record, as after compaction or a transaction.
	Gaps int64 `json:"gaps"`
	// ArchiveError is set if the archive is unreadable. The scan then omits the dead letters that only it has.
	ArchiveError string `json:"archiveError,omitempty"`
}

// Summary groups dead letters by cause and by time.
type Summary struct {
	// Causes is sorted by descending count.
	Causes []*Group `json:"causes"`
	// Ungrouped counts the dead letters of causes beyond the first 5,000.
	Ungrouped int64    `json:"ungrouped"`
	Timeline  Timeline `json:"timeline"`
	Totals    Totals   `json:"totals"`
	// Warnings describe the topic settings that will delete unresolved dead letters soon.
	Warnings []string `json:"warnings"`
}

// Group is the dead letters of one Cause.
type Group struct {
	Cause `json:",inline"`
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Types has up to five event types, and then "…".
	Types  []string `json:"types"`
	Sample Sample   `json:"sample"`
}

// Sample is a cause's first dead letter.
type Sample struct {
	Position `json:",inline"`
	ID       string `json:"id"`
	Error    string `json:"error"`
}

// Timeline counts dead letters in up to 96 equal time intervals.
type Timeline struct {
	// Start is in Unix seconds, and Step in seconds.
	Start  int64   `json:"start"`
	Step   int64   `json:"step"`
	Counts []int64 `json:"counts"`
}

func newTotals(t dlq.Totals) Totals {
	return Totals{
		Letters: t.DeadLetterCount, Resolved: t.ResolvedCount, Matched: t.MatchedCount,
		NotEvents: t.InvalidRecordCount, FirstNotEvent: t.FirstInvalidRecord,
		Tombstones: t.TombstoneCount, Gaps: t.GapCount, ArchiveError: t.ArchiveError,
	}
}

func newSummary(s *dlq.Summary) *Summary {
	summary := &Summary{
		Ungrouped: s.UngroupedCount, Timeline: Timeline(s.Timeline), Totals: newTotals(s.Totals), Warnings: s.Warnings,
	}
	for _, g := range s.Causes {
		summary.Causes = append(summary.Causes, &Group{
			Cause: Cause(g.Cause), Count: g.Count, First: g.First, Last: g.Last, Types: g.Types,
			Sample: Sample{Position(g.Sample.Position), g.Sample.ID, g.Sample.Error},
		})
	}
	return summary
}
