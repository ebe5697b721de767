package dlq

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// maxTypes is the number of event types that a CauseGroup lists.
const maxTypes = 5

// Summary groups dead letters by cause and by time.
type Summary struct {
	// Causes is sorted by descending count.
	Causes []*CauseGroup `json:"causes"`
	// UngroupedCount counts the dead letters of causes beyond the first 5,000.
	UngroupedCount int64    `json:"ungrouped"`
	Timeline       Timeline `json:"timeline"`
	Totals         Totals   `json:"totals"`
	// Warnings describe the topic settings that will delete unresolved dead letters soon.
	Warnings []string `json:"warnings"`
}

// CauseGroup is the dead letters of one Cause.
type CauseGroup struct {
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

// Summarize groups the dead letters that match filter by their cause.
func (s *Snapshot) Summarize(ctx context.Context, filter Filter) (*Summary, error) {
	summary, groups, retention := new(Summary), map[string]*CauseGroup{}, newRetentionChecker(s.Log, time.Now())
	var err error
	summary.Totals, err = s.Scan(ctx, filter, func(l *DeadLetter) error {
		summary.Timeline.add(l.Time)
		retention.add(l)
		g := groups[l.Cause.ID]
		if g == nil && len(groups) >= maxCauses {
			summary.UngroupedCount++
			return nil
		} else if g == nil {
			sample := Sample{l.Position, string(l.Raw.Get("id")), string(l.Error[:min(len(l.Error), 1024)])}
			g = &CauseGroup{Cause: *l.Cause, First: l.Time, Last: l.Time, Sample: sample}
			groups[l.Cause.ID] = g
		}
		g.add(l)
		return nil
	})
	if err != nil {
		return nil, err
	}
	summary.Causes = slices.SortedFunc(maps.Values(groups), func(a, b *CauseGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID))
	})
	summary.Warnings = retention.listWarnings()
	return summary, nil
}

func (g *CauseGroup) add(l *DeadLetter) {
	g.Count++
	if l.Time.Before(g.First) {
		g.First = l.Time
	} else if l.Time.After(g.Last) {
		g.Last = l.Time
	}
	eventType := l.Raw.Get("type")
	switch {
	case len(g.Types) > maxTypes || slices.ContainsFunc(g.Types, func(t string) bool { return t == string(eventType) }):
	case len(g.Types) == maxTypes:
		g.Types = append(g.Types, "…")
	default:
		g.Types = append(g.Types, string(eventType))
	}
}
