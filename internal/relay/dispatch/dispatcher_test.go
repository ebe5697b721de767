package dispatch

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// These tests run in virtual time, so time.Sleep advances the clock and returns immediately.

func TestFailingEventIsRetriedOnScheduleAndDeadLettered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, failEvent("a"))
		f.enqueueEvents(f.queue, "a", "b")
		assertEqual(t, "queue backlog", f.queue.countBacklog(), 0)
		time.Sleep(time.Second)
		assertEqual(t, "requests until the due time", f.subscriber.listCalls(), []string{"a", "b"})
		time.Sleep(time.Millisecond)
		assertEqual(t, "requests after it", f.subscriber.listCalls(), []string{"a", "b", "a"})
		time.Sleep(time.Minute)
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), []string{"a exhausted 3"})
		assertEqual(t, "tier backlog", f.store.tier.countBacklog(), 0)
		c := f.options.Counters
		assertEqual(t, "attempts, delivered, retried, dead-lettered",
			[]int64{c.Attempts.Load(), c.Delivered.Load(), c.Retried.Load(), c.DeadLettered.Load()}, []int64{4, 1, 2, 1})
	})
}

func TestOrderedEventBlocksOnlyItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{IsOrdered: true}, failEvent("a1"))
		f.enqueueEvents(f.queue, "a1", "a2", "b1")
		state, _ := f.queue.Tracker.GetRetryState(0)
		assertEqual(t, "committed attempts", state.AttemptCount, 1)
		assertEqual(t, "backlog", f.queue.countBacklog(), 2)
		time.Sleep(time.Minute)
		assertEqual(t, "requests", f.subscriber.listCalls(), []string{"a1", "b1", "a1", "a1", "a2"})
		assertEqual(t, "retry records", len(f.store.tier.listRecords()), 0)
	})
}

func TestOffsetIsAcknowledgedOnlyAfterItsWriteSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondWith(400))
		f.store.writeErr.Store(new(errors.New("no leader")))
		f.enqueueEvents(f.queue, "a")
		time.Sleep(time.Minute)
		assertEqual(t, "backlog while writes fail", f.queue.countBacklog(), 1)
		f.store.writeErr.Store(nil)
		time.Sleep(time.Minute)
		assertEqual(t, "backlog", f.queue.countBacklog()+f.store.tier.countBacklog(), 0)
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), []string{"a rejected 1"})
		assertEqual(t, "requests", f.subscriber.listCalls(), []string{"a"})
	})
}

func TestNoRequestOrWriteStartsWithoutALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondAfterOneSecond(400))
		f.enqueueEvents(f.queue, "a")
		f.queue.isLeaseExpired.Store(true)
		f.enqueueEvents(f.queue, "b")
		time.Sleep(time.Minute)
		assertEqual(t, "requests", f.subscriber.listCalls(), []string{"a"})
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), nil)
		f.queue.isLeaseExpired.Store(false)
		time.Sleep(time.Minute)
		assertEqual(t, "after the renewal", f.store.deadLetters.listCalls(), []string{"a rejected 1", "b rejected 1"})
	})
}

func TestRevocationDrainsOnlyThatPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 1}, respondAfterOneSecond(202))
		other := f.assignFakePartition(Partition{ID: "other"})
		f.enqueueEvents(f.queue, "a", "b")
		f.enqueueEvents(other, "c")
		startedAt := time.Now()
		assertEqual(t, "error", f.RevokePartitions(t.Context(), "queue"), nil)
		assertEqual(t, "drain time", time.Since(startedAt), time.Second)
		time.Sleep(time.Minute)
		assertEqual(t, "requests", f.subscriber.listCalls(), []string{"a", "c"})
		assertEqual(t, "backlogs", []int64{f.queue.countBacklog(), other.countBacklog()}, []int64{1, 0})
		assertEqual(t, "the whole memory budget is free", f.primaryBudget.TryAcquire(memoryBudgetBytes), true)
	})
}

func TestRunWritesTheFailuresInFlightBeforeItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondAfterOneSecond(500))
		f.enqueueEvents(f.queue, "a")
		f.cancel()
		assertEqual(t, "error", f.waitForRun(), nil)
		assertEqual(t, "backlogs", []int64{f.queue.countBacklog(), f.store.tier.countBacklog()}, []int64{0, 1})
	})
}

func TestNewEventsHavePriorityAndReplaysGetEveryFifthSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 1, IsPaused: true}, respondWith(202))
		replays := f.assignFakePartition(Partition{ID: "replays", Kind: ReplayPartition})
		f.enqueueEvents(replays, slices.Repeat([]string{"r"}, 5)...)
		f.enqueueEvents(f.queue, slices.Repeat([]string{"N"}, 10)...)
		assertEqual(t, "requests while paused", f.subscriber.listCalls(), nil)
		f.updateSettings(func(s *Settings) { s.IsPaused = false })
		assertEqual(t, "order", strings.Join(f.subscriber.listCalls(), ""), "NNNNrNNNNrNNrrr")
	})
}

func TestConcurrencyAndRateLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 3}, respondAfterOneSecond(202))
		f.enqueueEvents(f.queue, slices.Repeat([]string{"a"}, 20)...)
		assertEqual(t, "requests in flight", len(f.subscriber.listCalls()), 3)
		f.updateSettings(func(s *Settings) { s.MaxInFlight, s.RateLimiter = 100, rate.NewLimiter(2, 1) })
		time.Sleep(2100 * time.Millisecond)
		assertEqual(t, "requests after 2.1 s at 2 per second", len(f.subscriber.listCalls()), 3+5)
	})
}

func TestOutageCostsOneProbePerSecondAndNoEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isUp atomic.Bool
		f := newFixture(t, Settings{BreakerTimeout: time.Hour}, func(string) httpsender.Result {
			if isUp.Load() {
				return httpsender.Result{Status: 202}
			}
			return httpsender.Result{Status: 503}
		})
		for i := range 50 {
			f.enqueueEvents(f.queue, strconv.Itoa(i))
		}
		assertEqual(t, "committed opening time", f.queue.Tracker.BreakerOpenedAt().UnixMilli(), time.Now().UnixMilli())
		time.Sleep(time.Minute)
		assertEqual(t, "requests", len(f.subscriber.listCalls()), breakerThreshold+60)
		isUp.Store(true)
		time.Sleep(time.Minute)
		assertEqual(t, "backlog", f.queue.countBacklog()+f.store.tier.countBacklog(), 0)
		assertEqual(t, "delivered", f.options.Counters.Delivered.Load(), 50)
		assertEqual(t, "committed opening time afterwards", f.queue.Tracker.BreakerOpenedAt(), time.Time{})
	})
}

func TestFailedReplyIsRetriedWithoutTheEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := &fakeSender{respond: respondWith(500)}
		var reply cloudevent.Message
		f := newFixture(t, Settings{Reply: replies}, func(string) httpsender.Result {
			return httpsender.Result{Status: 200, Reply: &reply}
		})
		cloudevent.HTTP.Encode(&reply, f.newEvent("reply"), cloudevent.Binary)
		f.enqueueEvents(f.queue, "a")
		time.Sleep(time.Minute)
		assertEqual(t, "requests", f.subscriber.listCalls(), []string{"a"})
		assertEqual(t, "replies", replies.listCalls(), []string{"reply", "reply", "reply"})
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), []string{"a exhausted 3"})
	})
}

func TestReplayRecordsItsOutcomes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondWith(500))
		var record cloudevent.Message
		f.options.Codec.EncodeReplay(&record, f.newEvent("a"), format.Replay{DeadLetterKey: "id/0/7"})
		f.queue.appendRecord(&record)
		time.Sleep(time.Minute)
		assertEqual(t, "outcomes", f.store.outcomes.listCalls(), []string{"retrying", "died-again"})
	})
}

func TestRecordsThatAreNotEventsOfThisRelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondWith(202))
		var foreign cloudevent.Message
		format.NewCodec("default/other").EncodeEvent(&foreign, f.newEvent("a"))
		f.queue.appendRecord(format.NewSegmentMarker())
		f.queue.appendRecord(&cloudevent.Message{Body: []byte("not an event")})
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), []string{"queue/1 undecodable 0"})
		f.queue.appendRecord(&foreign)
		if err := f.waitForRun(); !errors.Is(err, format.ErrPaused) {
			t.Errorf("error: actual %v, expected ErrPaused", err)
		}
		assertEqual(t, "backlog", f.queue.countBacklog(), 1)
		assertEqual(t, "requests", f.subscriber.listCalls(), nil)
	})
}

func TestOrderingChangeEndsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{}, respondWith(202))
		f.updateSettings(func(s *Settings) { s.IsOrdered = true })
		assertEqual(t, "error", f.waitForRun(), ErrOrderingChanged)
	})
}

func TestExhaustedEventIsClassifiedAfterTheLeaseIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{BreakerTimeout: time.Minute}, respondWith(500))
		f.enqueueEvents(f.queue, "a")
		time.Sleep(2500 * time.Millisecond) // all three attempts
		f.store.tier.isLeaseExpired.Store(true)
		failUntilOpen(f.breaker, time.Now())
		wait.Notify(f.controlStateChanged)
		time.Sleep(2 * time.Minute)
		f.store.tier.isLeaseExpired.Store(false)
		time.Sleep(time.Minute)
		assertEqual(t, "dead letters", f.store.deadLetters.listCalls(), []string{"a exhausted 3"})
	})
}
