// Package producer writes every record, through Sarama's idempotent producer.
package producer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// WriterOptions are a Writer's settings. Idempotence and acks=all are not configurable.
type WriterOptions struct {
	// WriteTimeout is how long a write may wait for Kafka.
	WriteTimeout time.Duration
	// MinFlushInterval is the minimum time between two requests to one broker. It makes
	// a low steady rate cheaper, and does not delay a single record.
	MinFlushInterval time.Duration
	// Linger is how long a record waits for others before it is sent.
	Linger      time.Duration
	Compression Compression
	// ReservedPartitionCount is the number of partitions, from 0 up, that only an explicit Target selects.
	ReservedPartitionCount int32
}

// Writer writes records to one topic, in order within each partition.
//
// Records wait in a queue per partition. Each leader broker has a producer
// that sends all its partitions' queues as one request, so that a slow or failed
// broker delays only its own partitions. Callers bound how much they submit.
// An idle Writer closes its connections, so it needs no Close.
type Writer struct {
	topic   *admin.Topic
	options WriterOptions

	// callbackMu keeps a partition's callbacks in order, whether a response or a timeout causes them.
	callbackMu sync.Mutex

	mu              sync.Mutex
	partitions      []partition
	producers       map[string]*leaderProducer // by leader address
	partitioner     partitioner
	expiryScheduled bool
	submissionCount uint64
	openErr         error // of the last attempt to open a producer
}

type partition struct {
	waiting []*write
	sending bool // in a produce batch; it moves to another leader only after that
}

// NewWriter returns a Writer on the topic.
func NewWriter(topic *admin.Topic, options WriterOptions) *Writer {
	return &Writer{
		topic: topic, options: options,
		producers: map[string]*leaderProducer{}, partitioner: newPartitioner(),
	}
}

// Topic returns the topic that w writes to.
func (w *Writer) Topic() *admin.Topic { return w.topic }

// MaxRecordBytes returns the largest RecordSize that the topic accepts, according to the cached metadata.
func (w *Writer) MaxRecordBytes() int {
	return w.options.Compression.getUncompressedLimit(w.topic.State().MaxMessageBytes)
}

// Submit starts to write a copy of record, and never blocks. It calls done once, within
// WriteTimeout, and before returning if the record is rejected. The other calls are in
// each partition's order. done must not block.
func (w *Writer) Submit(record *cloudevent.Message, target Target, done func(Position, error)) {
	write, err := w.newWrite(record, target)
	if err != nil {
		done(Position{}, err)
	} else {
		w.enqueueWrites(done, write)
	}
}

func (w *Writer) newWrite(record *cloudevent.Message, target Target) (*write, error) {
	size := GetRecordSize(record)
	if err := w.validateRecord(record, size, target); err != nil {
		w.topic.RequestRefresh() // the topic's settings may have changed
		return nil, err
	}
	write := writePool.Get().(*write)
	write.writer, write.size = w, size
	write.setRecord(w, record, target)
	return write, nil
}

// validateRecord returns why Kafka would reject the record, and with it all others in its batch.
func (w *Writer) validateRecord(record *cloudevent.Message, size int, target Target) error {
	state, partition := w.topic.State(), target.Partition
	switch {
	case len(state.Leaders) == 0:
		return fmt.Errorf("%w: %w", ErrNotWritten, state.MetadataErr)
	case state.WriteErr != nil && errors.Is(state.WriteErr, kafka.ErrDenied):
		return fmt.Errorf("%w: %w", ErrNotWritten, state.WriteErr)
	case len(state.Leaders) <= int(w.options.ReservedPartitionCount):
		return fmt.Errorf("%w: topic %q needs more than %d partitions",
			ErrNotWritten, w.topic.Name, w.options.ReservedPartitionCount)
	case partition < AnyPartition:
		return fmt.Errorf("%w: topic %q %w below 0", ErrNotWritten, w.topic.Name, ErrNoPartition)
	case int(partition) >= len(state.Leaders):
		return fmt.Errorf("%w: topic %q %w %d: it has %d, numbered from 0",
			ErrNotWritten, w.topic.Name, ErrNoPartition, partition, len(state.Leaders))
	case size > w.MaxRecordBytes():
		return &TooLargeError{w.topic.Name, size, w.MaxRecordBytes()}
	case !target.Timestamp.IsZero() && !isTimestampAllowed(target.Timestamp, state):
		return fmt.Errorf("%w: topic %q %w", ErrNotWritten, w.topic.Name, ErrTimestamp)
	case state.Compacted && record.Key == nil:
		return fmt.Errorf("%w: topic %q %w", ErrNotWritten, w.topic.Name, ErrKeyRequired)
	}
	return nil
}

func isTimestampAllowed(timestamp time.Time, state *admin.TopicState) bool {
	aheadMillis := time.Until(timestamp).Milliseconds()
	return aheadMillis <= state.MaxAheadMillis && -aheadMillis <= state.MaxBehindMillis
}

func (w *Writer) enqueueWrites(done func(Position, error), writes ...*write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state, now := w.topic.State(), time.Now()
	w.submissionCount++
	for _, write := range writes {
		write.done, write.submissionID = done, w.submissionCount
		partition := w.assignPartition(write, state, now)
		p := &w.partitions[partition]
		p.waiting = append(p.waiting, write)
		if len(p.waiting) == 1 && !p.sending {
			leader, _ := state.GetLeader(partition)
			w.signalProducer(leader.Address)
		}
	}
	if !w.expiryScheduled {
		w.expiryScheduled = true
		time.AfterFunc(w.options.WriteTimeout, w.expireWrites)
	}
}

// assignPartition sets a write's partition, timestamp and deadline. It requires w.mu.
func (w *Writer) assignPartition(write *write, state *admin.TopicState, now time.Time) int32 {
	m := &write.message
	if m.Partition == AnyPartition && len(state.Leaders) <= int(w.options.ReservedPartitionCount) {
		m.Partition = w.options.ReservedPartitionCount // the topic was just deleted, which dispatchPartitions will detect
	}
	if missingCount := max(len(state.Leaders), int(m.Partition)+1) - len(w.partitions); missingCount > 0 {
		w.partitions = append(w.partitions, make([]partition, missingCount)...)
	}
	if m.Partition == AnyPartition {
		m.Partition = w.selectPartition(write, state, now)
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = now
	}
	write.deadline = now.Add(w.options.WriteTimeout)
	return m.Partition
}

// signalProducer notifies a leader's producer of new writes. Partitions with no leader
// go to the producer of "", which keeps refreshing the metadata. It requires w.mu.
func (w *Writer) signalProducer(leader string) {
	p := w.producers[leader]
	if p == nil {
		p = &leaderProducer{
			writer: w, leaderAddress: leader, hasWork: make(chan struct{}, 1), reconnectBackoff: kafka.NewBackoff(),
		}
		w.producers[leader] = p
		go p.run()
	}
	wait.Notify(p.hasWork)
}

// dispatchPartitions passes each waiting partition to its current leader's producer,
// and fails the writes whose partition was deleted or whose topic is denied.
func (w *Writer) dispatchPartitions() {
	w.callbackMu.Lock()
	defer w.callbackMu.Unlock()
	var callbacks []func()
	w.mu.Lock()
	state := w.topic.State()
	for i := range w.partitions {
		p := &w.partitions[i]
		if len(p.waiting) == 0 || p.sending {
			continue
		}
		leader, err := state.GetLeader(int32(i))
		if errors.Is(state.WriteErr, kafka.ErrDenied) {
			err = state.WriteErr
		}
		if err == nil || errors.Is(err, admin.ErrNoLeader) {
			w.signalProducer(leader.Address)
		} else {
			callbacks = p.failWrites(callbacks, len(p.waiting), err)
		}
	}
	w.mu.Unlock()
	runCallbacks(callbacks)
}

// expireWrites fails the writes that are past their deadline. One timer for the
// Writer is much cheaper than one for each write.
func (w *Writer) expireWrites() {
	w.callbackMu.Lock()
	defer w.callbackMu.Unlock()
	var callbacks []func()
	w.mu.Lock()
	timeoutErr := fmt.Errorf("the write deadline of %s expired", w.options.WriteTimeout)
	if cause := cmp.Or(w.topic.State().GetWriteError(), w.openErr); cause != nil {
		timeoutErr = fmt.Errorf("%w: %w", timeoutErr, cause)
	}
	now := time.Now()
	var next time.Time
	trackDeadline := func(write *write) (isUnexpired bool) {
		if write.deadline.After(now) && (next.IsZero() || write.deadline.Before(next)) {
			next = write.deadline
		}
		return write.deadline.After(now)
	}
	for _, p := range w.producers {
		for _, write := range p.batch {
			if !trackDeadline(write) && write.claimCompletion() {
				callbacks = append(callbacks, newFailureCallback(write, ErrUnconfirmed, timeoutErr))
			}
		}
	}
	for i := range w.partitions {
		p := &w.partitions[i]
		expiredCount := slices.IndexFunc(p.waiting, trackDeadline)
		if expiredCount < 0 {
			expiredCount = len(p.waiting)
		}
		callbacks = p.failWrites(callbacks, expiredCount, timeoutErr)
	}
	w.expiryScheduled = !next.IsZero()
	if w.expiryScheduled {
		time.AfterFunc(max(next.Sub(now), 10*time.Millisecond), w.expireWrites)
	}
	w.mu.Unlock()
	runCallbacks(callbacks)
}

// failWrites removes the first n waiting writes, and appends their callbacks.
func (p *partition) failWrites(callbacks []func(), n int, cause error) []func() {
	for _, write := range p.waiting[:n] {
		callbacks = append(callbacks, newFailureCallback(write, ErrNotWritten, cause))
		write.recycle()
	}
	p.waiting = slices.Delete(p.waiting, 0, n)
	return callbacks
}

// newFailureCallback returns a function to call once w.mu is released, because callers may submit from it.
func newFailureCallback(write *write, outcome, cause error) func() {
	done := write.done
	return func() { done(Position{}, fmt.Errorf("%w: %w", outcome, cause)) }
}

func runCallbacks(callbacks []func()) {
	for _, callback := range callbacks {
		callback()
	}
}
