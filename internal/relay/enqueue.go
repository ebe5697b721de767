package relay

import (
	"context"
	"fmt"
	"sync"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// MaxRecordBytes returns the size limit of a dead letter.
func (r *Relay) MaxRecordBytes() (int, error) { return r.config.Load().DeadLetters.MaxRecordBytes() }

var recordPool = sync.Pool{New: func() any { return new(cloudevent.Message) }}

// Add implements ingress.Destination. Once e is in the queue topic, it is either delivered or dead-lettered.
func (r *Relay) Add(batch *producer.Batch, e *cloudevent.Event) error {
	return r.addRecord(batch, e, r.codec.EncodeEvent)
}

// AddUndecodable implements ingress.Destination. The event becomes a dead letter without an attempt.
func (r *Relay) AddUndecodable(batch *producer.Batch, e *cloudevent.Event) error {
	return r.addRecord(batch, e, r.codec.EncodeUndecodable)
}

func (r *Relay) addRecord(
	batch *producer.Batch, e *cloudevent.Event, encode func(*cloudevent.Message, *cloudevent.Event),
) error {
	c, ctx := r.config.Load(), context.Background()
	queue, retry := r.queue.WaitForTopic(ctx), r.retry.WaitForTopic(ctx)
	if err := ValidateTopics(r.Names, queue, retry, c.DeadLetters.Topic().WaitForInitialMetadata(ctx)); err != nil {
		return fmt.Errorf("%w: the Relay is not ready: %w", producer.ErrNotWritten, err)
	}
	record := recordPool.Get().(*cloudevent.Message)
	defer recordPool.Put(record)
	encode(record, e)
	if err := r.validateFailedSize(c, record, e); err != nil {
		return err
	}
	if err := r.admission.admitEvent(c.MaxBacklog, batch.Len() == 0); err != nil {
		return err
	}
	return batch.Add(c.queueWriter, record, producer.DefaultTarget)
}

// validateFailedSize rejects an event that could not be stored after a failure. It may change e.
func (r *Relay) validateFailedSize(c *activeConfig, record *cloudevent.Message, e *cloudevent.Event) error {
	destinationLength := len(c.Subscriber.String())
	if c.Reply != nil {
		destinationLength = max(destinationLength, len(c.Reply.String()))
	}
	failedSize := producer.GetRecordSize(record) + format.MaxFailureOverhead + destinationLength
	// No change of mode enlarges a record more than JSON's \u0000 escape does, and an attribute may be the key too.
	if limit := c.DeadLetters.GetCachedMaxRecordBytes(); (len(`\u0000`)+1)*failedSize > limit {
		r.codec.SetLargestFailureExtensions(e, destinationLength)
		if size := c.DeadLetters.GetRecordSize(e); size > limit {
			return fmt.Errorf("the event must also fit as a dead letter: %w",
				&producer.TooLargeError{Topic: c.DeadLetters.Topic().Name, Size: size, Limit: limit})
		}
	}
	for _, topic := range []*admin.Topic{r.queue, r.retry} {
		if limit := topic.State().MaxMessageBytes; failedSize > limit {
			return fmt.Errorf("%w: topic %q is too small for an event that the dead-letter topic accepts: "+
				"raise its max.message.bytes from %d to %d or more",
				producer.ErrNotWritten, topic.Name, limit, failedSize)
		}
	}
	return nil
}
