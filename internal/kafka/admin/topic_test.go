package admin

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const topicName = "events"

func startCluster(t *testing.T, brokerCount int, partitionCount int32) (*kafkatest.Fake, *Topic) {
	fake := kafkatest.StartFake(t, brokerCount, topicName, partitionCount)
	topic := NewClient(t.Context(), fake.ListenAddrs(), auth.Credentials{}).NewTopic(topicName, nil)
	if err := topic.Refresh(t.Context()).MetadataErr; err != nil {
		t.Fatal(err)
	}
	return fake, topic
}

func TestWaitForTopicWaitsForANewTopicsMetadata(t *testing.T) {
	fake, existingTopic := startCluster(t, 1, 1)
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Err: kerr.UnknownTopicOrPartition, Count: 8})
	if err := existingTopic.Client().NewTopic(topicName, nil).WaitForTopic(t.Context()).MetadataErr; err != nil {
		t.Errorf("a topic that is unknown at first: actual error %v, expected none", err)
	}
	err := existingTopic.Client().NewTopic("missing", nil).WaitForTopic(t.Context()).MetadataErr
	if !errors.Is(err, kafka.ErrTopicMissing) {
		t.Errorf("a missing topic: actual error %v, expected ErrTopicMissing", err)
	}
}

func TestWaitForTopicDoesNotWaitForAnUnresponsiveBroker(t *testing.T) {
	fake, existingTopic := startCluster(t, 1, 1)
	topic := existingTopic.Client().NewTopic("missing", nil)
	topic.WaitForInitialMetadata(t.Context())
	fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		fake.SleepControl(func() { <-t.Context().Done() })
		return nil, nil, false
	})
	// If WaitForTopic waited for the refresh to finish, the error would be ErrUnreachable.
	if err := topic.WaitForTopic(t.Context()).MetadataErr; !errors.Is(err, kafka.ErrTopicMissing) {
		t.Errorf("actual error %v, expected ErrTopicMissing", err)
	}
}

func TestListOffsetsRetriesTransientErrors(t *testing.T) {
	fake, topic := startCluster(t, 2, 2)
	fake.Produce(kgo.NoCompression(), &kgo.Record{Topic: topicName, Partition: 1})
	assertEndOffsets := func(cause string) {
		t.Helper()
		actual, err := topic.ListEndOffsets(t.Context(), topic.State())
		if err != nil || actual[0].Offset != 0 || actual[1].Offset != 1 {
			t.Errorf("after %s: actual %v (error %v), expected offsets 0 and 1", cause, actual, err)
		}
	}
	for _, code := range []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable, kerr.OffsetNotAvailable,
	} {
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: code, Count: 4})
		assertEndOffsets(code.Message)
	}
	if err := fake.MoveTopicPartition(topicName, 1, 0); err != nil {
		t.Fatal(err)
	}
	assertEndOffsets("a leader change")

	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.TopicAuthorizationFailed, Count: 2})
	if _, err := topic.ListEndOffsets(t.Context(), topic.State()); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("actual error %v, expected the denial without a retry", err)
	}
}

func TestFindDivergence(t *testing.T) {
	const leaderEpoch, offset = 5, 100
	for name, c := range map[string]struct {
		positionEpoch, responseEpoch int32
		responseEnd                  int64
		expected                     Divergence
	}{
		"same leader epoch":            {leaderEpoch, 0, 0, Divergence{0, offset}},
		"unknown epoch":                {kafka.NoEpoch, 0, 0, Divergence{0, offset}},
		"clean election":               {3, 3, 120, Divergence{0, offset}},
		"truncation":                   {3, 3, 90, Divergence{10, 90}},
		"the leader lacks the epoch":   {3, 2, 110, Divergence{0, 0}},
		"missing epoch, shorter log":   {3, 2, 70, Divergence{30, 0}},
		"the broker keeps no history":  {3, -1, -1, Divergence{0, offset}},
		"the cluster was restored":     {9, -1, -1, Divergence{0, 0}},
		"the epoch ends at the offset": {3, 3, offset, Divergence{0, offset}},
	} {
		t.Run(name, func(t *testing.T) {
			fake, topic := startCluster(t, 1, 1)
			fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				actual := r.(*kmsg.OffsetForLeaderEpochRequest).Topics[0].Partitions[0].CurrentLeaderEpoch
				if actual != leaderEpoch {
					t.Errorf("CurrentLeaderEpoch: actual %d, expected %d", actual, leaderEpoch)
				}
				response := r.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
				response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
					Topic: topicName,
					Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{
						{LeaderEpoch: c.responseEpoch, EndOffset: c.responseEnd},
					},
				}}
				return response, nil, true
			})
			state := *topic.State()
			state.Leaders = []Leader{{state.Leaders[0].ID, state.Leaders[0].Address, leaderEpoch}}
			position := kafka.LogPosition{Offset: offset, LeaderEpoch: c.positionEpoch}
			actual, err := topic.FindDivergence(t.Context(), &state, 0, position)
			if err != nil || actual != c.expected {
				t.Errorf("actual %+v (error %v), expected %+v", actual, err, c.expected)
			}
		})
	}
}

func TestOptionalConfigIsOmittedIfTheClusterRejectsIt(t *testing.T) {
	fake, existingTopic := startCluster(t, 1, 1)
	fake.ControlKey(kmsg.CreateTopics.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		request, response := r.(*kmsg.CreateTopicsRequest), r.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{
			{Topic: request.Topics[0].Topic, ErrorCode: kerr.PolicyViolation.Code},
		}
		return response, nil, len(request.Topics[0].Configs) > 1
	})
	state := existingTopic.Client().NewTopic("new", func() (TopicSpec, error) {
		return TopicSpec{1, 1, TopicConfig{"retention.ms": "5000"}, TopicConfig{"segment.ms": "1"}}, nil
	}).Refresh(t.Context())
	actual := fmt.Sprint(state.MetadataErr, state.RetentionMillis, state.RetentionSetOnTopic)
	if expected := "<nil> 5000 true"; actual != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
}

func TestRefreshesAfterAConnectionErrorDoNotReconnectDuringTheBackoff(t *testing.T) {
	fake, topic := startCluster(t, 1, 1)
	var requestCount atomic.Int64
	fake.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		requestCount.Add(1)
		return r.ResponseKind(), nil, true
	})
	topic.client.reconnectBackoff.InitialInterval, topic.client.reconnectBackoff.MaxInterval = time.Hour, time.Hour
	topic.client.reconnectBackoff.Reset()
	for range 5 {
		if err := topic.Refresh(t.Context()).MetadataErr; !errors.Is(err, kafka.ErrUnreachable) {
			t.Fatalf("actual error %v, expected ErrUnreachable", err)
		}
	}
	if actual := requestCount.Load(); actual != 1 {
		t.Errorf("metadata requests: actual %d, expected 1", actual)
	}
}
