package server

import (
	"context"
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/relay"
)

// backlogCheckTimeout limits the Kafka requests that a configuration change waits for.
const backlogCheckTimeout = 5 * time.Second

// ValidateNoOrphanedBacklog returns an error if applying desired would move a Relay away from topics that have
// a backlog. It returns nil if Kafka is unreachable, because the change may correct an invalid broker address.
func (s *Server) ValidateNoOrphanedBacklog(ctx context.Context, desired config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, backlogCheckTimeout)
	defer cancel()
	for _, next := range desired.Relays {
		running := s.current.Load().relays[v1alpha1.GetKey(next)]
		if running == nil || s.hasSameTopics(ctx, running, next) {
			continue
		}
		backlog, err := running.FetchBacklog(ctx)
		if err != nil || backlog.EventCount == 0 {
			continue
		}
		advice := fmt.Sprintf("set spec.topicPrefix to %s to keep them", running.Names.Prefix)
		if next.Names == running.Names {
			advice = "keep the sink on that cluster"
		}
		return fmt.Errorf("%s %s: the change would orphan %d undelivered events in %s: "+
			"%s, or wait until the backlog is empty",
			v1alpha1.RelayKind.Kind, v1alpha1.GetKey(next), backlog.EventCount, running.describeTopics(), advice)
	}
	return nil
}

// hasSameTopics reports whether next uses the topics of running, possibly through other broker addresses.
func (s *Server) hasSameTopics(ctx context.Context, running *runningRelay, next config.Relay) bool {
	if next.Names != running.Names {
		return false
	}
	queue := running.Queue()
	client := s.clusters.GetClient(next.DeadLetterSink.Brokers(), next.DeadLetterSink.Credentials)
	return client == queue.Client() || client.NewTopic(queue.Name, nil).Refresh(ctx).ClusterID == queue.State().ClusterID
}

// logRemovedBacklog logs the backlog that the removal of a Relay has orphaned.
func (s *Server) logRemovedBacklog(removed *runningRelay) {
	ctx, cancel := context.WithTimeout(s.connectionCtx, backlogCheckTimeout)
	defer cancel()
	if successor := s.current.Load().relays[v1alpha1.GetKey(removed.config)]; successor != nil &&
		successor.Queue().WaitForTopic(ctx).ID == removed.Queue().State().ID {
		return // the successor reads the same topics through another address
	}
	if backlog, err := removed.FetchBacklog(ctx); err != nil {
		removed.log.Warn("stopped; cannot count the orphaned backlog",
			"reason", "OrphanedBacklogUnknown", "in", removed.describeTopics(), "error", err)
	} else if backlog.EventCount > 0 {
		removed.log.Warn("stopped with an orphaned backlog; add the same Relay again to deliver it",
			"reason", "BacklogLeftBehind", "events", backlog.EventCount, "in", removed.describeTopics())
	}
}

// logOrphanedBacklogs reports, once at startup, the undelivered events in topics that no Relay reads.
// A restart with changed manifests has no earlier configuration to compare with.
func (s *Server) logOrphanedBacklogs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	current := s.current.Load()
	queueNames := map[*runningSink][]string{}
	for _, r := range current.relays {
		queueNames[r.deadLetters] = append(queueNames[r.deadLetters], r.Names.Queue)
	}
	var sinks []relay.SinkTopics
	for _, running := range current.sinks {
		sinks = append(sinks, relay.SinkTopics{Topic: running.Topic(), QueueNames: queueNames[running]})
	}
	for _, orphan := range relay.FindOrphanedBacklogs(ctx, sinks) {
		if orphan.Err == nil {
			s.options.Log.Warn("found an orphaned backlog; a Relay with that spec.topicPrefix delivers it",
				"reason", "OrphanedBacklog", "topicPrefix", orphan.Names.Prefix, "events", orphan.EventCount)
		}
	}
}

func (r *runningRelay) describeTopics() string {
	return fmt.Sprintf("topics %s and %s at %s", r.Names.Queue, r.Names.Retry, r.Queue().Client())
}
