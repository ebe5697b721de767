package relay

import (
	"context"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/relay/retrystore"
)

// Storage is a Relay's topics and group, which can be inspected without running the Relay.
type Storage struct {
	Names        v1alpha1.RelayNames
	queue, retry *admin.Topic
}

// NewStorage returns the storage with the given names. It creates nothing.
func NewStorage(client *admin.Client, names v1alpha1.RelayNames) *Storage {
	return &Storage{names, client.NewTopic(names.Queue, nil), client.NewTopic(names.Retry, nil)}
}

// Queue returns the queue topic.
func (s *Storage) Queue() *admin.Topic { return s.queue }

// Group returns the Relay's consumer group.
func (s *Storage) Group() *consumer.Group { return consumer.NewGroup(s.queue.Client(), s.Names.Group) }

func (s *Storage) loadOffsets(ctx context.Context, options offsets.LoadOptions) (*offsets.Manager, error) {
	options.Group, options.Queue, options.Retry = s.Group(), s.queue, s.retry
	options.RetryPartitionCount = retrystore.TierCount
	return offsets.Load(ctx, options)
}

// FetchBacklog returns the backlog as of the last commit.
func (s *Storage) FetchBacklog(ctx context.Context) (offsets.Backlog, error) {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	manager, err := s.loadOffsets(ctx, offsets.LoadOptions{})
	if err != nil {
		return offsets.Backlog{}, err
	}
	backlog := manager.CountBacklog()
	backlog.Oldest = manager.FindOldestTime(ctx)
	return backlog, nil
}

// NewReplayEnqueuer returns a function that queues a dead letter for the Relay with the given namespace/name.
func (s *Storage) NewReplayEnqueuer(
	key string, writeTimeout time.Duration,
) func(*cloudevent.Event, format.Replay) error {
	codec, writer := format.NewCodec(key), producer.NewWriter(s.queue, producer.WriterOptions{WriteTimeout: writeTimeout})
	return func(e *cloudevent.Event, replay format.Replay) error {
		if err := ValidateQueueTopic(s.Names, s.queue.WaitForTopic(context.Background())); err != nil {
			return err
		}
		var record cloudevent.Message
		var batch producer.Batch
		codec.EncodeReplay(&record, e, replay)
		err := batch.Add(writer, &record, producer.Target{Partition: 0})
		if err == nil {
			_, err = batch.Write()
		}
		return err
	}
}
