package producer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v7"

	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// maxProduceBytes bounds one produce request, of which Sarama makes two copies.
	maxProduceBytes = 4 << 20
	idleTimeout     = time.Minute
	maxRetryDelay   = 500 * time.Millisecond
)

// leaderProducer passes one leader's partitions to an idempotent Sarama producer in produce batches: all
// waiting records, and the next batch only after the response. Given the record count, Sarama sends a batch
// as one request without lingering. Given records one by one, it sends partial requests and triples latency.
type leaderProducer struct {
	writer        *Writer
	leaderAddress string
	hasWork       chan struct{}

	// Guarded by writer.mu.
	batch         []*write
	busySince     time.Time // zero unless a response is outstanding
	lastPartition int

	pending sync.WaitGroup // the batch's records that have no result from Sarama yet
	failed  atomic.Bool

	// Only run uses these.
	sarama           sarama.AsyncProducer
	client           *saramaClient
	closeConnections context.CancelFunc
	reconnectBackoff *backoff.ExponentialBackOff
}

func (p *leaderProducer) run() {
	defer p.closeProducer()
	idle := time.NewTicker(idleTimeout)
	defer idle.Stop()
	used := false
	for {
		select {
		case <-p.hasWork:
			used = true
			p.waitForLinger()
			// Goroutines that are about to submit join this batch, and need no request of their own.
			runtime.Gosched()
			p.sendNextBatch()
			time.Sleep(p.writer.options.MinFlushInterval)
		case <-idle.C:
			if !used && p.removeIfIdle() {
				return
			}
			used = false
		case <-p.writer.topic.Client().Context().Done():
			return // expireWrites fails the remaining writes
		}
	}
}

// waitForLinger waits until the leader's oldest waiting record is as old as Linger.
func (p *leaderProducer) waitForLinger() {
	w := p.writer
	if w.options.Linger == 0 {
		return
	}
	w.mu.Lock()
	state, oldestAge := w.topic.State(), time.Duration(0)
	for i, queue := range w.partitions {
		if leader, _ := state.GetLeader(int32(i)); leader.Address == p.leaderAddress && len(queue.waiting) > 0 {
			oldestAge = max(oldestAge, w.options.WriteTimeout-time.Until(queue.waiting[0].deadline))
		}
	}
	w.mu.Unlock()
	wait.SleepContext(w.topic.Client().Context(), w.options.Linger-oldestAge)
}

func (p *leaderProducer) sendNextBatch() {
	w := p.writer
	defer w.dispatchPartitions()
	if p.sarama == nil && p.openProducer() != nil {
		w.topic.RefreshWithTimeout(time.Second)
		wait.SleepContext(w.topic.Client().Context(), p.reconnectBackoff.NextBackOff())
		return
	}
	state := w.topic.State()
	batch := p.collectBatch(state)
	if len(batch) == 0 || p.sendBatch(batch, state) {
		p.releaseBatch()
		p.reconnectBackoff.Reset()
		return
	}
	// A new Sarama producer has no open circuit breakers and no exhausted epoch.
	p.closeProducer()
	w.topic.RequestRefresh()
	p.failRemainingRecords()
	p.releaseBatch()
	wait.SleepContext(w.topic.Client().Context(), p.reconnectBackoff.NextBackOff())
}

// removeIfIdle removes p from its Writer, unless work has arrived.
func (p *leaderProducer) removeIfIdle() bool {
	p.writer.mu.Lock()
	defer p.writer.mu.Unlock()
	if len(p.hasWork) > 0 {
		return false
	}
	delete(p.writer.producers, p.leaderAddress)
	return true
}

// collectBatch dequeues the leader's waiting writes, at most one record batch for each partition.
func (p *leaderProducer) collectBatch(state *admin.TopicState) []*write {
	w := p.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	p.busySince = time.Now()
	totalBytes, limit := 0, w.options.Compression.getUncompressedLimit(state.MaxMessageBytes)
	for range w.partitions {
		// Round robin from where the previous batch became full, so that no partition starves.
		p.lastPartition = (p.lastPartition + 1) % len(w.partitions)
		queue := &w.partitions[p.lastPartition]
		if queue.sending || p.lastPartition >= len(state.Leaders) ||
			state.Leaders[p.lastPartition].Address != p.leaderAddress {
			continue
		}
		count, size := 0, 0
		for count < len(queue.waiting) && (count == 0 || size+queue.waiting[count].size < limit) &&
			totalBytes+size < maxProduceBytes {
			size += queue.waiting[count].size
			count++
		}
		p.batch = append(p.batch, queue.waiting[:count]...)
		queue.waiting, queue.sending = slices.Delete(queue.waiting, 0, count), count > 0
		totalBytes += size
		if totalBytes >= maxProduceBytes {
			break
		}
	}
	return p.batch
}

// sendBatch returns once Sarama has a result for every record, and reports whether all were written.
func (p *leaderProducer) sendBatch(batch []*write, state *admin.TopicState) (ok bool) {
	p.client.prepareBatch(len(batch), state)
	p.failed.Store(false)
	p.pending.Add(len(batch))
	input := p.sarama.Input()
	for _, write := range batch {
		input <- &write.message
	}
	p.pending.Wait()
	return !p.failed.Load()
}

// readResults completes each write when its result arrives, until producer is closed.
func (p *leaderProducer) readResults(producer sarama.AsyncProducer) {
	for successes, failures := producer.Successes(), producer.Errors(); successes != nil || failures != nil; {
		select {
		case message, open := <-successes:
			if !open {
				successes = nil
			} else {
				p.completeWrite(message.Metadata.(*write), getPosition(message), nil)
			}
		case failure, open := <-failures:
			if !open {
				failures = nil
			} else if write, ok := failure.Msg.Metadata.(*write); ok { // otherwise it is one of Sarama's own markers
				p.failed.Store(true)
				// An earlier attempt may have been appended before this one failed.
				p.completeWrite(write, Position{}, fmt.Errorf("%w: %w", ErrUnconfirmed, failure.Err))
			}
		}
	}
}

func (p *leaderProducer) completeWrite(write *write, position Position, err error) {
	p.writer.callbackMu.Lock()
	write.failed = err != nil
	if write.claimCompletion() {
		write.done(position, err)
	}
	p.writer.callbackMu.Unlock()
	p.pending.Done()
}

// failRemainingRecords fails the rest of each submission of which a record has
// failed. The caller will submit all of it again, and its keys would be reordered.
func (p *leaderProducer) failRemainingRecords() {
	w := p.writer
	w.callbackMu.Lock()
	defer w.callbackMu.Unlock()
	var callbacks []func()
	w.mu.Lock()
	for _, sent := range p.batch {
		queue, count := &w.partitions[sent.message.Partition], 0
		for sent.failed && count < len(queue.waiting) && queue.waiting[count].submissionID == sent.submissionID {
			count++
		}
		callbacks = queue.failWrites(callbacks, count, errors.New("an earlier record of its batch has failed"))
	}
	w.mu.Unlock()
	runCallbacks(callbacks)
}

func (p *leaderProducer) releaseBatch() {
	p.writer.mu.Lock()
	defer p.writer.mu.Unlock()
	for _, write := range p.batch {
		p.writer.partitions[write.message.Partition].sending = false
		write.recycle()
	}
	clear(p.batch)
	p.batch, p.busySince = p.batch[:0], time.Time{}
}

func (p *leaderProducer) openProducer() (err error) {
	w := p.writer
	w.mu.Lock()
	if p.busySince.IsZero() {
		p.busySince = time.Now()
	}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.openErr = err
	}()
	if p.leaderAddress == "" {
		return admin.ErrNoLeader
	}
	ctx, cancel := context.WithCancel(w.topic.Client().Context())
	client := newSaramaClient(ctx, w.topic, p.leaderAddress, w.options)
	producer, err := sarama.NewAsyncProducerFromClient(client)
	if err != nil {
		cancel()
		if errors.Is(err, sarama.ErrClusterAuthorizationFailed) {
			w.topic.Client().RecheckProducerID()
		}
		return err
	}
	p.sarama, p.client, p.closeConnections = producer, client, cancel
	go p.readResults(producer)
	return nil
}

// closeProducer is called only between batches, because Sarama's Close fails its buffered messages.
func (p *leaderProducer) closeProducer() {
	if p.sarama != nil {
		p.closeConnections()
		p.sarama.AsyncClose()
		p.sarama = nil
	}
}
