package operations

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// SummarizeCauses groups the query's dead letters by cause.
func (s *Service) SummarizeCauses(ctx context.Context, _ Principal, query Query) (*dlq.Summary, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	snapshot, err := s.openSnapshot(ctx, query)
	if err != nil {
		return nil, err
	}
	return snapshot.Summarize(ctx, query.Filter)
}

// Overview is a summary with the newest of its dead letters.
type Overview struct {
	*dlq.Summary `json:",inline"`
	// Newest is sorted by descending time.
	Newest []dlq.Entry `json:"letters"`
}

// GetOverview is SummarizeCauses, and also returns the newest dead letters, up to limit.
func (s *Service) GetOverview(ctx context.Context, _ Principal, query Query, limit int64) (Overview, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	snapshot, err := s.openSnapshot(ctx, query)
	if err != nil {
		return Overview{}, err
	}
	summary, err := snapshot.Summarize(ctx, query.Filter)
	overview := Overview{Summary: summary}
	if err != nil || summary.Totals.MatchedCount == 0 {
		return overview, err
	}
	// The second scan reads only the last timeline buckets that together have limit dead letters.
	timeline, filter := summary.Timeline, query.Filter
	remainingCount, bucket := int64(0), len(timeline.Counts)
	for ; bucket > 0 && remainingCount < limit; bucket-- {
		remainingCount += timeline.Counts[bucket-1]
	}
	if since := time.Unix(timeline.Start+int64(bucket)*timeline.Step, 0); bucket > 0 && since.After(filter.Since) {
		filter.Since = since
	}
	_, err = snapshot.Scan(ctx, filter, func(l *dlq.DeadLetter) error {
		remainingCount--
		if remainingCount < limit {
			overview.Newest = append(overview.Newest, l.Entry())
		}
		return nil
	})
	slices.Reverse(overview.Newest)
	return overview, err
}

// ListDeadLetters calls visit with the query's dead letters, oldest first. A limit of 0 means no limit.
func (s *Service) ListDeadLetters(
	ctx context.Context, _ Principal, query Query, limit uint, visit func(dlq.Entry) error,
) (dlq.Totals, error) {
	var visitedCount uint
	return s.scanDeadLetters(ctx, query, func(l *dlq.DeadLetter) error {
		visitedCount++
		if err := visit(l.Entry()); err != nil || visitedCount != limit {
			return err
		}
		return dlq.ErrStop
	})
}

// GetDetails returns the last 100 of the query's dead letters, in any state.
func (s *Service) GetDetails(ctx context.Context, _ Principal, query Query) ([]dlq.Detail, dlq.Totals, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	snapshot, err := s.openSnapshot(ctx, query)
	if err != nil {
		return nil, dlq.Totals{}, err
	}
	return snapshot.FetchDetails(ctx, query.Filter)
}

// ExportDeadLetters writes the query's dead letters to out as JSON Lines.
func (s *Service) ExportDeadLetters(
	ctx context.Context, _ Principal, query Query, omitsFailureExtensions bool, out io.Writer,
) (dlq.Totals, error) {
	buffered := bufio.NewWriterSize(out, 64<<10)
	var line []byte
	totals, err := s.scanDeadLetters(ctx, query, func(l *dlq.DeadLetter) error {
		if omitsFailureExtensions {
			format.RemoveFailureExtensions(&l.Raw)
		}
		line = l.Raw.AppendLine(line[:0])
		_, err := buffered.Write(line)
		return err
	})
	return totals, cmp.Or(err, buffered.Flush())
}

func (s *Service) scanDeadLetters(
	ctx context.Context, query Query, visit func(*dlq.DeadLetter) error,
) (dlq.Totals, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	snapshot, err := s.openSnapshot(ctx, query)
	if err != nil {
		return dlq.Totals{}, err
	}
	return snapshot.Scan(ctx, query.Filter, visit)
}

// Selector is one value of a filter's field.
type Selector struct {
	// Field is "cause" or "relay".
	Field, Value string
}

// FindUnknownSelectors returns the query's causes and Relays that occur in no dead letter and in no resource.
// It distinguishes a mistyped name from one whose dead letters are all resolved.
func (s *Service) FindUnknownSelectors(ctx context.Context, _ Principal, query Query) ([]Selector, error) {
	if len(query.Filter.Causes)+len(query.Filter.Relays) == 0 {
		return nil, nil
	}
	sink, err := s.findSink(ctx, query.SinkName)
	if err != nil {
		return nil, err
	}
	type lookup struct {
		selector Selector
		filter   dlq.Filter
	}
	var lookups []lookup
	for _, id := range query.Filter.Causes {
		lookups = append(lookups, lookup{Selector{"cause", id}, dlq.Filter{Causes: []string{id}, States: dlq.States}})
	}
	for _, name := range query.Filter.Relays {
		if !slices.ContainsFunc(sink.Relays, func(r Relay) bool { return name == r.Name || name == v1alpha1.GetKey(r) }) {
			lookups = append(lookups, lookup{Selector{"relay", name}, dlq.Filter{Relays: []string{name}, States: dlq.States}})
		}
	}
	if len(lookups) == 0 {
		return nil, nil
	}
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	snapshot, err := sink.openSnapshot(ctx, query.OnProgress)
	if err != nil {
		return nil, err
	}
	var unknown []Selector
	for _, lookup := range lookups {
		totals, err := snapshot.Scan(ctx, lookup.filter, func(*dlq.DeadLetter) error { return dlq.ErrStop })
		if err != nil {
			return nil, err
		}
		if totals.MatchedCount == 0 {
			unknown = append(unknown, lookup.selector)
		}
	}
	return unknown, nil
}
