package sink

import (
	"cmp"
	"context"
	"sync"

	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// pendingSend is a submitted message that has no result yet.
type pendingSend struct {
	batch    producer.Batch
	onResult func(producer.Position, error) // s.handleResult, bound once

	producer      *Producer
	flushGroup    *sync.WaitGroup
	topic         string
	reservedBytes int64
	// Exactly one of callback and results is set, and receives the result.
	callback func(Receipt, error)
	results  chan<- *pendingSend

	receipt Receipt
	err     error
}

var pendingSendPool = sync.Pool{New: func() any { return new(pendingSend) }}

// messageOverheadBytes is the approximate memory of a message in addition to its bytes.
const messageOverheadBytes = 768

func (p *Producer) submitMessage(
	ctx context.Context, m *Message, callback func(Receipt, error), results chan<- *pendingSend,
) error {
	flushGroup, err := p.beginSend()
	if err != nil {
		return err
	}
	s := pendingSendPool.Get().(*pendingSend)
	if s.onResult == nil {
		s.onResult = s.handleResult
	}
	size, err := p.appendToBatch(ctx, &s.batch, m)
	s.reservedBytes = min(int64(size+messageOverheadBytes), p.config.MaxBufferedBytes)
	if err == nil {
		err = classifyError(p.bufferBudget.Acquire(ctx, s.reservedBytes))
	}
	if err != nil {
		s.batch.Discard()
		pendingSendPool.Put(s)
		flushGroup.Done()
		return err
	}
	s.producer, s.flushGroup, s.topic = p, flushGroup, cmp.Or(m.topic, p.config.Topic)
	s.callback, s.results = callback, results
	s.batch.Submit(s.onResult)
	return nil
}

func (s *pendingSend) handleResult(position producer.Position, err error) {
	s.receipt, s.err = Receipt{}, classifyError(err)
	if err == nil {
		s.receipt = newReceipt(s.topic, position)
	}
	if s.results == nil {
		s.producer.callbacks.enqueue(s)
		return
	}
	s.releaseResources()
	s.results <- s
}

func (s *pendingSend) releaseResources() {
	s.producer.bufferBudget.Release(s.reservedBytes)
	s.flushGroup.Done()
}

// callbackQueue runs callbacks on a separate goroutine, so that a slow callback delays no write.
type callbackQueue struct {
	mu        sync.Mutex
	queue     []*pendingSend
	isRunning bool
}

func (q *callbackQueue) enqueue(s *pendingSend) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = append(q.queue, s)
	if !q.isRunning {
		q.isRunning = true
		go q.runCallbacks()
	}
}

func (q *callbackQueue) runCallbacks() {
	var ready []*pendingSend
	for {
		q.mu.Lock()
		if len(q.queue) == 0 {
			q.isRunning = false
			q.mu.Unlock()
			return
		}
		ready, q.queue = q.queue, ready[:0]
		q.mu.Unlock()
		for _, s := range ready {
			s.callback(s.receipt, s.err)
			s.releaseResources()
			pendingSendPool.Put(s)
		}
	}
}
