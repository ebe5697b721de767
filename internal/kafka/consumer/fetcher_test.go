package consumer

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topicName = "events"

func openTopic(t *testing.T, fake *kafkatest.Fake) *admin.Topic {
	topic := admin.NewClient(t.Context(), fake.ListenAddrs(), auth.Credentials{}).NewTopic(topicName, nil)
	if err := topic.Refresh(t.Context()).MetadataErr; err != nil {
		t.Fatal(err)
	}
	return topic
}

func newRequest(topic *admin.Topic, offset int64) FetchRequest {
	return FetchRequest{TopicID: topic.State().ID, Offset: offset, LeaderEpoch: kafka.NoEpoch, MaxBytes: 256 << 10}
}

func TestFetchWaitsForAQuota(t *testing.T) {
	fake := kafkatest.StartFake(t, 1, topicName, 1)
	fake.Produce(kgo.NoCompression(), &kgo.Record{Topic: topicName})
	throttledCount := 0
	fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = 1
		throttledCount++
		return response, nil, throttledCount <= 3
	})
	topic := openTopic(t, fake)
	result, err := NewFetcher(t.Context(), topic).Fetch(t.Context(), newRequest(topic, 0))
	if len(result.Records) != 1 || result.NextOffset != 1 || err != nil {
		t.Errorf("actual %+v (error %v), expected one record", result, err)
	}
}

func TestMaxBytesLimitsDecompressedBytes(t *testing.T) {
	const recordCount, recordBytes = 12, 100 << 10
	for name, codec := range map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		fake := kafkatest.StartFake(t, 1, topicName, 1)
		for range recordCount {
			fake.Produce(codec, &kgo.Record{Topic: topicName, Value: bytes.Repeat([]byte("x"), recordBytes)})
		}
		topic := openTopic(t, fake)
		fetcher := NewFetcher(t.Context(), topic)
		for offset := int64(0); offset < recordCount; offset += 3 { // the third record exceeds MaxBytes
			result, err := fetcher.Fetch(t.Context(), newRequest(topic, offset))
			if err != nil || len(result.Records) != 3 || result.Records[0].Offset != offset || result.NextOffset != offset+3 {
				t.Fatalf("%s, offset %d: actual %d records and next offset %d (error %v), expected 3",
					name, offset, len(result.Records), result.NextOffset, err)
			}
		}
	}
}

func TestOversizedBatchIsAnErrorAndIsNotSkipped(t *testing.T) {
	fake := kafkatest.StartFake(t, 1, topicName, 1)
	fake.Produce(kgo.ZstdCompression(), &kgo.Record{Topic: topicName, Value: make([]byte, maxDecompressedBatchBytes+1)})
	topic := openTopic(t, fake)
	result, err := NewFetcher(t.Context(), topic).Fetch(t.Context(), newRequest(topic, 0))
	if !errors.Is(err, ErrBatchTooLarge) || result.NextOffset != 0 {
		t.Errorf("actual next offset %d and error %v, expected 0 and ErrBatchTooLarge", result.NextOffset, err)
	}
}

func TestFetchFailsForAnotherTopicIDOrLeaderEpoch(t *testing.T) {
	fake := kafkatest.StartFake(t, 1, topicName, 1)
	topic := openTopic(t, fake)
	fetcher, otherTopic, oldEpoch := NewFetcher(t.Context(), topic), newRequest(topic, 0), newRequest(topic, 0)
	otherTopic.TopicID[0]++
	oldEpoch.LeaderEpoch = topic.State().Leaders[0].Epoch
	if err := fake.MoveTopicPartition(topicName, 0, 0); err != nil {
		t.Fatal(err)
	}
	for expected, request := range map[*kerr.Error]FetchRequest{
		kerr.UnknownTopicID: otherTopic, kerr.FencedLeaderEpoch: oldEpoch,
	} {
		if _, err := fetcher.Fetch(t.Context(), request); !errors.Is(err, expected) {
			t.Errorf("actual error %v, expected %v", err, expected)
		}
	}
}

func TestBatchWithTooManyRecordsIsNotDecoded(t *testing.T) {
	encodeBatch := func(recordCount int32) []byte {
		const headerBytes = 49
		batch := kmsg.RecordBatch{Magic: 2, Length: headerBytes + 3, NumRecords: recordCount, Records: []byte("abc")}
		return batch.AppendTo(nil)
	}
	allowed := encodeBatch(maxBatchRecords)
	truncated := slices.Concat(allowed, allowed[:20])
	if actual := trimBatches(truncated); !bytes.Equal(actual, truncated) {
		t.Errorf("allowed batches: actual %d bytes, expected %d", len(actual), len(truncated))
	}
	withOversized := slices.Concat(allowed, encodeBatch(maxBatchRecords+1), allowed)
	if actual := trimBatches(withOversized); !bytes.Equal(actual, allowed) {
		t.Errorf("actual %d bytes, expected the first batch's %d", len(actual), len(allowed))
	}
}
