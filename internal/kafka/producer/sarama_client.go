package producer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// flushFallbackInterval is Sarama's timer for the parts of a produce batch that a leader change has split.
var flushFallbackInterval = 5 * time.Millisecond

// DisableSaramaMetrics stops every Sarama client in the process from keeping
// its own metrics, which cost about 200 KiB for each producer. Call it first in main.
func DisableSaramaMetrics() { metrics.UseNilMetrics = true }

func newSaramaConfig(ctx context.Context, cluster *kafka.Cluster, options WriterOptions) *sarama.Config {
	config := cluster.NewSaramaConfig(ctx)
	p := &config.Producer
	p.Idempotent, p.RequiredAcks, p.Timeout = true, sarama.WaitForAll, kafka.BrokerTimeout
	p.Partitioner, p.Compression = sarama.NewManualPartitioner, options.Compression.getCodec()
	p.Return.Successes = true
	p.MaxMessageBytes = int(sarama.MaxRequestSize) / 2 // the Writer enforces each topic's own limit
	// Sarama has no write timeout, so it is allowed just enough retries to exceed WriteTimeout.
	p.Retry.Max = 10 + int(options.WriteTimeout/maxRetryDelay)
	p.Retry.BackoffFunc = func(retryCount, _ int) time.Duration {
		if ctx.Err() != nil {
			return 0
		}
		return min(maxRetryDelay, 10*time.Millisecond<<min(retryCount, 10))
	}
	return config
}

// saramaClient is a sarama.Client that serves an idempotent producer from the
// Topic's cached metadata. With Sarama's own client, three metadata errors open
// a circuit breaker that fails writes for ten seconds after Kafka has recovered.
type saramaClient struct {
	unsupportedClient

	ctx           context.Context
	topic         *admin.Topic
	leaderAddress string
	config        *sarama.Config
	brokerConfig  *sarama.Config // separate, so that prepareBatch may change config
	partitions    atomic.Pointer[[]int32]

	mu      sync.Mutex
	brokers map[string]*sarama.Broker // by address
}

func newSaramaClient(
	ctx context.Context, topic *admin.Topic, leaderAddress string, options WriterOptions,
) *saramaClient {
	cluster := topic.Client().Cluster
	c := &saramaClient{
		ctx: ctx, topic: topic, leaderAddress: leaderAddress, brokers: map[string]*sarama.Broker{},
		config: newSaramaConfig(ctx, cluster, options), brokerConfig: cluster.NewSaramaConfig(ctx),
	}
	c.config.Producer.Flush.Frequency = flushFallbackInterval
	// These retries are those of InitProducerId. The leaderProducer retries with its own backoff.
	c.config.Producer.Transaction.Retry.Max, c.config.Producer.Transaction.Retry.Backoff = 0, 0
	context.AfterFunc(ctx, c.closeBrokers)
	return c
}

// prepareBatch configures the idle producer for its next produce batch. It relies on Sarama reading
// Flush.Messages each time, and only while it buffers messages; TestProduceBatchIsOneRequest verifies that.
func (c *saramaClient) prepareBatch(recordCount int, state *admin.TopicState) {
	c.config.Producer.Flush.Messages = recordCount
	if cached := c.partitions.Load(); cached == nil || len(*cached) != len(state.Leaders) {
		ids := make([]int32, len(state.Leaders))
		for i := range ids {
			ids[i] = int32(i)
		}
		c.partitions.Store(&ids)
	}
}

func (c *saramaClient) openBroker(address string) *sarama.Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.brokers[address] == nil {
		c.brokers[address] = sarama.NewBroker(address)
	}
	_ = c.brokers[address].Open(c.brokerConfig) // it is open already, or its next request returns the error
	return c.brokers[address]
}

func (c *saramaClient) closeBrokers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, broker := range c.brokers {
		_ = broker.Close() // ends its goroutine
	}
}

func (c *saramaClient) Config() *sarama.Config { return c.config }

func (c *saramaClient) Partitions(string) ([]int32, error) { return *c.partitions.Load(), nil }

func (c *saramaClient) RefreshMetadata(...string) error {
	c.topic.RefreshWithTimeout(time.Second)
	return nil
}

// Leader fails, and with it the produce batch, only if the topic was deleted or the producer is closing.
func (c *saramaClient) Leader(_ string, partition int32) (*sarama.Broker, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	leader, err := c.topic.State().GetLeader(partition)
	if err != nil {
		return nil, err
	}
	return c.openBroker(leader.Address), nil
}

// LeastLoadedBroker returns the broker from which Sarama requests a producer ID.
func (c *saramaClient) LeastLoadedBroker() *sarama.Broker { return c.openBroker(c.leaderAddress) }

// unsupportedClient has the methods of sarama.Client that only consumers and transactions call.
// If a later Sarama's producer calls one, its write fails with an error instead of a panic.
type unsupportedClient struct{}

var errUnsupported = errors.ErrUnsupported

func (unsupportedClient) Controller() (*sarama.Broker, error)            { return nil, errUnsupported }
func (unsupportedClient) RefreshController() (*sarama.Broker, error)     { return nil, errUnsupported }
func (unsupportedClient) Brokers() []*sarama.Broker                      { return nil }
func (unsupportedClient) Broker(int32) (*sarama.Broker, error)           { return nil, errUnsupported }
func (unsupportedClient) Topics() ([]string, error)                      { return nil, errUnsupported }
func (unsupportedClient) WritablePartitions(string) ([]int32, error)     { return nil, errUnsupported }
func (unsupportedClient) Replicas(string, int32) ([]int32, error)        { return nil, errUnsupported }
func (unsupportedClient) InSyncReplicas(string, int32) ([]int32, error)  { return nil, errUnsupported }
func (unsupportedClient) OfflineReplicas(string, int32) ([]int32, error) { return nil, errUnsupported }
func (unsupportedClient) RefreshBrokers([]string) error                  { return errUnsupported }
func (unsupportedClient) GetOffset(string, int32, int64) (int64, error)  { return 0, errUnsupported }
func (unsupportedClient) Coordinator(string) (*sarama.Broker, error)     { return nil, errUnsupported }
func (unsupportedClient) RefreshCoordinator(string) error                { return errUnsupported }
func (unsupportedClient) RefreshTransactionCoordinator(string) error     { return errUnsupported }
func (unsupportedClient) PartitionNotReadable(string, int32) bool        { return false }
func (unsupportedClient) Close() error                                   { return nil }
func (unsupportedClient) Closed() bool                                   { return false }

func (unsupportedClient) LeaderAndEpoch(string, int32) (*sarama.Broker, int32, error) {
	return nil, 0, errUnsupported
}

func (unsupportedClient) TransactionCoordinator(string) (*sarama.Broker, error) {
	return nil, errUnsupported
}

func (unsupportedClient) InitProducerID() (*sarama.InitProducerIDResponse, error) {
	return nil, errUnsupported
}
