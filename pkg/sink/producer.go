package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/kafkasink"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// metadataRefreshInterval bounds the delay until a write error is logged and added partitions are used.
const metadataRefreshInterval = 2 * time.Second

// Producer writes events and plain records. It is safe for concurrent use.
type Producer struct {
	config           Config
	options          producer.WriterOptions
	ctx              context.Context
	closeConnections context.CancelFunc
	cluster          *admin.Client
	sinks            sync.Map // *kafkasink.Sink by topic
	bufferBudget     *semaphore.Weighted
	callbacks        callbackQueue

	transactionalProducer *producer.TransactionalProducer
	transactionLock       *semaphore.Weighted

	mu         sync.Mutex
	isClosed   bool
	flushGroup *sync.WaitGroup // counts the last Flush and the sends after it
}

// NewProducer returns a Producer that connects in the background, so Kafka may be unavailable.
// The caller must call Close.
func NewProducer(config Config) (*Producer, error) {
	config.setDefaults()
	credentials, secretErr := auth.ParseOptionalCredentials(config.Secret)
	if secretErr != nil {
		secretErr = fmt.Errorf("Config.Secret: %w", secretErr)
	}
	if err := errors.Join(config.validate(), secretErr); err != nil {
		return nil, err
	}
	p := &Producer{
		config: config,
		options: producer.WriterOptions{
			WriteTimeout: config.WriteDeadline,
			Linger:       config.Linger,
			Compression:  producer.Compression(config.Compression),
		},
		bufferBudget:    semaphore.NewWeighted(config.MaxBufferedBytes),
		transactionLock: semaphore.NewWeighted(1),
		flushGroup:      new(sync.WaitGroup),
	}
	p.ctx, p.closeConnections = context.WithCancel(context.Background())
	p.cluster = admin.NewClient(p.ctx, config.Brokers, credentials)
	p.transactionalProducer = producer.NewTransactionalProducer(p.cluster.Cluster, config.TransactionalID, p.options)
	if config.Topic != "" {
		p.getSink(config.Topic)
	}
	return p, nil
}

// getSink returns the sink for topic, which it creates on first use.
func (p *Producer) getSink(topic string) *kafkasink.Sink {
	if cached, ok := p.sinks.Load(topic); ok {
		return cached.(*kafkasink.Sink)
	}
	encoding := kafkasink.EncodingOptions{KeyAttribute: p.config.KeyAttribute, Partitioner: p.config.Partitioner}
	if p.config.Structured {
		encoding.Mode = cloudevent.Structured
	}
	created := kafkasink.New(producer.NewWriter(p.cluster.NewTopic(topic, nil), p.options), encoding)
	cached, isLoaded := p.sinks.LoadOrStore(topic, created)
	if !isLoaded {
		go p.monitorTopic(created.Topic())
	}
	return cached.(*kafkasink.Sink)
}

// monitorTopic refreshes the metadata of topic, and logs when it becomes unwritable or writable, even between sends.
func (p *Producer) monitorTopic(topic *admin.Topic) {
	isFailing := false
	for ok := true; ok; ok = wait.SleepContext(p.ctx, wait.TimeUntilNextTick(metadataRefreshInterval)) {
		writeErr := topic.Refresh(p.ctx).GetWriteError()
		switch {
		case p.ctx.Err() != nil || isFailing == (writeErr != nil):
		case writeErr != nil:
			isFailing = true
			p.config.Logger.Warn("cannot write to Kafka", "reason", "TopicNotWritable", "topic", topic.Name, "error", writeErr)
		default:
			isFailing = false
			p.config.Logger.Info("can write to Kafka again", "reason", "TopicWritable", "topic", topic.Name)
		}
	}
}

// beginSend registers a send that Flush and Close must wait for. The caller must call Done on the result.
func (p *Producer) beginSend() (*sync.WaitGroup, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isClosed {
		return nil, sendError{ErrFatal, errClosed}
	}
	p.flushGroup.Add(1)
	return p.flushGroup, nil
}

// Flush waits until every earlier send has its result and its
// callback has returned. It fails only if ctx is cancelled first.
func (p *Producer) Flush(ctx context.Context) error {
	next, flushed := new(sync.WaitGroup), make(chan struct{})
	p.mu.Lock()
	previous := p.flushGroup
	p.flushGroup = next
	next.Go(func() {
		previous.Wait()
		close(flushed)
	})
	p.mu.Unlock()
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close rejects new sends, flushes, and closes the connections. If ctx is cancelled
// first, the unacknowledged messages fail no later than their write deadline.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.isClosed = true
	p.mu.Unlock()
	err := p.Flush(ctx)
	p.closeConnections() // this also ends a transaction in progress
	if p.transactionLock.Acquire(context.WithoutCancel(ctx), 1) == nil {
		defer p.transactionLock.Release(1)
		p.transactionalProducer.Close()
	}
	return err
}
