package operations

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
)

// Status is the state of the sinks and Relays, as stored in Kafka.
type Status struct {
	Sinks  []SinkStatus   `json:"sinks"`
	Relays []*RelayStatus `json:"relays"`
	// OrphanedBacklogs are backlogs in topics that no Relay reads. Their Name is the topics' prefix.
	OrphanedBacklogs []*RelayStatus `json:"leftBehind"`
}

// SinkStatus identifies a sink.
type SinkStatus struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
}

// RelayStatus is one Relay's counts.
type RelayStatus struct {
	Name   string `json:"name"`
	Sink   string `json:"sink,omitempty"`
	Paused bool   `json:"paused"`
	// HasNoOwner means that no replica delivers its events.
	HasNoOwner      bool `json:"unowned"`
	offsets.Backlog `json:",inline"`
	// DeadLetterCount counts its unresolved dead letters.
	DeadLetterCount int64 `json:"dead"`
	// Error is set if counts are missing.
	Error string `json:"problem,omitempty"`
}

// GetStatus fetches every Relay's backlog, and scans the dead-letter topic of each sink that has a Relay.
func (s *Service) GetStatus(ctx context.Context, _ Principal) (*Status, error) {
	inventory, err := s.loadInventory(ctx)
	if err != nil {
		return nil, err
	}
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	status := new(Status)
	var requests errgroup.Group
	requests.SetLimit(4)
	for _, sink := range inventory.Sinks {
		status.Sinks = append(status.Sinks, SinkStatus{sink.Name, sink.TopicName})
		firstIndex := len(status.Relays)
		for _, r := range sink.Relays {
			relayStatus := &RelayStatus{Name: v1alpha1.GetKey(r), Sink: sink.Name, Paused: r.Spec.Paused}
			status.Relays = append(status.Relays, relayStatus)
		}
		if relays := status.Relays[firstIndex:]; len(relays) > 0 {
			requests.Go(func() error {
				sink.fetchRelayCounts(ctx, relays)
				return nil
			})
		}
	}
	status.OrphanedBacklogs = inventory.findOrphanedBacklogs(ctx)
	_ = requests.Wait() // each Relay has a separate Error
	return status, nil
}

func (s *Sink) fetchRelayCounts(ctx context.Context, relays []*RelayStatus) {
	deadLetterCounts := map[string]int64{}
	snapshot, scanErr := s.openSnapshot(ctx, nil)
	if scanErr == nil {
		_, scanErr = snapshot.Scan(ctx, dlq.Filter{}, func(l *dlq.DeadLetter) error {
			deadLetterCounts[l.Relay()]++
			return nil
		})
	}
	for i, r := range relays {
		client, err := s.getClient()
		if err == nil {
			r.Backlog, err = relay.NewStorage(client, s.Relays[i].Names).FetchBacklog(ctx)
		}
		if err == nil {
			var memberCount int
			memberCount, err = consumer.NewGroup(client, s.Relays[i].Names.Group).CountMembers(ctx)
			r.HasNoOwner = err == nil && memberCount == 0
		}
		r.DeadLetterCount = deadLetterCounts[r.Name]
		if err != nil {
			r.Error = err.Error()
		} else if scanErr != nil {
			r.Error = "its dead letters cannot be counted: " + scanErr.Error()
		}
	}
}

// findOrphanedBacklogs searches the Kafka cluster of each sink.
func (s *Inventory) findOrphanedBacklogs(ctx context.Context) (orphans []*RelayStatus) {
	var sinks []relay.SinkTopics
	for _, sink := range s.Sinks {
		if client, err := sink.getClient(); err == nil {
			topics := relay.SinkTopics{Topic: client.NewTopic(sink.TopicName, nil)}
			for _, r := range sink.Relays {
				topics.QueueNames = append(topics.QueueNames, r.Names.Queue)
			}
			sinks = append(sinks, topics)
		}
	}
	for _, orphan := range relay.FindOrphanedBacklogs(ctx, sinks) {
		status := &RelayStatus{Name: orphan.Names.Prefix, Backlog: orphan.Backlog}
		if orphan.Err != nil {
			status.Error = orphan.Err.Error()
		}
		orphans = append(orphans, status)
	}
	return orphans
}
