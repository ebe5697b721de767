package producer

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/IBM/sarama"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// Every failed write wraps one of these, or is a *TooLargeError.
var (
	// ErrNotWritten means that the record is not in the topic and never will be.
	ErrNotWritten = errors.New("not written")
	// ErrUnconfirmed means that the record may be in the topic, now or later,
	// so that sending it again can duplicate it.
	ErrUnconfirmed = errors.New("not confirmed by Kafka, but possibly written")
)

// These causes of ErrNotWritten are properties of the record.
var (
	ErrNoPartition = errors.New("has no partition")
	ErrTimestamp   = errors.New("rejects a timestamp that is too far from the current time " +
		"(message.timestamp.after.max.ms and before.max.ms)")
	ErrKeyRequired = errors.New("is compacted, so a record requires a key, such as an event's partitionkey")
)

// TooLargeError rejects a record that exceeds its topic's limit.
type TooLargeError struct {
	Topic       string
	Size, Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the record has %d bytes, and the limit of topic %q is %d (max.message.bytes)",
		e.Size, e.Topic, e.Limit)
}

// Position is the location of a written record. Offset is negative if Kafka did not report it.
type Position struct {
	Partition int32
	Offset    int64
	Timestamp time.Time
}

func getPosition(m *sarama.ProducerMessage) Position {
	return Position{m.Partition, m.Offset, m.Timestamp}
}

// Target is the partition and timestamp of a record to write.
type Target struct {
	Partition int32     // with AnyPartition, the Writer selects it
	Timestamp time.Time // zero means now
}

// AnyPartition selects the partition by the key's murmur2 hash, or the sticky partition for a keyless record.
const AnyPartition int32 = -1

// DefaultTarget lets the Writer select the partition and the timestamp.
var DefaultTarget = Target{Partition: AnyPartition}

// The maximum overheads of Kafka's record format, in bytes, as Sarama counts them.
const (
	batchOverhead  = 61
	recordOverhead = 36
	headerOverhead = 10
)

// GetRecordSize returns an upper bound of the record's size, for comparison with a topic's max.message.bytes.
func GetRecordSize(record *cloudevent.Message) int {
	return batchOverhead + recordOverhead + len(record.Headers)*headerOverhead + record.Size()
}

// write is a record in flight. It owns its bytes, because Sarama may still
// reference them after the caller has timed out.
type write struct {
	writer       *Writer
	message      sarama.ProducerMessage
	record       cloudevent.Message
	key, value   encoder
	size         int
	submissionID uint64 // the same for the writes of one call
	deadline     time.Time
	done         func(Position, error)
	completed    atomic.Bool
	failed       bool // as reported by Sarama
}

var writePool = sync.Pool{New: func() any { return new(write) }}

func (w *write) setRecord(writer *Writer, record *cloudevent.Message, target Target) {
	w.record.CopyFrom(record)
	w.completed.Store(false)
	w.message = sarama.ProducerMessage{
		Topic: writer.topic.Name, Partition: target.Partition, Timestamp: target.Timestamp, Metadata: w, Offset: -1,
		// The conversion compiles only while the two header types have the same layout.
		Headers: unsafe.Slice((*sarama.RecordHeader)(unsafe.SliceData(w.record.Headers)), len(w.record.Headers)),
	}
	w.key, w.value = w.record.Key, w.record.Body
	if w.key != nil {
		w.message.Key = &w.key
	}
	if w.value != nil {
		w.message.Value = &w.value
	}
}

// claimCompletion reports whether the caller must call done. Kafka's response and the timeout race to claim it.
func (w *write) claimCompletion() bool { return w.completed.CompareAndSwap(false, true) }

func (w *write) recycle() {
	w.writer, w.done = nil, nil
	writePool.Put(w)
}

// encoder is sarama.ByteEncoder by pointer, which converts to an interface without allocating.
type encoder []byte

func (e *encoder) Encode() ([]byte, error) { return *e, nil }
func (e *encoder) Length() int             { return len(*e) }
