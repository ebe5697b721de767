// Package relay wires one Relay to Kafka. It enqueues the events that ingress accepts and checks the Relay's topics.
// While this process is the owner, it assigns their partitions to a dispatcher and commits the offsets.
package relay

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/kafkasink"
	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/relay/retrystore"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// Config is what may change while a Relay runs.
type Config struct {
	DeadLetters  *kafkasink.Sink
	WriteTimeout time.Duration
	// CheckCreationAllowed returns nil if this process is the one that creates missing topics.
	CheckCreationAllowed func() error
	// MaxBacklog is 0 for no limit.
	MaxBacklog int64
	dispatch.Settings
}

// activeConfig is a Config with the writers that depend on it.
type activeConfig struct {
	Config
	queueWriter   *producer.Writer
	outcomeWriter *dlq.RelayOutcomeWriter
}

// Telemetry provides dispatch.Options.StartSpan and ObserveLatency.
type Telemetry interface {
	StartDeliverySpan(name string, e *cloudevent.Event, attemptNumber int) (endSpan func(status int))
	ObserveSubscriberLatency(status int, latency time.Duration)
}

// Relay is one Relay resource in this process.
type Relay struct {
	Storage
	// Counters are this process's totals.
	Counters dispatch.Counters
	// IsOwner is true while this process delivers. Only then are Backlog and OldestEventTime up to date.
	IsOwner         atomic.Bool
	Backlog         atomic.Int64
	OldestEventTime atomic.Pointer[time.Time]

	key       string
	log       *slog.Logger
	telemetry Telemetry
	codec     format.Codec
	config    atomic.Pointer[activeConfig]
	// UpdateConfig signals both: settingsChanged to the dispatcher, and configChanged to an owner that is paused.
	settingsChanged, configChanged chan struct{}
	admission                      admission
	store                          store
	errors                         errorTracker
	// deliveryErr is why this process, as the owner, does not deliver.
	deliveryErr atomic.Pointer[error]
	lastOffsets *offsets.Manager // used only by runAsOwner
}

// New returns the Relay with the given namespace/name. It accepts events immediately, and delivers them in Run.
func New(key string, names v1alpha1.RelayNames, config Config, telemetry Telemetry, log *slog.Logger) *Relay {
	r := &Relay{
		Names: names, key: key, log: log, telemetry: telemetry, codec: format.NewCodec(key),
		settingsChanged: make(chan struct{}, 1), configChanged: make(chan struct{}, 1), errors: errorTracker{log: log},
	}
	r.admission.initialized = make(chan struct{})
	r.OldestEventTime.Store(new(time.Time))
	client := config.DeadLetters.Topic().Client()
	r.queue = client.NewTopic(names.Queue, r.newTopicSpecFunc(queuePartitionCount))
	r.retry = client.NewTopic(names.Retry, r.newTopicSpecFunc(retrystore.TierCount))
	r.store = store{Store: retrystore.New(r.retry), config: &r.config, log: log}
	r.store.outcomeErrorLog.Interval = logInterval
	r.UpdateConfig(config)
	return r
}

// UpdateConfig does not interrupt deliveries. The dead-letter sink must stay on the same cluster.
func (r *Relay) UpdateConfig(config Config) {
	r.store.SetWriteTimeout(config.WriteTimeout)
	r.config.Store(&activeConfig{
		Config: config,
		queueWriter: producer.NewWriter(r.queue, producer.WriterOptions{
			WriteTimeout: config.WriteTimeout, ReservedPartitionCount: replayPartitionCount,
		}),
		outcomeWriter: dlq.NewRelayOutcomeWriter(config.DeadLetters.Topic(), "Relay "+r.key, config.WriteTimeout),
	})
	wait.Notify(r.settingsChanged)
	wait.Notify(r.configChanged)
}
