package relay

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	backlogPollInterval = 250 * time.Millisecond
	// maxCountAge is when the events accepted since a count stop being added to it. While the
	// next count is merely slow, most of them have been delivered too.
	maxCountAge = time.Second
)

// admission keeps the backlog near maxBacklog. Each replica estimates the backlog
// as Kafka's last count plus the events that it has accepted since.
type admission struct {
	acceptedCount atomic.Int64
	lastCount     atomic.Pointer[backlogCount]
	initialized   chan struct{} // closed after the first attempt at a count
}

type backlogCount struct {
	backlog, acceptedCount int64
	countedAt              time.Time
	err                    error // of a later attempt, if that failed
}

// admitEvent accepts or rejects a batch as a whole, so it checks only the first event.
func (a *admission) admitEvent(limit int64, isFirstOfBatch bool) error {
	if limit == 0 {
		return nil
	}
	<-a.initialized
	if count := a.lastCount.Load(); isFirstOfBatch {
		upperBound := count.backlog + a.acceptedCount.Load() - count.acceptedCount
		switch {
		case upperBound < limit:
		case count.err != nil:
			return fmt.Errorf("%w: the Relay's backlog may be at its maxBacklog of %d events: %w",
				producer.ErrNotWritten, limit, count.err)
		case count.backlog >= limit || time.Since(count.countedAt) < maxCountAge:
			return fmt.Errorf("%w: the Relay's backlog is at its maxBacklog of %d events", producer.ErrNotWritten, limit)
		}
	}
	a.acceptedCount.Add(1)
	return nil
}

// runBacklogPoller sends requests only while maxBacklog is set.
func (r *Relay) runBacklogPoller(ctx context.Context) {
	r.admission.lastCount.Store(&backlogCount{countedAt: time.Now()})
	r.countBacklog(ctx)
	close(r.admission.initialized)
	for wait.SleepContext(ctx, wait.TimeUntilNextTick(backlogPollInterval)) {
		r.countBacklog(ctx)
	}
}

func (r *Relay) countBacklog(ctx context.Context) {
	a := &r.admission
	if r.config.Load().MaxBacklog == 0 {
		return
	}
	acceptedCount := a.acceptedCount.Load()
	manager, err := r.loadOffsets(ctx, offsets.LoadOptions{SkipValidation: true})
	if err == nil {
		a.lastCount.Store(&backlogCount{
			backlog: manager.CountBacklog().EventCount, acceptedCount: acceptedCount, countedAt: time.Now(),
		})
	} else if ctx.Err() == nil {
		count := *a.lastCount.Load()
		count.err = fmt.Errorf("cannot count the backlog: %w", err)
		a.lastCount.Store(&count)
		r.errors.recordError(count.err)
	}
}
