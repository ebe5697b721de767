package dispatch

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// startProbe sends the newest event, because the oldest ones may all be invalid.
// Unless events are ordered, it prefers the end of a partition to the tasks in memory.
func (d *Dispatcher) startProbe(settings *Settings) {
	workers := d.listWorkers()
	for _, i := range rand.Perm(len(workers)) {
		if w := workers[i]; w.Kind == PrimaryPartition && !d.isOrdered && w.probeUnreadRecord(settings) {
			return
		}
	}
	d.pool.startNewestTask(settings.MaxInFlight)
}

// probeCache keeps the responses to probes with unread records until those records are read.
type probeCache struct {
	// probeCount spares each delivery a lookup while the cache is empty.
	probeCount atomic.Int64
	byOffset   sync.Map // of *probe
	// nextOffset follows the last record that was probed. Only the control loop uses it.
	nextOffset int64
}

type probe struct {
	record *cloudevent.Message
	done   chan struct{}
	// response is nil if the attempt does not count.
	response *httpsender.Result
}

// takeResponse removes the record's probe, and returns its response if it counts.
// After a log truncation, the offset has another record than the one that was probed.
func (c *probeCache) takeResponse(offset int64, record *cloudevent.Message) *httpsender.Result {
	if c.probeCount.Load() == 0 {
		return nil
	}
	value, ok := c.byOffset.LoadAndDelete(offset)
	if !ok {
		return nil
	}
	c.probeCount.Add(-1)
	p := value.(*probe)
	<-p.done
	if !p.record.Equal(record) {
		return nil
	}
	return p.response
}

func (w *partitionWorker) probeUnreadRecord(settings *Settings) (hasStarted bool) {
	offset, stored := w.Reader.FetchNewest(w.ctx, max(w.Tracker.NextOffset(), w.probes.nextOffset))
	var record format.Record
	var e cloudevent.Event
	if stored == nil || w.dispatcher.options.Codec.Decode(&record, stored, settings.AdoptedRelays) != nil ||
		cloudevent.Kafka.Decode(&e, &record.Event) != nil {
		return false
	}
	p := &probe{record: stored, done: make(chan struct{})}
	w.probes.nextOffset = offset + 1
	w.probes.probeCount.Add(1)
	w.probes.byOffset.Store(offset, p)
	endProbe := func() {
		close(p.done)
		if p.response == nil {
			w.probes.takeResponse(offset, stored)
		}
	}
	sendProbe := func() {
		defer endProbe()
		if w.Lease.WaitForValidLease(w.ctx) {
			var result actionResult
			w.sendToSubscriber(&e, &record.State, true, settings, &result)
			if !result.isUncounted {
				p.response = &result.response
			}
		}
	}
	// From here on, a task for this record waits for the probe. It may have been read before, so check again.
	hasStarted = offset >= w.Tracker.NextOffset() && w.dispatcher.pool.tryStartProbe(w, settings.MaxInFlight, sendProbe)
	if !hasStarted {
		endProbe()
	}
	return hasStarted
}
