package producer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestMain(m *testing.M) {
	DisableSaramaMetrics()
	goleak.VerifyTestMain(m)
}

const topicName = "events"

// startCluster returns a topic whose partition p is led by broker p % brokerCount.
func startCluster(t *testing.T, brokerCount int, partitionCount int32) (*kfake.Cluster, *admin.Topic) {
	fake := kafkatest.StartFake(t, brokerCount, topicName, partitionCount).Cluster
	topic := admin.NewClient(t.Context(), fake.ListenAddrs(), auth.Credentials{}).NewTopic(topicName, nil)
	if err := topic.Refresh(t.Context()).MetadataErr; err != nil {
		t.Fatal(err)
	}
	return fake, topic
}

func submitRecord(w *Writer, partition int32, body string) <-chan error {
	done := make(chan error, 1)
	record := &cloudevent.Message{Body: []byte(body)}
	w.Submit(record, Target{Partition: partition}, func(_ Position, err error) { done <- err })
	return done
}

func requireWritten(t *testing.T, results ...<-chan error) {
	t.Helper()
	for _, done := range results {
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}

// blockProduceRequest blocks a broker's next produce request until release is called.
func blockProduceRequest(t *testing.T, fake *kfake.Cluster, brokerID int32) (blocked <-chan struct{}, release func()) {
	ctx, release := context.WithCancel(t.Context())
	arrived := make(chan struct{})
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		select {
		case <-arrived:
		default:
			if fake.CurrentNode() == brokerID {
				close(arrived)
				fake.SleepControl(func() { <-ctx.Done() })
			}
		}
		return nil, nil, false
	})
	return arrived, release
}

// Sarama's fallback timer is disabled, so only the record count can trigger a request.
func TestProduceBatchIsOneRequest(t *testing.T) {
	defer func(original time.Duration) { flushFallbackInterval = original }(flushFallbackInterval)
	flushFallbackInterval = time.Hour
	fake, topic := startCluster(t, 1, 12)
	requests := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, Observe: true})
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Minute})

	blocked, release := blockProduceRequest(t, fake, 0)
	results := []<-chan error{submitRecord(w, 0, "first")}
	<-blocked
	for i := range int32(300) {
		results = append(results, submitRecord(w, i%12, "waiting"))
	}
	release()
	requireWritten(t, results...)
	requireWritten(t, submitRecord(w, 3, "alone"))
	if requests.Hits() != 3 {
		t.Errorf("requests for batches of 1, 300 and 1 records: actual %d, expected 3", requests.Hits())
	}
}

func TestUnresponsiveBrokerDelaysOnlyItsPartitions(t *testing.T) {
	fake, topic := startCluster(t, 2, 2)
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Minute})
	blocked, release := blockProduceRequest(t, fake, 0)
	blockedResult := submitRecord(w, 0, "blocked")
	<-blocked
	for range 10 {
		requireWritten(t, submitRecord(w, 1, "unblocked"))
	}

	w.mu.Lock()
	// The other broker's last batch may still be in flight, but it started later.
	stalledAt := w.producers[topic.State().Leaders[0].Address].busySince.Add(stallTimeout)
	for range 4 {
		w.partitioner.stickyIndex++
		if p := w.selectPartition(new(write), topic.State(), stalledAt); p != 1 {
			t.Errorf("partition of a keyless record: actual %d, expected 1, whose broker responds", p)
		}
	}
	w.mu.Unlock()
	release()
	requireWritten(t, blockedResult)
}

func TestTimeoutDistinguishesUnconfirmedFromNotWritten(t *testing.T) {
	fake, topic := startCluster(t, 1, 1)
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Hour})
	blocked, release := blockProduceRequest(t, fake, 0)
	sent := submitRecord(w, 0, "sent")
	<-blocked
	waiting := submitRecord(w, 0, "waiting")
	w.mu.Lock()
	w.partitions[0].waiting[0].deadline = time.Now()
	w.producers[topic.State().Leaders[0].Address].batch[0].deadline = time.Now()
	w.mu.Unlock()
	w.expireWrites()
	if err := <-sent; !errors.Is(err, ErrUnconfirmed) {
		t.Errorf("the record in flight: actual error %v, expected ErrUnconfirmed", err)
	}
	if err := <-waiting; !errors.Is(err, ErrNotWritten) {
		t.Errorf("the waiting record: actual error %v, expected ErrNotWritten", err)
	}
	release()
	requireWritten(t, submitRecord(w, 0, "after"))
	if actual := fmt.Sprint(readBodies(t, topic, 0)); actual != "[sent after]" {
		t.Errorf("records: actual %s, expected [sent after]", actual)
	}
}

func TestFatalErrorFailsOnlyItsProduceBatch(t *testing.T) {
	fake, topic := startCluster(t, 1, 1)
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Minute})
	for range 5 { // more than would open Sarama's circuit breakers
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.OutOfOrderSequenceNumber})
		if err := <-submitRecord(w, 0, "rejected"); !errors.Is(err, ErrUnconfirmed) {
			t.Fatalf("actual error %v, expected ErrUnconfirmed", err)
		}
	}
	requireWritten(t, submitRecord(w, 0, "accepted"))
}

func readBodies(t *testing.T, topic *admin.Topic, partition int32) (bodies []string) {
	t.Helper()
	topic.Refresh(t.Context())
	fetcher := consumer.NewFetcher(t.Context(), topic)
	for offset := int64(0); ; {
		result, err := fetcher.Fetch(t.Context(), consumer.FetchRequest{
			TopicID: topic.State().ID, Partition: partition, Offset: offset, LeaderEpoch: kafka.NoEpoch, MaxBytes: 4096,
		})
		if err != nil {
			t.Fatal(err)
		}
		if result.NextOffset == offset {
			return bodies
		}
		for _, r := range result.Records {
			bodies = append(bodies, string(r.Body))
		}
		offset = result.NextOffset
	}
}

func TestFaultsCauseNoLossDuplicationOrReordering(t *testing.T) {
	const partitionCount, roundCount, recordsPerRound = 6, 12, 50
	fake, topic := startCluster(t, 3, partitionCount)
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Minute})
	faults := []*kerr.Error{
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut, kerr.LeaderNotAvailable,
	}
	for round := range roundCount {
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: faults[round%len(faults)], Count: 3})
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Err: kerr.LeaderNotAvailable, Count: round % 2 * 4})
		var leaderChanges sync.WaitGroup
		leaderChanges.Go(fake.ShufflePartitionLeaders)
		var results []<-chan error
		for i := range recordsPerRound {
			for p := range int32(partitionCount) {
				results = append(results, submitRecord(w, p, strconv.Itoa(round*recordsPerRound+i)))
			}
		}
		requireWritten(t, results...)
		leaderChanges.Wait()
	}
	for topic.Refresh(t.Context()).MetadataErr != nil { // until the remaining faults are consumed
		continue
	}
	for p := range int32(partitionCount) {
		bodies := readBodies(t, topic, p)
		for i, body := range bodies {
			if body != strconv.Itoa(i) {
				t.Fatalf("partition %d, offset %d: actual %s, expected %[2]d", p, i, body)
			}
		}
		if len(bodies) != roundCount*recordsPerRound {
			t.Errorf("records in partition %d: actual %d, expected %d", p, len(bodies), roundCount*recordsPerRound)
		}
	}
}

func TestRemainingRecordsOfAFailedBatchAreNotWritten(t *testing.T) {
	fake, topic := startCluster(t, 1, 1)
	w := NewWriter(topic, WriterOptions{WriteTimeout: time.Minute})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidRecord})
	var batch Batch
	for range 3 { // each record fills one produce batch
		if err := batch.Add(w, &cloudevent.Message{Body: make([]byte, 600<<10)}, DefaultTarget); err != nil {
			t.Fatal(err)
		}
	}
	_, err := batch.Write()
	if bodies := readBodies(t, topic, 0); !strings.Contains(fmt.Sprint(err), "3 of the batch's 3") || len(bodies) != 0 {
		t.Errorf("actual %d records and error %v, expected none written and 3 failures", len(bodies), err)
	}
}
