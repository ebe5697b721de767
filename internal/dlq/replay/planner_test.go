package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

const (
	originURL      = "http://orders.example/"
	otherOriginURL = "http://billing.example/"
	targetURL      = "http://target.example/"
)

type attributes map[string]string

// testRecord is a dead letter that is unresolved and failed at originURL, unless its fields override that.
type testRecord struct {
	id         string
	state      dlq.State
	cause      dlq.Cause
	attributes attributes
}

// fakeScanner is partition 0 of a topic. An element's index is its offset.
type fakeScanner []testRecord

func (s fakeScanner) Scan(_ context.Context, filter dlq.Filter, visit func(*dlq.DeadLetter) error) (dlq.Totals, error) {
	matches, err := filter.Compile()
	for offset := 0; err == nil && offset < len(s); offset++ {
		r := s[offset]
		l := &dlq.DeadLetter{
			Offset: int64(offset), State: cmp.Or(r.state, dlq.Unresolved), Record: new(kafka.Record),
			Cause: new(cmp.Or(r.cause, dlq.Cause{ID: "0500", Code: 500})),
		}
		values := attributes{
			"specversion": "1.0", "id": r.id, "source": "/shop", "type": "order", "knativeerrordest": originURL,
		}
		maps.Copy(values, r.attributes)
		for name, value := range values {
			if value != "" {
				l.Record.Headers = append(l.Record.Headers, cloudevent.Header{Key: []byte("ce_" + name), Value: []byte(value)})
			}
		}
		err = cloudevent.Kafka.Decode(&l.Raw, &l.Record.Message)
		if err == nil && matches(l) {
			err = visit(l)
		}
	}
	return dlq.Totals{}, err
}

func requirePlan(t *testing.T, records fakeScanner, filter dlq.Filter, request Request) *Plan {
	t.Helper()
	plan, err := NewPlan(t.Context(), records, filter, request)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s: actual %+v, expected %+v", name, actual, expected)
	}
}

func listPendingOffsets(plan *Plan) (offsets []int64) {
	for id := range plan.pending.all() {
		offsets = append(offsets, id.Offset)
	}
	return offsets
}

var (
	relays = map[string]RelayQueue{
		"shop/orders": {Enqueue: func(*cloudevent.Event, format.Replay) error { return nil }},
		"shop/paused": {UnavailableReason: "is paused"},
	}
	toRelays = Targets{Relays: relays}
	toOrigin = Targets{Relays: relays, UsesOrigin: true}
	toURL    = Targets{Relays: relays, URL: &url.URL{Scheme: "http", Host: "target.example", Path: "/"}}
)

func TestRoutesAndSkipReasons(t *testing.T) {
	const relay, destination, queue = "deadletterrelay", "knativeerrordest", "the queue of Relay shop/orders"
	for name, test := range map[string]struct {
		targets                            Targets
		attributes                         attributes
		expectedTarget, expectedSkipReason string
		expectedNeedsURL                   bool
	}{
		"known Relay":          {toRelays, attributes{relay: "shop/orders"}, queue, "", false},
		"Relay before origin":  {toOrigin, attributes{relay: "shop/orders"}, queue, "", false},
		"unavailable Relay":    {toURL, attributes{relay: "shop/paused"}, "", "Relay shop/paused is paused", false},
		"unknown Relay":        {toRelays, attributes{relay: "shop/deleted"}, "", "send them to their origin", true},
		"unknown Relay to URL": {toURL, attributes{relay: "shop/deleted"}, targetURL, "", false},
		"origin":               {toOrigin, nil, originURL, "", false},
		"undecodable":          {toURL, attributes{"type": cloudevent.UndecodableType}, "", "records that were", false},
		"no origin":            {toOrigin, attributes{destination: ""}, "", "no knativeerrordest", true},
		"failed reply":         {toOrigin, attributes{"deadletterreply": "true"}, "", "reply failed", true},
		"origin is not HTTP":   {toOrigin, attributes{destination: "ftp://a.example/"}, "", "http or https", false},
		"origin with user":     {toOrigin, attributes{destination: "http://a@b.example/"}, "", "user name", false},
		"redacted origin":      {toOrigin, attributes{destination: redact.URL(originURL + "?k=v")}, "", "redacted", true},
		"origin is a Broker":   {toOrigin, attributes{destination: "http://broker-ingress.example/"}, "", "Broker", true},
	} {
		t.Run(name, func(t *testing.T) {
			records := fakeScanner{{id: "a", attributes: test.attributes}}
			plan := requirePlan(t, records, dlq.Filter{}, Request{Action: Replay, Targets: test.targets})
			actual := plan.Preview.Routes[0]
			assertEqual(t, "target", actual.Target, test.expectedTarget)
			assertEqual(t, "NeedsURL", actual.NeedsURL, test.expectedNeedsURL)
			assertEqual(t, "is planned", plan.Preview.Count == 1, test.expectedSkipReason == "")
			if !strings.Contains(actual.SkipReason, test.expectedSkipReason) {
				t.Errorf("skip reason: actual %q, expected %q in it", actual.SkipReason, test.expectedSkipReason)
			}
		})
	}
}

func TestDuplicates(t *testing.T) {
	for name, test := range map[string]struct {
		second                 testRecord
		filter                 dlq.Filter
		expectedOffsets        []int64
		expectedDuplicateCount int64
	}{
		"identical":           {testRecord{}, dlq.Filter{}, []int64{0}, 1},
		"other failure":       {testRecord{attributes: attributes{"knativeerrorcode": "503"}}, dlq.Filter{}, []int64{0}, 1},
		"other Broker TTL":    {testRecord{attributes: attributes{"knativebrokerttl": "9"}}, dlq.Filter{}, []int64{0}, 1},
		"other ID":            {testRecord{id: "b"}, dlq.Filter{}, []int64{0, 1}, 0},
		"other subject":       {testRecord{attributes: attributes{"subject": "s"}}, dlq.Filter{}, []int64{0, 1}, 0},
		"second is resolved":  {testRecord{state: dlq.Discarded}, dlq.Filter{}, []int64{0}, 0},
		"only second matches": {testRecord{}, dlq.Filter{Position: &dlq.Position{Offset: 1}}, []int64{1}, 1},
		"neither matches":     {testRecord{}, dlq.Filter{IDs: []string{"b"}}, nil, 0},
		"other destination": {
			testRecord{attributes: attributes{"knativeerrordest": otherOriginURL}}, dlq.Filter{}, []int64{0, 1}, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.second.id = cmp.Or(test.second.id, "a")
			plan := requirePlan(t, fakeScanner{{id: "a"}, test.second}, test.filter, Request{Action: Replay, Targets: toURL})
			assertEqual(t, "offsets", listPendingOffsets(plan), test.expectedOffsets)
			assertEqual(t, "duplicate count", plan.Preview.DuplicateCount, test.expectedDuplicateCount)
		})
	}
}

func TestEachActionSelectsItsStates(t *testing.T) {
	var records fakeScanner
	for _, state := range dlq.States {
		records = append(records, testRecord{id: string(state), state: state})
	}
	for name, test := range map[string]struct {
		request  Request
		expected []dlq.State
	}{
		"replay":             {Request{Action: Replay, Targets: toURL}, []dlq.State{dlq.Unresolved}},
		"discard":            {Request{Action: Discard}, []dlq.State{dlq.Unresolved}},
		"restore":            {Request{Action: Restore}, []dlq.State{dlq.Discarded}},
		"restore queued":     {Request{Action: Restore, RestoresQueued: true}, []dlq.State{dlq.Queued, dlq.Retrying}},
		"restore duplicates": {Request{Action: Restore, RestoresDuplicates: true}, []dlq.State{dlq.Duplicate}},
	} {
		var actual []dlq.State
		for _, offset := range listPendingOffsets(requirePlan(t, records, dlq.Filter{States: dlq.States}, test.request)) {
			actual = append(actual, records[offset].state)
		}
		assertEqual(t, name, actual, test.expected)
	}
}

func TestPossiblyDeliveredEventsAreCounted(t *testing.T) {
	for cause, expected := range map[dlq.Cause]int64{
		{ID: "rejected", Destination: originURL, Code: 422}:                            0,
		{ID: "refused", Destination: originURL, Pattern: "connection refused"}:         0,
		{ID: "gateway timeout", Destination: originURL, Code: 504}:                     1,
		{ID: "deadline", Destination: originURL, Pattern: "context deadline exceeded"}: 1,
		{ID: "nothing recorded"}: 1,
	} {
		plan := requirePlan(t, fakeScanner{{id: "a", cause: cause}}, dlq.Filter{}, Request{Action: Replay, Targets: toURL})
		assertEqual(t, cause.ID, plan.Preview.PossiblyDeliveredCount, expected)
	}
}

func TestDestinationsBeyondTheLimitAreSkipped(t *testing.T) {
	var records fakeScanner
	for i := range maxDestinations + 2 {
		records = append(records, testRecord{id: "a", attributes: attributes{"knativeerrordest": fmt.Sprint(originURL, i)}})
	}
	preview := requirePlan(t, records, dlq.Filter{}, Request{Action: Replay, Targets: toOrigin}).Preview
	assertEqual(t, "count", preview.Count, maxDestinations)
	skipped := slices.DeleteFunc(preview.Routes, func(r Route) bool { return r.SkipReason == "" })
	assertEqual(t, "skipped routes", len(skipped), 1)
	assertEqual(t, "skipped dead letters", skipped[0].Count, 2)
}

func TestRoutesToOneURLShareAFailureWindow(t *testing.T) {
	records := fakeScanner{{id: "a"}, {id: "b", attributes: attributes{"knativeerrordest": otherOriginURL}}}
	for _, targets := range []Targets{toURL, toOrigin} {
		plan := requirePlan(t, records, dlq.Filter{}, Request{Action: Replay, Targets: targets})
		routes := slices.Collect(maps.Values(plan.routes))
		assertEqual(t, "is shared", routes[0].failures == routes[1].failures, targets.URL != nil)
		assertEqual(t, "HasMultipleOrigins", plan.Preview.HasMultipleOrigins, targets.URL != nil)
	}
}

func TestEventThatFailedAgainIsReplayedAtItsFirstPosition(t *testing.T) {
	records := fakeScanner{{id: "a", state: dlq.FailedAgain}, {id: "b"}, {id: "a", state: dlq.FailedAgain}, {id: "a"}}
	plan := requirePlan(t, records, dlq.Filter{}, Request{Action: Replay, Targets: toURL})
	assertEqual(t, "offsets", listPendingOffsets(plan), []int64{1, 3})
	assertEqual(t, "offset that is replayed at offset 0", plan.latestRecords[dlq.Position{}].id.Offset, 3)
}

func TestInvalidRequestsAreRejected(t *testing.T) {
	records := fakeScanner{{id: "a", attributes: attributes{"deadletterrelay": "shop/orders"}}}
	for expected, request := range map[string]Request{
		"re-enter its queue":                 {Action: Replay, Targets: toURL},
		"must be replay, discard or restore": {Action: "delete"},
	} {
		_, actual := NewPlan(t.Context(), records, dlq.Filter{}, request)
		if !strings.Contains(fmt.Sprint(actual), expected) {
			t.Errorf("actual error %v, expected %q in it", actual, expected)
		}
	}
}
