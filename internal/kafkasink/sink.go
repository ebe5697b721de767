// Package kafkasink encodes events as records and writes them to one topic.
// `sink serve`, the Relay's dead letters and pkg/sink all use it, so their records are identical.
package kafkasink

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// EncodingOptions control how events become records. The zero value matches Knative's KafkaSink in binary mode.
type EncodingOptions struct {
	// Mode defaults to binary.
	Mode cloudevent.Mode
	// KeyAttribute defaults to partitionkey.
	KeyAttribute string
	// Partitioner defaults to that of Kafka's Java client: murmur2 of the key, and sticky without a key.
	Partitioner func(topic string, key []byte, partitionCount int) int
}

// Sink writes events to one topic.
type Sink struct {
	writer  *producer.Writer
	options EncodingOptions
}

var recordPool = sync.Pool{New: func() any { return new(cloudevent.Message) }}

// New returns a Sink for the writer's topic.
func New(writer *producer.Writer, options EncodingOptions) *Sink {
	options.Mode = cmp.Or(options.Mode, cloudevent.Binary)
	return &Sink{writer, options}
}

// Topic returns the topic that s writes to.
func (s *Sink) Topic() *admin.Topic { return s.writer.Topic() }

// Add implements ingress.Destination.
func (s *Sink) Add(batch *producer.Batch, e *cloudevent.Event) error {
	s.Topic().WaitForTopic(context.Background())
	record := s.encodeToPooledRecord(e)
	defer recordPool.Put(record)
	return s.AddRecord(batch, record, s.SelectTarget(record.Key))
}

// AddUndecodable implements ingress.Destination.
func (s *Sink) AddUndecodable(batch *producer.Batch, e *cloudevent.Event) error {
	return s.Add(batch, e)
}

// AddRecord adds a copy of an encoded record to batch.
func (s *Sink) AddRecord(batch *producer.Batch, record *cloudevent.Message, target producer.Target) error {
	return batch.Add(s.writer, record, target)
}

// Submit starts to write e without blocking, and calls done with the result.
func (s *Sink) Submit(e *cloudevent.Event, done func(producer.Position, error)) {
	record := s.encodeToPooledRecord(e)
	defer recordPool.Put(record)
	s.writer.Submit(record, s.SelectTarget(record.Key), done)
}

// GetRecordSize returns the size of e's record, as it counts against MaxRecordBytes.
func (s *Sink) GetRecordSize(e *cloudevent.Event) int {
	record := s.encodeToPooledRecord(e)
	defer recordPool.Put(record)
	return producer.GetRecordSize(record)
}

// MaxRecordBytes returns the topic's size limit, or an error if its metadata has never been loaded.
func (s *Sink) MaxRecordBytes() (int, error) {
	if !s.Topic().State().WasDescribed() {
		if state := s.Topic().WaitForTopic(context.Background()); !state.WasDescribed() {
			return 0, fmt.Errorf("%w: %w", producer.ErrNotWritten, state.MetadataErr)
		}
	}
	return s.GetCachedMaxRecordBytes(), nil
}

// GetCachedMaxRecordBytes never blocks. It returns Kafka's default until the topic's metadata is loaded.
func (s *Sink) GetCachedMaxRecordBytes() int { return s.writer.MaxRecordBytes() }

// EncodeEvent replaces record with the encoding of e. The record refers to e's memory.
func (s *Sink) EncodeEvent(record *cloudevent.Message, e *cloudevent.Event) {
	cloudevent.Kafka.Encode(record, e, s.options.Mode)
	if s.options.KeyAttribute != "" {
		record.Key = e.Get(s.options.KeyAttribute)
	}
}

func (s *Sink) encodeToPooledRecord(e *cloudevent.Event) *cloudevent.Message {
	record := recordPool.Get().(*cloudevent.Message)
	s.EncodeEvent(record, e)
	return record
}

// SelectTarget applies the Partitioner to key.
func (s *Sink) SelectTarget(key []byte) producer.Target {
	partitionCount := len(s.Topic().State().Leaders)
	if s.options.Partitioner == nil || partitionCount == 0 {
		return producer.DefaultTarget
	}
	return NewTarget(s.options.Partitioner(s.Topic().Name, key, partitionCount))
}

// NewTarget keeps an out-of-range partition invalid. A conversion to int32 could make it valid, or AnyPartition.
func NewTarget(partition int) producer.Target {
	if partition < 0 {
		return producer.Target{Partition: math.MinInt32}
	}
	return producer.Target{Partition: int32(min(partition, math.MaxInt32))}
}
