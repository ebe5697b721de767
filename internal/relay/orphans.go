package relay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
)

// SinkTopics is a sink's topic, and the queue topics of the Relays that dead-letter into it.
type SinkTopics struct {
	Topic      *admin.Topic
	QueueNames []string
}

// OrphanedBacklog is the undelivered events in topics that no Relay reads.
type OrphanedBacklog struct {
	Names v1alpha1.RelayNames
	offsets.Backlog
	// Err is why Backlog is unknown.
	Err error
}

// FindOrphanedBacklogs searches the clusters of sinks for Relay topics that belong to none of
// the sinks' Relays, and whose consumer group has no members. It skips unreachable clusters.
func FindOrphanedBacklogs(ctx context.Context, sinks []SinkTopics) (orphans []OrphanedBacklog) {
	for _, storage := range listUnclaimedStorage(ctx, sinks) {
		memberCount, err := storage.Group().CountMembers(ctx)
		if memberCount > 0 {
			continue // another process serves that Relay
		}
		var backlog offsets.Backlog
		if err == nil {
			backlog, err = storage.FetchBacklog(ctx)
		}
		if backlog.EventCount > 0 || err != nil && !errors.Is(err, kafka.ErrTopicMissing) {
			orphans = append(orphans, OrphanedBacklog{storage.Names, backlog, err})
		}
	}
	slices.SortFunc(orphans, func(a, b OrphanedBacklog) int { return strings.Compare(a.Names.Prefix, b.Names.Prefix) })
	return orphans
}

func listUnclaimedStorage(ctx context.Context, sinks []SinkTopics) (unclaimed []*Storage) {
	// Different clients can lead to the same cluster.
	type queueID struct{ clusterID, topic string }
	var mu sync.Mutex
	var requests sync.WaitGroup
	listed, claimed, found := map[*admin.Client]bool{}, map[queueID]bool{}, map[queueID]*Storage{}
	for _, sink := range sinks {
		client := sink.Topic.Client()
		isFirst := !listed[client]
		if listed[client] = true; !isFirst && len(sink.QueueNames) == 0 {
			continue
		}
		requests.Go(func() {
			clusterID := sink.Topic.Refresh(ctx).ClusterID
			var topics []string
			if isFirst && clusterID != "" {
				topics, _ = client.ListTopicNames(ctx)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, name := range sink.QueueNames {
				claimed[queueID{clusterID, name}] = true
			}
			for _, topic := range topics {
				if names, ok := v1alpha1.ParseQueueTopic(topic); ok {
					found[queueID{clusterID, topic}] = NewStorage(client, names)
				}
			}
		})
	}
	requests.Wait()
	for id, storage := range found {
		if !claimed[id] {
			unclaimed = append(unclaimed, storage)
		}
	}
	return unclaimed
}
