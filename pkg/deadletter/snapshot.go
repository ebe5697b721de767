// Package deadletter reads the dead letters of a topic and its archive, with their states, and groups them by cause.
// The dead letters may come from a Relay, or from a Knative Broker whose dead-letter sink is a KafkaSink.
package deadletter

import (
	"context"
	"errors"
	"fmt"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// ErrStop from the callback of Scan ends the scan without an error.
var ErrStop = errors.New("stop")

// Config identifies a dead-letter topic.
type Config struct {
	// Brokers are the bootstrap servers, as host:port.
	Brokers []string
	// Secret has the credentials, under the keys of a KafkaSink's Secret. Nil means plaintext.
	Secret map[string][]byte
	Topic  string
}

// Snapshot is a dead-letter topic and its archive, up to the end offsets at the time of Open.
// It is not safe for concurrent use.
type Snapshot struct {
	snapshot dlq.Snapshot
}

// Open returns a Snapshot. Its connections close when ctx is done.
func Open(ctx context.Context, config Config) (*Snapshot, error) {
	if len(config.Brokers) == 0 || config.Topic == "" {
		return nil, errors.New("Config.Brokers and Config.Topic are required")
	}
	credentials, err := auth.ParseOptionalCredentials(config.Secret)
	if err != nil {
		return nil, fmt.Errorf("Config.Secret: %w", err)
	}
	log, err := dlq.OpenLog(ctx, admin.NewClient(ctx, config.Brokers, credentials).NewTopic(config.Topic, nil))
	if err != nil {
		return nil, err
	}
	return &Snapshot{dlq.Snapshot{Log: log}}, nil
}

// Scan calls visit with each dead letter that matches filter, in timestamp order.
func (s *Snapshot) Scan(ctx context.Context, filter Filter, visit func(*Letter) error) (Totals, error) {
	var letter Letter
	totals, err := s.snapshot.Scan(ctx, filter.toInternal(), func(l *dlq.DeadLetter) error {
		letter = Letter{
			Position: Position(l.Position), Time: l.Time, Key: l.Key, State: State(l.State),
			Cause: (*Cause)(l.Cause), Error: l.Error, source: l,
		}
		return visit(&letter)
	})
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return newTotals(totals), err
}

// Summarize groups the dead letters that match filter by cause and by time.
func (s *Snapshot) Summarize(ctx context.Context, filter Filter) (*Summary, error) {
	summary, err := s.snapshot.Summarize(ctx, filter.toInternal())
	if err != nil {
		return nil, err
	}
	return newSummary(summary), nil
}
