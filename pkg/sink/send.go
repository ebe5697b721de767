package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/kafkasink"
)

// Receipt is the position of a written message. Offset is negative if Kafka
// deduplicated a retry and no longer had the offset of the original record.
type Receipt struct {
	Topic     string
	Partition int
	Offset    int64
	Timestamp time.Time
}

func newReceipt(topic string, position producer.Position) Receipt {
	return Receipt{topic, int(position.Partition), position.Offset, position.Timestamp.Truncate(time.Millisecond)}
}

// Send returns when all in-sync replicas have the message. If ctx is cancelled
// while the message is in flight, the error is ErrUnknown.
func (p *Producer) Send(ctx context.Context, m Message) (Receipt, error) {
	results := make(chan *pendingSend, 1)
	if err := p.submitMessage(ctx, &m, nil, results); err != nil {
		return Receipt{}, err
	}
	select {
	case s := <-results:
		defer pendingSendPool.Put(s)
		return s.receipt, s.err
	case <-ctx.Done():
		return Receipt{}, sendError{ErrUnknown, fmt.Errorf("%w: %w", producer.ErrUnconfirmed, ctx.Err())}
	}
}

// SendAsync copies the message, and blocks only while the buffer is full. Unless
// it returns an error, callback is called once, no later than the write deadline.
//
// Callbacks run sequentially, and for each partition in the order of sending.
// They must not call the Producer's methods, which may be waiting for them.
func (p *Producer) SendAsync(ctx context.Context, m Message, callback func(Receipt, error)) error {
	if callback == nil {
		return sendError{ErrFatal, errors.New("callback is nil: it is required to report a failure")}
	}
	return p.submitMessage(ctx, &m, callback, nil)
}

// SendStream sends messages as fast as Kafka accepts them, and returns when every message
// that it read has a result. It stops reading at the first failure, and returns that error.
// If callback is not nil, it is called with each result, as in SendAsync.
func (p *Producer) SendStream(
	ctx context.Context, messages iter.Seq[Message], callback func(Message, Receipt, error),
) error {
	var inFlight sync.WaitGroup
	var callbackMu sync.Mutex
	var firstErr atomic.Pointer[error]
	for m := range messages {
		inFlight.Add(1)
		onResult := func(r Receipt, err error) {
			defer inFlight.Done()
			if err != nil {
				firstErr.CompareAndSwap(nil, new(err))
			}
			if callback != nil {
				callbackMu.Lock()
				defer callbackMu.Unlock()
				callback(m, r, err)
			}
		}
		if err := p.SendAsync(ctx, m, onResult); err != nil {
			onResult(Receipt{}, err)
		}
		if firstErr.Load() != nil {
			break
		}
	}
	inFlight.Wait()
	if err := firstErr.Load(); err != nil {
		return *err
	}
	return classifyError(ctx.Err())
}

// FromChannel yields a channel's messages until it is closed or ctx is cancelled.
func FromChannel(ctx context.Context, messages <-chan Message) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for {
			select {
			case m, open := <-messages:
				if !open || !yield(m) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

// SendAtomic writes the messages in one transaction, so that a read-committed
// consumer receives all of them or none. A Producer runs one transaction at a time.
// If ctx is cancelled before the commit has begun, the transaction is aborted.
func (p *Producer) SendAtomic(ctx context.Context, messages ...Message) ([]Receipt, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	flushGroup, err := p.beginSend()
	if err != nil {
		return nil, err
	}
	defer flushGroup.Done()
	var batch producer.Batch
	for i := range messages {
		if _, err := p.appendToBatch(ctx, &batch, &messages[i]); err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	if err := p.transactionLock.Acquire(ctx, 1); err != nil {
		return nil, classifyError(err)
	}
	defer p.transactionLock.Release(1)
	positions, err := p.transactionalProducer.Commit(ctx, &batch)
	if err != nil {
		return nil, classifyError(err)
	}
	receipts := make([]Receipt, len(messages))
	for i, position := range positions {
		receipts[i] = newReceipt(cmp.Or(messages[i].topic, p.config.Topic), position)
	}
	return receipts, nil
}

var (
	eventPool  = sync.Pool{New: func() any { return new(cloudevent.Event) }}
	recordPool = sync.Pool{New: func() any { return new(cloudevent.Message) }}
)

// appendToBatch adds the message's record to the batch, and returns its size.
func (p *Producer) appendToBatch(ctx context.Context, batch *producer.Batch, m *Message) (size int, err error) {
	topic := cmp.Or(m.topic, p.config.Topic)
	if topic == "" {
		return 0, sendError{ErrFatal, errors.New("the message has no topic: set Config.Topic or call Message.Topic")}
	} else if m.err != nil {
		return 0, sendError{ErrFatal, m.err}
	}
	s := p.getSink(topic)
	record := recordPool.Get().(*cloudevent.Message)
	defer recordPool.Put(record)
	if m.isEvent {
		e := eventPool.Get().(*cloudevent.Event)
		defer eventPool.Put(e)
		if err := e.SetFromSDK(&m.event); err != nil {
			return 0, sendError{ErrFatal, err}
		}
		s.EncodeEvent(record, e)
	} else {
		record.Reset()
		record.Body = m.value
	}
	record.Headers = append(record.Headers, m.headers...)
	if m.hasKey {
		record.Key = m.key
	}
	if state := s.Topic().WaitForTopic(ctx); len(state.Leaders) == 0 && ctx.Err() != nil {
		return 0, classifyError(fmt.Errorf("%w: %w", producer.ErrNotWritten, ctx.Err()))
	}
	target := kafkasink.NewTarget(m.partition)
	if !m.hasPartition {
		target = s.SelectTarget(record.Key)
	}
	target.Timestamp = m.timestamp
	return producer.GetRecordSize(record), classifyError(s.AddRecord(batch, record, target))
}
