package dispatch

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/pkg/delivery"
)

func TestSelectClass(t *testing.T) {
	type counts = [TaskClassCount]int
	for name, c := range map[string]struct {
		queued, occupied counts
		expected         string
	}{
		"first attempts have priority":             {counts{1, 1, 1}, counts{0, 0, 0}, "first_attempt"},
		"first attempts cannot starve retries":     {counts{1, 1, 1}, counts{99, 0, 0}, "retry"},
		"other classes cannot starve slow retries": {counts{1, 1, 1}, counts{79, 20, 0}, "slow_retry"},
		"first attempts borrow before retries":     {counts{1, 1, 0}, counts{79, 20, 0}, "first_attempt"},
		"retries borrow all unused slots":          {counts{0, 1, 0}, counts{0, 99, 0}, "retry"},
		"slow retries borrow up to three quarters": {counts{0, 0, 1}, counts{30, 0, 44}, "slow_retry"},
		"slow retries leave a quarter free":        {counts{0, 0, 1}, counts{30, 0, 45}, "none"},
	} {
		s := slotScheduler{occupiedCounts: c.occupied}
		for class, count := range c.queued {
			for range count {
				s.queues[class].PushBack(nil)
			}
		}
		actual := "none"
		if class, ok := s.selectClass(100); ok {
			actual = class.String()
		}
		assertEqual(t, name, actual, c.expected)
	}
}

func TestSlowRetriesNeverOccupyEverySlot(t *testing.T) {
	for slotCount := 2; slotCount <= 10; slotCount++ {
		s := slotScheduler{occupiedCounts: [TaskClassCount]int{SlowRetry: slotCount - 1}}
		s.queues[SlowRetry].PushBack(nil)
		_, isSelected := s.selectClass(slotCount)
		assertEqual(t, fmt.Sprintf("the last of %d slots is taken", slotCount), isSelected, false)
	}
}

// One event a second hangs until the timeout, so its ten retries need three times as many slots as there are.
func TestHangingEventsDelayNeitherOtherEventsNorTheirRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 300
		var mu sync.Mutex
		attemptTimes := map[string][]time.Time{}
		f := newFixture(t, Settings{MaxInFlight: 100, Policy: delivery.DefaultPolicy}, func(id string) httpsender.Result {
			if strings.HasPrefix(id, "hanging") {
				time.Sleep(30 * time.Second)
				return httpsender.Result{}
			}
			mu.Lock()
			defer mu.Unlock()
			attemptTimes[id] = append(attemptTimes[id], time.Now())
			if len(attemptTimes[id]) == 1 {
				return httpsender.Result{Status: 500}
			}
			return httpsender.Result{Status: 202}
		})
		sendTimes := map[string]time.Time{}
		for i := range seconds {
			id := "transient" + strconv.Itoa(i)
			sendTimes[id] = time.Now()
			f.enqueueEvents(f.queue, "hanging"+strconv.Itoa(i), id)
			time.Sleep(time.Second)
		}
		synctest.Wait()
		mu.Lock()
		attemptsByID := maps.Clone(attemptTimes)
		mu.Unlock()
		for id, sentAt := range sendTimes {
			if times := attemptsByID[id]; len(times) != 2 || !times[0].Equal(sentAt) || times[1].Sub(sentAt) > time.Second/2 {
				t.Fatalf("%s: actual attempts at %v, expected one at %v and one within 0.5 s", id, times, sentAt)
			}
		}
		time.Sleep(40 * time.Minute) // 20 minutes at three quarters of the slots
		deadLetters := f.store.deadLetters.listCalls()
		assertEqual(t, "dead letters", len(deadLetters), seconds)
		assertEqual(t, "those after 11 attempts", strings.Count(strings.Join(deadLetters, ","), "exhausted 11"), seconds)
		assertEqual(t, "requests", len(f.subscriber.listCalls()), seconds*(11+2))
	})
}

func TestBacklogOfSlowRetriesWaitsInTheRetryTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Settings{MaxInFlight: 4, Policy: delivery.DefaultPolicy}, respondAfterOneSecond(500))
		for i := range 200 {
			f.enqueueEvents(f.queue, strconv.Itoa(i))
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		f.pool.mu.Lock()
		queuedCount := f.pool.slots.queues[SlowRetry].Len()
		f.pool.mu.Unlock()
		if queuedCount > 20 {
			t.Errorf("slow retries in memory: actual %d, expected at most 20", queuedCount)
		}
		time.Sleep(2 * time.Hour)
		assertEqual(t, "dead letters", len(f.store.deadLetters.listCalls()), 200)
		assertEqual(t, "requests", len(f.subscriber.listCalls()), 200*11)
	})
}
