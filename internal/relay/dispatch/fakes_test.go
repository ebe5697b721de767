package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/wait"
)

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s: actual %+v, expected %+v", name, actual, expected)
	}
}

// fixedPolicy retries twice, after 1 s each.
type fixedPolicy struct{}

func (fixedPolicy) NextDelay(attemptCount int, _ time.Duration) (time.Duration, bool) {
	return time.Second, attemptCount <= 2
}

// callLog is a list of calls that is safe for concurrent use.
type callLog struct {
	mu    sync.Mutex
	calls []string
}

func (l *callLog) addCall(call string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

// listCalls waits until all goroutines of the test are blocked.
func (l *callLog) listCalls() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// fakeSender logs the ID of each event.
type fakeSender struct {
	callLog
	respond func(id string) httpsender.Result
}

func (s *fakeSender) String() string { return "http://destination" }

func (s *fakeSender) Send(e *cloudevent.Event, _ int) httpsender.Result {
	s.addCall(string(e.Get("id")))
	return s.respond(string(e.Get("id")))
}

// fakePartition is an in-memory log with a lease.
type fakePartition struct {
	Partition
	isLeaseExpired atomic.Bool
	appended       chan struct{}

	mu      sync.Mutex
	records []*cloudevent.Message
}

func (p *fakePartition) appendRecord(record *cloudevent.Message) {
	stored := new(cloudevent.Message)
	stored.CopyFrom(record)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.records = append(p.records, stored)
	wait.Notify(p.appended)
}

func (p *fakePartition) listRecords() []*cloudevent.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.records)
}

func (p *fakePartition) countBacklog() int64 {
	synctest.Wait()
	return p.Tracker.CountBacklog(int64(len(p.listRecords())))
}

func (p *fakePartition) Read(
	ctx context.Context, offset int64, visit func(int64, *cloudevent.Message) bool,
) (int64, error) {
	if records := p.listRecords(); offset < int64(len(records)) {
		visit(offset, records[offset])
		return offset + 1, nil
	}
	select {
	case <-p.appended:
	case <-ctx.Done():
	}
	return offset, ctx.Err()
}

func (p *fakePartition) FetchNewest(_ context.Context, minOffset int64) (int64, *cloudevent.Message) {
	records := p.listRecords()
	if last := int64(len(records) - 1); last >= minOffset {
		return last, records[last]
	}
	return 0, nil
}

func (p *fakePartition) HasValidLease() bool { return !p.isLeaseExpired.Load() }

func (p *fakePartition) WaitForValidLease(ctx context.Context) bool {
	for !p.HasValidLease() && wait.SleepContext(ctx, 20*time.Millisecond) { //nolint:revive // the condition is the loop
	}
	return ctx.Err() == nil
}

// fakeStore has a delay tier for delays below 2 s, and longer ones in ascending order.
type fakeStore struct {
	tier                  *fakePartition
	longTiers             []*fakePartition
	deadLetters, outcomes callLog
	// writeErr fails all writes while it is set.
	writeErr atomic.Pointer[error]
}

func (s *fakeStore) MaxRecordBytes() int { return 1 << 20 }

func (s *fakeStore) completeWrite(write func(), done func(error)) {
	if err := s.writeErr.Load(); err != nil {
		go done(*err)
		return
	}
	write()
	go done(nil)
}

func (s *fakeStore) WriteRetryRecord(record *cloudevent.Message, delay time.Duration, done func(error)) {
	tier := s.tier
	for _, longTier := range s.longTiers {
		if delay >= longTier.Delay {
			tier = longTier
		}
	}
	s.completeWrite(func() { tier.appendRecord(record) }, done)
}

func (s *fakeStore) WriteDeadLetter(e *cloudevent.Event, done func(error)) {
	summary := fmt.Sprintf("%s %s %s", e.Get("id"), e.Get(format.ReasonExtension), e.Get(format.AttemptsExtension))
	s.completeWrite(func() { s.deadLetters.addCall(summary) }, done)
}

func (s *fakeStore) RecordOutcome(_ format.Replay, outcome ReplayOutcome, _ string, done func()) {
	s.outcomes.addCall(string(outcome))
	go done()
}

// fixture is a running Dispatcher with one queue partition and several delay tiers. It needs a synctest bubble.
type fixture struct {
	*Dispatcher
	t          *testing.T
	subscriber fakeSender
	store      fakeStore
	queue      *fakePartition
	settings   atomic.Pointer[Settings]
	changed    chan struct{}
	cancel     context.CancelFunc
	// waitForRun returns the result of Run.
	waitForRun func() error
}

func newFixture(t *testing.T, settings Settings, respond func(id string) httpsender.Result) *fixture {
	f := &fixture{t: t, subscriber: fakeSender{respond: respond}, changed: make(chan struct{}, 1)}
	settings.Subscriber, settings.Policy = &f.subscriber, cmp.Or[httpsender.RetryPolicy](settings.Policy, fixedPolicy{})
	settings.MaxInFlight = cmp.Or(settings.MaxInFlight, 10)
	f.settings.Store(&settings)
	f.Dispatcher = New(Options{
		Codec: format.NewCodec("default/orders"), Store: &f.store, GetSettings: f.settings.Load, SettingsChanged: f.changed,
		RequestCommit: func() {}, OnLocalError: func(error) {}, Counters: new(Counters), Log: slog.New(slog.DiscardHandler),
		ObserveLatency: func(int, time.Duration) {},
		StartSpan:      func(string, *cloudevent.Event, int) func(int) { return nil },
	})
	f.queue = f.assignFakePartition(Partition{ID: "queue", StoresBreakerState: true})
	f.store.tier = f.assignFakePartition(Partition{ID: "tier", Kind: RetryPartition, Delay: MaxInMemoryDelay})
	for delay := 2 * time.Second; delay < 2*time.Minute; delay *= 3 {
		tier := f.assignFakePartition(Partition{ID: delay.String(), Kind: RetryPartition, Delay: delay})
		f.store.longTiers = append(f.store.longTiers, tier)
	}
	var ctx context.Context
	ctx, f.cancel = context.WithCancel(t.Context())
	var run errgroup.Group
	run.Go(func() error { return f.Run(ctx) })
	f.waitForRun = run.Wait
	t.Cleanup(func() { _ = run.Wait() })
	return f
}

func (f *fixture) assignFakePartition(partition Partition) *fakePartition {
	p := &fakePartition{Partition: partition, appended: make(chan struct{}, 1)}
	p.Reader, p.Lease, p.Tracker = p, p, offsets.NewTracker(format.Commit{TopicID: "id"})
	f.AssignPartition(f.t.Context(), p.Partition)
	return p
}

func (f *fixture) updateSettings(update func(*Settings)) {
	settings := *f.settings.Load()
	update(&settings)
	f.settings.Store(&settings)
	wait.Notify(f.changed)
}

// newEvent uses the first character of id as the key.
func (f *fixture) newEvent(id string) *cloudevent.Event {
	e := new(cloudevent.Event)
	envelope := fmt.Appendf(nil, `{"specversion":"1.0","id":%q,"source":"/s","type":"t","partitionkey":%q}`, id, id[:1])
	if err := e.UnmarshalEnvelope(envelope); err != nil {
		f.t.Fatal(err)
	}
	return e
}

// enqueueEvents waits until the dispatcher has reacted to each event.
func (f *fixture) enqueueEvents(p *fakePartition, ids ...string) {
	for _, id := range ids {
		var record cloudevent.Message
		f.options.Codec.EncodeEvent(&record, f.newEvent(id))
		p.appendRecord(&record)
		synctest.Wait()
	}
}

func respondWith(status int) func(string) httpsender.Result {
	return func(string) httpsender.Result { return httpsender.Result{Status: status} }
}

// failEvent responds with 500 to one event, and with 202 to all others.
func failEvent(failingID string) func(string) httpsender.Result {
	return func(id string) httpsender.Result {
		if id == failingID {
			return httpsender.Result{Status: 500}
		}
		return httpsender.Result{Status: 202}
	}
}

// respondAfterOneSecond waits in the bubble's virtual time.
func respondAfterOneSecond(status int) func(string) httpsender.Result {
	return func(string) httpsender.Result {
		time.Sleep(time.Second)
		return httpsender.Result{Status: status}
	}
}
