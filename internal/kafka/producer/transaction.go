package producer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// ErrFenced means that another producer has registered the transactional ID.
var ErrFenced = errors.New("another producer has the same transactional ID")

// TransactionalProducer writes batches atomically. It is not safe for concurrent use.
type TransactionalProducer struct {
	cluster *kafka.Cluster
	id      string
	options WriterOptions

	producer         sarama.SyncProducer
	closeConnections context.CancelFunc
	fencedErr        error
}

// NewTransactionalProducer returns a producer with the given transactional ID. It connects on first use.
func NewTransactionalProducer(cluster *kafka.Cluster, id string, options WriterOptions) *TransactionalProducer {
	return &TransactionalProducer{cluster: cluster, id: id, options: options}
}

// Commit writes the batch so that a read-committed consumer receives all of it or
// none. If ctx is cancelled before the commit has begun, the transaction is aborted.
func (t *TransactionalProducer) Commit(ctx context.Context, b *Batch) ([]Position, error) {
	defer b.reset() // the writes are not recycled, because Sarama may still reference them after a failure
	messages, now := make([]*sarama.ProducerMessage, len(b.writes)), time.Now()
	for i, write := range b.writes {
		write.writer.mu.Lock()
		write.writer.assignPartition(write, write.writer.topic.State(), now)
		write.writer.mu.Unlock()
		messages[i] = &write.message
	}
	if err := t.beginTransaction(); err != nil {
		return nil, t.abortProducer(ErrNotWritten, err)
	}
	// Sarama has no deadline, but fails once its connections are closed.
	defer time.AfterFunc(t.options.WriteTimeout, t.closeConnections).Stop()
	if err := errors.Join(t.sendMessages(b, messages), context.Cause(ctx)); err != nil {
		_ = t.producer.AbortTxn() // if it fails, the next transaction or the broker's timeout aborts it
		return nil, t.abortProducer(ErrNotWritten, err)
	}
	if err := t.producer.CommitTxn(); err != nil {
		return nil, t.abortProducer(ErrUnconfirmed, err)
	}
	positions := make([]Position, len(messages))
	for i, m := range messages {
		positions[i] = getPosition(m)
	}
	return positions, nil
}

// sendMessages sends parts that fit the smallest topic's limit, because Sarama has one limit for all topics.
func (t *TransactionalProducer) sendMessages(b *Batch, messages []*sarama.ProducerMessage) error {
	for start := 0; start < len(messages); {
		end, size, limit := start, 0, maxProduceBytes
		for ; end < len(messages); end++ {
			size, limit = size+b.writes[end].size, min(limit, b.writes[end].writer.MaxRecordBytes())
			if size > limit && end > start {
				break
			}
		}
		err := t.producer.SendMessages(messages[start:end])
		if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok {
			return failures[0].Err
		} else if err != nil {
			return err
		}
		start = end
	}
	return nil
}

func (t *TransactionalProducer) beginTransaction() error {
	if t.fencedErr != nil {
		return t.fencedErr
	}
	if t.producer == nil {
		ctx, closeConnections := context.WithCancel(t.cluster.Context())
		defer time.AfterFunc(t.options.WriteTimeout, closeConnections).Stop()
		config := newSaramaConfig(ctx, t.cluster, t.options)
		backoff := config.Producer.Retry.BackoffFunc
		config.Producer.Transaction.ID = t.id
		config.Producer.Transaction.Timeout = t.options.WriteTimeout + time.Minute
		config.Producer.Transaction.Retry.Max = config.Producer.Retry.Max
		config.Producer.Transaction.Retry.BackoffFunc = backoff
		// Sarama performs all its retries for the records of a transaction that has already failed.
		var opened atomic.Pointer[sarama.SyncProducer]
		config.Producer.Retry.BackoffFunc = func(retries, maxRetries int) time.Duration {
			if p := opened.Load(); p != nil && (*p).TxnStatus()&sarama.ProducerTxnFlagInError != 0 {
				return 0
			}
			return backoff(retries, maxRetries)
		}
		producer, err := sarama.NewSyncProducer(t.cluster.BootstrapServers(), config)
		if err != nil {
			closeConnections()
			return err
		}
		opened.Store(&producer)
		t.producer, t.closeConnections = producer, closeConnections
	}
	return t.producer.BeginTxn()
}

// abortProducer closes the producer, so that the next transaction opens a new one.
// A fenced producer is not replaced, because the replacement would fence the other producer.
func (t *TransactionalProducer) abortProducer(outcome, cause error) error {
	t.Close()
	switch {
	case errors.Is(cause, sarama.ErrProducerFenced), errors.Is(cause, sarama.ErrInvalidProducerEpoch):
		t.fencedErr = fmt.Errorf("%w, %q", ErrFenced, t.id)
		cause = t.fencedErr
	case errors.Is(cause, sarama.ErrTransactionalIDAuthorizationFailed),
		errors.Is(cause, sarama.ErrTopicAuthorizationFailed):
		cause = fmt.Errorf("%w: %w", kafka.ErrDenied, cause)
	}
	return fmt.Errorf("%w: %w", outcome, cause)
}

// Close closes the connections.
func (t *TransactionalProducer) Close() {
	if t.producer != nil {
		t.closeConnections()
		_ = t.producer.Close() // it has no pending messages
		t.producer = nil
	}
}
