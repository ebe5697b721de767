package replay

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// planner selects the dead letters that a replay sends, and their routes.
type planner struct {
	plan          *Plan
	matches       func(*dlq.DeadLetter) bool
	matchedCount  int64
	originalOrder originalOrderIndex

	candidates      []candidate
	categories      []previewCategory
	categoryNumbers map[previewCategory]int32
	// possiblyDelivered caches isPossiblyDelivered by cause ID.
	possiblyDelivered map[string]bool
}

// candidate is the compact form of an unresolved dead letter.
type candidate struct {
	deduplicationKey       eventHash
	offset                 int64
	partition, leaderEpoch int32
	// categoryNumber is its index in planner.categories plus 1, or 0 if it is not selected or is skipped.
	categoryNumber int32
}

func (c *candidate) getPosition() dlq.Position {
	return dlq.Position{Partition: c.partition, Offset: c.offset}
}

// previewCategory determines the counts of the Preview that include a dead letter.
type previewCategory struct {
	route               *route
	isPossiblyDelivered bool
}

// planReplay scans every unresolved dead letter, because one that does not match the
// filter may be a duplicate of one that does. A later replay would otherwise send it again.
func planReplay(ctx context.Context, scanner Scanner, plan *Plan) error {
	matches, err := plan.filter.Compile()
	if err != nil {
		return err
	}
	plan.routes, plan.duplicates = routeTable{}, map[dlq.Position][]dlq.RecordID{}
	plan.latestRecords = map[dlq.Position]latestRecord{}
	p := planner{
		plan: plan, matches: matches, categoryNumbers: map[previewCategory]int32{}, possiblyDelivered: map[string]bool{},
		originalOrder: originalOrderIndex{firstPositions: map[eventHash]dlq.Position{}, latestRecords: plan.latestRecords},
	}
	filter := dlq.Filter{States: []dlq.State{dlq.Unresolved, dlq.FailedAgain}}
	plan.Preview.Totals, err = scanner.Scan(ctx, filter, func(l *dlq.DeadLetter) error {
		p.addDeadLetter(l)
		return nil
	})
	if err != nil {
		return err
	}
	plan.Preview.Totals.MatchedCount = p.matchedCount
	p.deduplicateCandidates()
	return p.addRoutesToPreview()
}

func (p *planner) addDeadLetter(l *dlq.DeadLetter) {
	if l.State == dlq.FailedAgain {
		p.originalOrder.addFailedAgain(l)
		return
	}
	c := candidate{
		deduplicationKey: getDeduplicationKey(l), offset: l.Offset, partition: l.Partition, leaderEpoch: l.Record.LeaderEpoch,
	}
	if position := p.plan.filter.Position; p.matches(l) && (position == nil || *position == l.Position) {
		p.matchedCount++
		route := p.plan.routes.getOrAddRoute(getRouteKey(l), &p.plan.request.Targets)
		if route.SkipReason != "" {
			route.Count++
		} else {
			c.categoryNumber = p.getOrAddCategory(route, l.Cause)
		}
		p.originalOrder.addSelected(l, route)
	}
	p.candidates = append(p.candidates, c)
}

func (p *planner) getOrAddCategory(route *route, cause *dlq.Cause) (categoryNumber int32) {
	if _, found := p.possiblyDelivered[cause.ID]; !found {
		p.possiblyDelivered[cause.ID] = isPossiblyDelivered(cause)
	}
	category := previewCategory{route, p.possiblyDelivered[cause.ID]}
	if p.categoryNumbers[category] == 0 {
		p.categories = append(p.categories, category)
		p.categoryNumbers[category] = int32(len(p.categories))
	}
	return p.categoryNumbers[category]
}

var timeoutPattern = regexp.MustCompile(`(?i)time[ds]? ?-?out|deadline exceeded|closed before (an answer|a response)`)

// isPossiblyDelivered reports whether the subscriber may have processed the event although the
// attempt failed. Knative's channel-based Broker records no destination, status or error for a timeout.
func isPossiblyDelivered(c *dlq.Cause) bool {
	return c.Code == 408 || c.Code == 504 || c.Destination == "" && c.Code == 0 || timeoutPattern.MatchString(c.Pattern)
}

// deduplicateCandidates plans the first selected candidate with each
// deduplication key, and records the others as its duplicates.
func (p *planner) deduplicateCandidates() {
	slices.SortFunc(p.candidates, func(a, b candidate) int {
		if order := slices.Compare(a.deduplicationKey[:], b.deduplicationKey[:]); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(min(b.categoryNumber, 1), min(a.categoryNumber, 1)),
			cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	plan := p.plan
	var first candidate
	for i, c := range p.candidates {
		isDuplicate := i > 0 && c.deduplicationKey == first.deduplicationKey
		if !isDuplicate {
			first = c
		}
		if first.categoryNumber == 0 {
			continue
		}
		id := dlq.RecordID{Position: c.getPosition(), LeaderEpoch: c.leaderEpoch}
		if isDuplicate {
			plan.duplicates[first.getPosition()] = append(plan.duplicates[first.getPosition()], id)
			plan.Preview.DuplicateCount++
			continue
		}
		plan.addPending(id)
		category := p.categories[c.categoryNumber-1]
		category.route.Count++
		if category.isPossiblyDelivered {
			plan.Preview.PossiblyDeliveredCount++
		}
	}
}

// addRoutesToPreview omits the routes without dead letters.
// It fails if Targets.URL is set, and only Relays are used.
func (p *planner) addRoutesToPreview() error {
	preview := &p.plan.Preview
	origins, usesURL, usesQueue := map[string]bool{}, false, false
	for key, r := range p.plan.routes {
		if r.Count == 0 {
			continue
		}
		preview.Routes = append(preview.Routes, r.Route)
		usesURL, usesQueue = usesURL || r.sender != nil, usesQueue || r.enqueue != nil
		if r.sender != nil && r.Destination != "" {
			origins[key.destination] = true
		}
	}
	slices.SortFunc(preview.Routes, func(a, b Route) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Destination, b.Destination))
	})
	hasURL := p.plan.request.Targets.URL != nil
	preview.HasMultipleOrigins = hasURL && len(origins) > 1
	if hasURL && usesQueue && !usesURL {
		return errors.New("no event would be sent to that URL, because a Relay's dead letters re-enter its queue: " +
			"omit the URL, or export the dead letters and send the file to it")
	}
	return nil
}
