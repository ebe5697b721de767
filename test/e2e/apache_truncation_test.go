//go:build apache

package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// truncatedRelay is a Relay whose topics have their replicas on the first two brokers.
type truncatedRelay struct {
	*deadLetterFixture
	subscriber *subscriber
}

func startTruncatedRelay(t *testing.T, cluster *kafkatest.Apache) truncatedRelay {
	f := &deadLetterFixture{
		fixture: newFixtureAt(t, cluster.Brokers[2].Addr), manifestPath: filepath.Join(t.TempDir(), "sink.yaml"),
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	for name, partitionCount := range map[string]int32{f.topic: 1, f.queueTopic: 2, f.retryTopic: 16} {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}}
		for partition := range partitionCount {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: []int32{0, 1}})
		}
		request.Topics = append(request.Topics, topic)
	}
	_, err := request.RequestWith(t.Context(), f.client)
	requireNoError(t, err)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	writeFile(t, f.manifestPath, f.newSinkManifest("")+newRelayManifest(subscriber.URL, ""))
	f.server = startServer(t, "", "-f", f.manifestPath)
	f.server.waitForLog("reason=OwnershipAcquired")
	return truncatedRelay{f, subscriber}
}

// produceEvents appends count events to the queue topic, to a delay tier and to the dead-letter topic, like another
// replica.
func (r truncatedRelay) produceEvents(prefix string, count int) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	requireNoError(r.t, err)
	defer client.Close()
	for i := range count {
		id := fmt.Sprint(prefix, i)
		deadLetter := newQueueRecord(r.topic, id, initialRelayState)
		deadLetter.Partition = 0
		records := []*kgo.Record{
			newQueueRecord(r.queueTopic, "queue-"+id, initialRelayState),
			newQueueRecord(r.retryTopic, "retry-"+id, initialRelayState), deadLetter,
		}
		requireNoError(r.t, client.ProduceSync(r.t.Context(), records...).FirstErr())
	}
}

// assertDelivered waits for the events of produceEvents.
func (r truncatedRelay) assertDelivered(prefix string, count int) {
	r.t.Helper()
	ids := map[string]bool{}
	for len(ids) < 2*count {
		if id := r.subscriber.waitForRequest().id; strings.Contains(id, "-"+prefix) {
			ids[id] = true
		}
	}
	r.waitUntilDrained()
}

func TestEveryEventOfTheNewLeaderIsDeliveredAfterAnUncleanElection(t *testing.T) {
	t.Parallel()
	cluster, err := kafkatest.StartApache(t.Context(), kafkatest.Options{
		Brokers: 3, Properties: "min.insync.replicas=1\nbroker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500",
	})
	requireNoError(t, err)
	t.Cleanup(cluster.Close)
	running, stopped := startTruncatedRelay(t, cluster), startTruncatedRelay(t, cluster)
	relays, current, stale := []truncatedRelay{running, stopped}, cluster.Brokers[0], cluster.Brokers[1]
	// Move the coordinator to the third broker, so that the running replica remains the owner throughout.
	reassignment := kadm.AlterPartitionAssignmentsReq{}
	reassignment.Assign("__consumer_offsets", 0, []int32{cluster.Brokers[2].ID})
	_, err = running.admin.AlterPartitionAssignments(t.Context(), reassignment)
	requireNoError(t, err)
	var topics []string
	for _, r := range relays {
		r.produceEvents("replicated", 5)
		r.assertDelivered("replicated", 5)
		r.runDLQ(0, "discard", "--yes")
		topics = append(topics, r.topic, r.queueTopic, r.retryTopic)
	}

	stale.Kill()
	waitUntil(t, "the killed broker is fenced", func() bool {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), running.client)
		return err == nil && len(metadata.Brokers) == 2
	})
	for _, r := range relays {
		r.produceEvents("lost", 10)
		r.assertDelivered("lost", 10)
		r.runDLQ(0, "discard", "--yes")
	}
	stopped.server.stop()
	current.Kill()
	requireNoError(t, stale.Start(t.Context()))
	waitUntil(t, "the stale broker is the leader", func() bool {
		return kafkatest.ElectUncleanLeader(t.Context(), stale, topics...)
	})
	for _, r := range relays {
		r.produceEvents("new", 25)
	}
	requireNoError(t, current.Start(t.Context()))
	stopped.server = startServer(t, "", "-f", stopped.manifestPath)

	for _, r := range relays {
		r.assertDelivered("new", 25)
		r.server.waitForLog("reason=LogTruncated topic=" + r.queueTopic + " partition=1 lostRecords=10")
		r.server.waitForLog("reason=LogTruncated topic=" + r.retryTopic + " partition=1 lostRecords=10")
		assertEqual(t, "unresolved dead letters, of which 10 have the offset of a discarded one", len(r.listStates()), 25)
	}
}
