package sink_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/pkg/sink"
)

// brokers are the addresses of the fake cluster that the examples use.
var brokers []string

func TestMain(m *testing.M) {
	producer.DisableSaramaMetrics()
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "orders", "audit", "stream", "web", "prices"))
	brokers = fake.ListenAddrs()
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*Cluster).run"))
}

func newOrderEvent(id string) cloudevents.Event {
	e := cloudevents.NewEvent()
	e.SetID(id)
	e.SetSource("/shop")
	e.SetType("com.example.order")
	return e
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startProducer starts a cluster with the topics a and b, and returns a Producer for topic a.
func startProducer(t *testing.T, config sink.Config) (*sink.Producer, *kfake.Cluster) {
	fake := kfake.MustCluster(kfake.NumBrokers(2), kfake.SeedTopics(4, "a", "b"))
	t.Cleanup(fake.Close)
	config.Brokers, config.Topic = fake.ListenAddrs(), "a"
	return openProducer(t, config), fake
}

func openProducer(t *testing.T, config sink.Config) *sink.Producer {
	p, err := sink.NewProducer(config)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, p.Close(context.Background())) })
	return p
}

// readRecords returns the topic's first recordCount committed records.
func readRecords(t *testing.T, fake *kfake.Cluster, topic string, recordCount int) (records []*kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	requireNoError(t, err)
	defer client.Close()
	for len(records) < recordCount {
		records = append(records, client.PollRecords(t.Context(), recordCount-len(records)).Records()...)
	}
	return records
}

// blockProduceRequests blocks produce requests until release is called.
func blockProduceRequests(t *testing.T, fake *kfake.Cluster) (blocked <-chan struct{}, release func()) {
	ctx, release := context.WithCancel(t.Context())
	arrived := make(chan struct{}, 1)
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if ctx.Err() == nil {
			select {
			case arrived <- struct{}{}:
			default:
			}
			fake.SleepControl(func() { <-ctx.Done() })
		}
		return nil, nil, false
	})
	return arrived, release
}

func assertErrorKind(t *testing.T, err, expected error, text string) {
	t.Helper()
	for _, kind := range []error{sink.ErrNotWritten, sink.ErrUnknown, sink.ErrFatal} {
		if errors.Is(err, kind) != errors.Is(expected, kind) || !strings.Contains(fmt.Sprint(err), text) {
			t.Fatalf("actual error %v, expected %v with %q", err, expected, text)
		}
	}
}

func TestChainedSettingsAreAppliedToTheRecord(t *testing.T) {
	p, fake := startProducer(t, sink.Config{Structured: true})
	e := newOrderEvent("1")
	e.SetExtension("count", 7)
	requireNoError(t, e.SetData("application/json", []byte(`{"n":1.10}`)))
	timestamp := time.UnixMilli(1700000000123)
	base := sink.Event(e).Topic("b").Key("k").Partition(2).Timestamp(timestamp).
		Header("x", "1").Header("y", "2").Header("z", "3")
	message := base.Header("mine", "4")
	_ = base.Header("another", "5")
	receipt, err := p.Send(t.Context(), message)
	requireNoError(t, err)
	expectedReceipt := sink.Receipt{Topic: "b", Partition: 2, Timestamp: timestamp}
	if receipt != expectedReceipt {
		t.Errorf("receipt: actual %+v, expected %+v", receipt, expectedReceipt)
	}
	r := readRecords(t, fake, "b", 1)[0]
	expected := `k 2 1700000000123 [{content-type application/cloudevents+json} {x 1} {y 2} {z 3} {mine 4}] ` +
		`{"specversion":"1.0","id":"1","source":"/shop","type":"com.example.order",` +
		`"datacontenttype":"application/json","count":7,"data":{"n":1.10}}`
	actual := fmt.Sprintf("%s %d %d %s %s", r.Key, r.Partition, r.Timestamp.UnixMilli(), r.Headers, r.Value)
	if actual != expected {
		t.Errorf("record:\nactual   %s\nexpected %s", actual, expected)
	}
}

func TestErrorsHaveOneKind(t *testing.T) {
	p, fake := startProducer(t, sink.Config{})
	for text, m := range map[string]sink.Message{
		`"id" is missing`:  sink.Event(cloudevents.NewEvent()),
		"is empty":         sink.Event(cloudevents.Event{}),
		"would change":     sink.Event(newOrderEvent("1")).Header("CE_id", "2"),
		"has no partition": sink.Record(nil, nil).Partition(4),
		"below 0":          sink.Record(nil, nil).Partition(-1),
		"before 1970":      sink.Record(nil, nil).Timestamp(time.Unix(-1, 0)),
		"max.message":      sink.Record(nil, make([]byte, 2<<20)),
		"unsupported type": sink.Records(sink.String, sink.JSON[chan int])("k", nil),
	} {
		_, err := p.Send(t.Context(), m)
		assertErrorKind(t, err, sink.ErrFatal, text)
	}
	_, err := p.Send(t.Context(), sink.Record(nil, nil).Topic("missing"))
	assertErrorKind(t, err, sink.ErrNotWritten, "does not exist")

	blocked, release := blockProduceRequests(t, fake)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-blocked
		cancel()
	}()
	_, err = p.Send(ctx, sink.Record(nil, []byte("late")))
	assertErrorKind(t, err, sink.ErrUnknown, "possibly written")
	_, err = p.Send(ctx, sink.Record(nil, nil))
	assertErrorKind(t, err, sink.ErrNotWritten, "canceled")
	release()

	requireNoError(t, p.Close(t.Context()))
	if actual := readRecords(t, fake, "a", 1)[0].Value; string(actual) != "late" {
		t.Errorf("record value: actual %q, expected \"late\"", actual)
	}
	_, err = p.Send(t.Context(), sink.Record(nil, nil))
	assertErrorKind(t, err, sink.ErrFatal, "closed")
}

func TestCallbacksStayOrderedDuringFaultsAndCloseDrains(t *testing.T) {
	p, fake := startProducer(t, sink.Config{MaxBufferedBytes: 64 << 10, Partitioner: sink.RoundRobin()})
	const messageCount = 4000
	lastByPartition, callbackCount := map[int]int{}, 0
	for i := range messageCount {
		if i%500 == 0 {
			fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicasAfterAppend})
			fake.ShufflePartitionLeaders()
		}
		message := sink.Record(nil, []byte(strconv.Itoa(i)))
		requireNoError(t, p.SendAsync(t.Context(), message, func(r sink.Receipt, err error) {
			previous, hasPrevious := lastByPartition[r.Partition]
			if err != nil || r.Partition != i%4 || hasPrevious && previous != i-4 {
				t.Errorf("message %d: actual partition %d after message %d (error %v), expected partition %d after %d",
					i, r.Partition, previous, err, i%4, i-4)
			}
			lastByPartition[r.Partition] = i
			callbackCount++
		}))
	}
	requireNoError(t, p.Close(t.Context()))
	if callbackCount != messageCount {
		t.Errorf("callbacks before Close returned: actual %d, expected %d", callbackCount, messageCount)
	}
	for _, r := range readRecords(t, fake, "a", messageCount) {
		if expected := fmt.Sprint(4*r.Offset + int64(r.Partition)); string(r.Value) != expected {
			t.Fatalf("record value: actual %s, expected %s", r.Value, expected)
		}
	}
}

func TestFullBufferBlocksSends(t *testing.T) {
	p, fake := startProducer(t, sink.Config{MaxBufferedBytes: 15000})
	blocked, release := blockProduceRequests(t, fake)
	large := sink.Record(nil, make([]byte, 10000))
	var callbackCount atomic.Int64
	callback := func(sink.Receipt, error) { callbackCount.Add(1) }
	requireNoError(t, p.SendAsync(t.Context(), large, callback))
	<-blocked
	shortCtx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	assertErrorKind(t, p.SendAsync(shortCtx, large, callback), sink.ErrNotWritten, "deadline")
	if p.Flush(shortCtx) == nil {
		t.Error("Flush with a blocked send: actual nil, expected a timeout")
	}
	release()
	requireNoError(t, p.Flush(t.Context()))
	if callbackCount.Load() != 1 {
		t.Errorf("callbacks: actual %d, expected 1", callbackCount.Load())
	}
}

func TestStreamStopsAtTheFirstFailure(t *testing.T) {
	p, _ := startProducer(t, sink.Config{})
	readCount, writtenCount := 0, 0
	err := p.SendStream(t.Context(), func(yield func(sink.Message) bool) {
		for readCount = 1; yield(sink.Record(nil, nil).Partition(readCount / 100)); {
			readCount++
		}
	}, func(_ sink.Message, _ sink.Receipt, err error) {
		if err == nil {
			writtenCount++
		}
	})
	assertErrorKind(t, err, sink.ErrFatal, "no partition 4")
	if readCount != 400 || writtenCount != 399 {
		t.Errorf("actual %d read and %d written, expected 400 and 399", readCount, writtenCount)
	}
}

func TestFailedTransactionCommitsNoRecord(t *testing.T) {
	p, fake := startProducer(t, sink.Config{Partitioner: sink.Fixed(0), TransactionalID: "one"})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "b", Err: kerr.InvalidRecord})
	large := bytes.Repeat([]byte("x"), 700<<10) // so that the two records are in separate requests
	_, err := p.SendAtomic(t.Context(), sink.Record(nil, large), sink.Record(nil, large).Topic("b"))
	assertErrorKind(t, err, sink.ErrNotWritten, "")
	receipts, err := p.SendAtomic(t.Context(),
		sink.Record(nil, []byte("kept")), sink.Record(nil, []byte("too")).Topic("b"))
	requireNoError(t, err)
	if r := readRecords(t, fake, "a", 1)[0]; string(r.Value) != "kept" || r.Offset != receipts[0].Offset || r.Offset == 0 {
		t.Errorf("actual %.10q at offset %d, expected \"kept\" at the non-zero offset of %+v", r.Value, r.Offset, receipts[0])
	}

	secondProducer := openProducer(t, sink.Config{Brokers: fake.ListenAddrs(), Topic: "a", TransactionalID: "one"})
	_, err = secondProducer.SendAtomic(t.Context(), sink.Record(nil, nil))
	requireNoError(t, err)
	for range 2 {
		_, err = p.SendAtomic(t.Context(), sink.Record(nil, nil))
		assertErrorKind(t, err, sink.ErrFatal, "same transactional ID")
	}
}

type logLineWriter chan string

func (l logLineWriter) Write(b []byte) (int, error) {
	l <- string(b)
	return len(b), nil
}

func TestUnwritableTopicIsLoggedBeforeAnySend(t *testing.T) {
	log := make(logLineWriter, 10)
	_, fake := startProducer(t, sink.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	fake.Close()
	if line := <-log; !strings.Contains(line, "cannot reach Kafka") {
		t.Errorf("actual log line %q, expected \"cannot reach Kafka\" in it", line)
	}
}

func TestHandlerRejectsRequestsAfterClose(t *testing.T) {
	p, _ := startProducer(t, sink.Config{})
	handler := p.Handler()
	for _, expected := range []int{http.StatusAccepted, http.StatusServiceUnavailable} {
		request := httptest.NewRequest(http.MethodPost, "/any/path", strings.NewReader(newOrderEvent("1").String()))
		response := httptest.NewRecorder()
		request.Header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}}
		handler.ServeHTTP(response, request)
		if response.Code != expected {
			t.Errorf("status: actual %d (%s), expected %d", response.Code, response.Body, expected)
		}
		requireNoError(t, p.Close(t.Context()))
	}
}

func TestKeylessRecordsAreDistributedUnderLoad(t *testing.T) {
	// With Linger, the partition queues are never empty.
	p, _ := startProducer(t, sink.Config{Linger: 500 * time.Millisecond})
	counts := map[int]int{}
	countRecord := func(r sink.Receipt, _ error) { counts[r.Partition]++ }
	for range 4000 {
		requireNoError(t, p.SendAsync(t.Context(), sink.Record(nil, make([]byte, 1000)), countRecord))
	}
	requireNoError(t, p.Flush(t.Context()))
	for partition := range 4 {
		if counts[partition] < 500 {
			t.Errorf("records by partition: actual %v, expected at least 500 each", counts)
		}
	}
}

func TestFirstSendIsCancellableWhileTheBrokerDoesNotRespond(t *testing.T) {
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "a"))
	t.Cleanup(fake.Close)
	ctx, cancel := context.WithCancel(t.Context())
	fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		fake.SleepControl(func() { <-t.Context().Done() })
		return nil, nil, false
	})
	p := openProducer(t, sink.Config{Brokers: fake.ListenAddrs(), Topic: "a"})
	_, err := p.Send(ctx, sink.Event(newOrderEvent("1")))
	if !errors.Is(err, context.Canceled) || !errors.Is(err, sink.ErrNotWritten) {
		t.Errorf("actual error %v, expected context.Canceled and ErrNotWritten", err)
	}
}
