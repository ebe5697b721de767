package producer

import (
	"fmt"
	"sync"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// Batch is a list of records that are all validated before any is written. The zero
// value is empty, and so is a Batch after Write, Discard or a transaction.
type Batch struct {
	writes   []*write
	onResult func(Position, error) // b.recordResult, bound once
	pending  sync.WaitGroup

	mu          sync.Mutex
	position    Position
	err         error
	failedCount int
}

// Add copies record, unless Kafka would reject it.
func (b *Batch) Add(w *Writer, record *cloudevent.Message, target Target) error {
	write, err := w.newWrite(record, target)
	if err == nil {
		b.writes = append(b.writes, write)
	}
	return err
}

// Submit starts to write the records, which enter each partition in the order
// in which they were added. It calls done for each, as Writer.Submit does.
func (b *Batch) Submit(done func(Position, error)) {
	// A copy, because done may reuse b before this function returns.
	writes := append(make([]*write, 0, 1), b.writes...)
	b.reset()
	for len(writes) > 0 {
		count := 1
		for count < len(writes) && writes[count].writer == writes[0].writer {
			count++
		}
		writes[0].writer.enqueueWrites(done, writes[:count]...)
		writes = writes[count:]
	}
}

// Write is Submit, and returns nil once all in-sync replicas have every record.
// The Position is that of one of the records.
func (b *Batch) Write() (Position, error) {
	if b.onResult == nil {
		b.onResult = b.recordResult
	}
	count := len(b.writes)
	b.position, b.err, b.failedCount = Position{Offset: -1}, nil, 0
	b.pending.Add(count)
	b.Submit(b.onResult)
	b.pending.Wait()
	if b.err != nil && count > 1 {
		return b.position, fmt.Errorf("%w: %d of the batch's %d events failed, the first with: %s",
			ErrUnconfirmed, b.failedCount, count, b.err.Error())
	}
	return b.position, b.err
}

// Len returns the number of records that were added.
func (b *Batch) Len() int { return len(b.writes) }

// Discard drops the records.
func (b *Batch) Discard() {
	for _, write := range b.writes {
		write.recycle()
	}
	b.reset()
}

func (b *Batch) reset() {
	clear(b.writes)
	b.writes = b.writes[:0]
}

func (b *Batch) recordResult(position Position, err error) {
	b.mu.Lock()
	if err == nil {
		b.position = position
	} else {
		b.failedCount++
		if b.err == nil {
			b.err = err
		}
	}
	b.mu.Unlock()
	b.pending.Done()
}
