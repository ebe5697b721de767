package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Fake is an in-process fake Kafka cluster, with a client that is independent of the product's.
type Fake struct {
	*kfake.Cluster
	t testing.TB
}

// StartFake returns a cluster that closes when the test ends. Partition p of topic is led by broker p % brokerCount.
func StartFake(t testing.TB, brokerCount int, topic string, partitionCount int32, options ...kfake.Opt) *Fake {
	t.Helper()
	options = append(options, kfake.NumBrokers(brokerCount), kfake.SeedTopics(partitionCount, topic))
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	for p := range partitionCount {
		if err := cluster.MoveTopicPartition(topic, p, p%int32(brokerCount)); err != nil {
			t.Fatal(err)
		}
	}
	return &Fake{cluster, t}
}

// Produce writes each record as a separate batch, to the partition in its Partition field.
func (f *Fake) Produce(codec kgo.CompressionCodec, records ...*kgo.Record) {
	f.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(80<<20))
	if err != nil {
		f.t.Fatal(err)
	}
	defer client.Close()
	for _, record := range records {
		if err := client.ProduceSync(f.t.Context(), record).FirstErr(); err != nil {
			f.t.Fatal(err)
		}
	}
}
