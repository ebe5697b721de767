package dlq

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

const (
	topicName = "dead-letters"
	// The default retention is 7 days.
	dueAge, notDueAge = 85 * time.Hour, 83 * time.Hour
)

type fixture struct {
	t        *testing.T
	fake     *kafkatest.Fake
	topic    *admin.Topic
	archiver *Archiver
	logs     bytes.Buffer
}

func newFixture(t *testing.T, topicConfig map[string]string) *fixture {
	t.Parallel()
	f := &fixture{t: t, fake: kafkatest.StartFake(t, 1, "unused", 1)}
	f.requireNoError(f.fake.CreateTopic(topicName, 1, topicConfig))
	f.topic = admin.NewClient(t.Context(), f.fake.ListenAddrs(), auth.Credentials{}).NewTopic(topicName, nil)
	f.archiver = NewArchiver(f.topic, slog.New(slog.NewTextHandler(&f.logs, nil)))
	t.Cleanup(f.archiver.Close)
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// produce writes an event for each id. It has failure attributes unless the id starts with "plain".
func (f *fixture) produce(age time.Duration, value []byte, ids ...string) {
	for _, id := range ids {
		record := &kgo.Record{Topic: topicName, Timestamp: time.Now().Add(-age), Value: value}
		attributes := map[string]string{"specversion": "1.0", "id": id, "source": "/shop", "type": "order"}
		if !strings.HasPrefix(id, "plain") {
			attributes["knativeerrorcode"] = "500"
		}
		for name, value := range attributes {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "ce_" + name, Value: []byte(value)})
		}
		f.fake.Produce(kgo.NoCompression(), record)
	}
}

func (f *fixture) runPass(isReferenced bool) Report {
	f.t.Helper()
	report := f.archiver.RunPass(f.t.Context(), isReferenced)
	f.requireNoError(report.Err)
	return report
}

// setBrokerDefault changes what DescribeConfigs reports, because kfake's topics do not inherit broker settings.
func (f *fixture) setBrokerDefault(name string, value int64) {
	f.fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		f.fake.KeepControl()
		response := r.ResponseKind().(*kmsg.DescribeConfigsResponse)
		response.Resources = []kmsg.DescribeConfigsResponseResource{{
			ResourceName: topicName,
			Configs: []kmsg.DescribeConfigsResponseResourceConfig{
				{Name: name, Value: new(fmt.Sprint(value)), Source: kmsg.ConfigSourceStaticBrokerConfig},
			},
		}}
		return response, nil, r.(*kmsg.DescribeConfigsRequest).Resources[0].ResourceName == topicName
	})
}

func (f *fixture) expireTopic() { f.requireNoError(f.fake.DeleteRecords(topicName, 0, -1)) }

func (f *fixture) openLog() *Log {
	log, err := OpenLog(f.t.Context(), f.topic)
	f.requireNoError(err)
	return log
}

func (f *fixture) recordOutcome(offset int64, state State) {
	log := f.openLog()
	writer, err := log.Outcomes.OpenWriter(f.t.Context())
	f.requireNoError(err)
	var batch producer.Batch
	f.requireNoError(AddOutcome(&batch, writer, FormatKey(log.State.ID, Position{0, offset}), Outcome{State: state}))
	_, err = batch.Write()
	f.requireNoError(err)
}

// assertLog compares the id and state of each record in log.
func (f *fixture) assertLog(log *Log, expected string) {
	f.t.Helper()
	starts, err := log.ListStartOffsets(f.t.Context(), time.Time{})
	f.requireNoError(err)
	var actual []string
	for fromOffset := starts[0]; fromOffset < log.Ends[0].Offset; {
		page, err := log.Fetch(f.t.Context(), 0, fromOffset, log.Ends[0].Offset, 1)
		f.requireNoError(err)
		for _, r := range page.Records {
			state := log.Outcomes.GetState(RecordID{Position{0, r.Offset}, r.LeaderEpoch})
			actual = append(actual, fmt.Sprintf("%s:%s", r.Header("ce_id"), state))
		}
		fromOffset = page.NextOffset
	}
	if strings.Join(actual, " ") != expected {
		f.t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func TestOnlyOpenDeadLettersThatAreDueAreArchived(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a", "b", "c", "plain", "d")
	f.produce(notDueAge, nil, "recent")
	f.recordOutcome(1, Delivered)
	f.recordOutcome(2, Queued)
	f.runPass(false)
	openedBeforeExpiry := f.openLog()
	f.assertLog(openedBeforeExpiry, "a:unresolved b:delivered c:queued plain:unresolved d:unresolved recent:unresolved")
	f.expireTopic()
	for _, log := range []*Log{openedBeforeExpiry, f.openLog()} {
		f.assertLog(log, "a:unresolved c:queued d:unresolved")
	}
}

func TestEveryEventOfAReferencedSinkIsArchived(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "plain")
	if report := f.runPass(false); report.HasDeadLetters || f.openLog().HasArchive() {
		t.Errorf("actual report %+v, expected no dead letters and no archive", report)
	}
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "plain:unresolved")
}

func TestResolvedDeadLettersAreDeletedFromTheArchiveBeforeTheirOutcomes(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a", "b", "c", "d")
	f.runPass(true)
	f.expireTopic()
	f.recordOutcome(0, Delivered)
	f.recordOutcome(1, Discarded)
	f.recordOutcome(2, FailedAgain)
	f.runPass(true)
	f.assertLog(f.openLog(), "b:discarded c:died-again d:unresolved")
	f.recordOutcome(3, Delivered)
	f.runPass(true)
	f.runPass(true)
	log := f.openLog()
	f.assertLog(log, "b:discarded")
	keys := log.Outcomes.listKeys(func(Position) bool { return true })
	if len(keys) != 1 || !strings.HasSuffix(keys[0], "/0/1") {
		t.Errorf("outcomes: actual %q, expected only that of b", keys)
	}
	if f.logs.Len() > 0 {
		t.Errorf("actual log %q, expected none", &f.logs)
	}
}

func TestRestoredDeadLetterIsArchived(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a", "b")
	f.recordOutcome(0, Discarded)
	f.runPass(true)
	f.runPass(true)
	f.recordOutcome(0, Unresolved)
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "a:unresolved b:unresolved")
}

func TestDeadLettersAreArchivedAtHalfOfTheDefaultRetentionBytes(t *testing.T) {
	f := newFixture(t, nil)
	f.setBrokerDefault("retention.bytes", 90000)
	value := make([]byte, 10000)
	f.produce(0, value, "a", "b", "c", "d")
	f.runPass(true)
	if f.openLog().IsArchived(RecordID{Position{0, 0}, f.topic.State().Leaders[0].Epoch}) {
		t.Error("a dead letter is archived below half of retention.bytes")
	}
	f.produce(0, value, "e", "f")
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "a:unresolved b:unresolved")
}

func TestRetentionOnTheTopicIsHonouredAndLogged(t *testing.T) {
	f := newFixture(t, map[string]string{"retention.ms": fmt.Sprint((100 * time.Hour).Milliseconds())})
	f.produce(dueAge, nil, "a", "b", "c")
	f.recordOutcome(0, Discarded)
	if remaining := time.Until(f.runPass(true).Expiry).Round(time.Hour); remaining != 100*time.Hour-dueAge {
		t.Errorf("time to expiry: actual %s, expected %s", remaining, 100*time.Hour-dueAge)
	}
	f.expireTopic()
	f.runPass(true)
	expected := "reason=DeadLettersExpired topic=dead-letters partition=0 count=2"
	if !strings.Contains(f.logs.String(), expected) || f.openLog().HasArchive() {
		t.Errorf("actual log %q, expected %q and no archive", &f.logs, expected)
	}
}

func TestDeniedArchiveIsReportedAndKeepsOutcomes(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a", "b")
	f.runPass(true)
	f.expireTopic()
	f.recordOutcome(0, Discarded)
	f.produce(dueAge, nil, "c")
	f.archiver.Close()
	denial := f.fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Metadata}, Topic: topicName + ArchiveSuffix,
		Err: kerr.TopicAuthorizationFailed, Count: 1 << 20,
	})
	report := f.archiver.RunPass(t.Context(), true)
	for _, expected := range []string{"expire after 168h0m0s, the first at ", ArchiveSuffix, kafka.ErrDenied.Error()} {
		if !strings.Contains(fmt.Sprint(report.Err), expected) {
			t.Errorf("actual error %v, expected %q in it", report.Err, expected)
		}
	}
	f.assertLog(f.openLog(), "c:unresolved")
	denial.Remove()
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "a:discarded b:unresolved c:unresolved")
}

func TestLogFindsACopyThatCompactionHasReplaced(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a", "b")
	f.runPass(true)
	records, err := f.openLog().Fetch(t.Context(), 0, 0, 1, 1)
	f.requireNoError(err)
	f.expireTopic()
	log := f.openLog()
	var batch producer.Batch // as from a second replica
	archived := encodeArchiveRecord(FormatKey(log.State.ID, Position{}), &records.Records[0])
	f.requireNoError(batch.Add(f.archiver.archiveWriter, archived, firstPartition))
	_, err = batch.Write()
	f.requireNoError(err)
	f.fake.Compact()
	f.assertLog(log, "a:unresolved b:unresolved")
}

// This is stored data: every later release must read it like this.
func TestStoredArchiveRecordIsRead(t *testing.T) {
	stored := &cloudevent.Message{Key: []byte("id/0/7"), Body: []byte{}, Headers: []cloudevent.Header{
		{Key: []byte("archive-state"), Value: []byte("a header of the dead letter")},
		{Key: []byte("archive-key"), Value: []byte("k")},
		{
			Key:   []byte("archive-state"),
			Value: []byte(`{"v":1,"timestamp":1799064000000,"epoch":3,"hasKey":true,"nullValue":true}`),
		},
	}}
	expected := kafka.Record{
		Offset: 7, LeaderEpoch: 3, Timestamp: time.UnixMilli(1799064000000), Key: []byte("k"), Headers: stored.Headers[:1],
	}
	if actual, err := decodeArchiveRecord(stored, 7); err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("actual %+v (error %v), expected %+v", actual, err, expected)
	}
	if actual := encodeArchiveRecord("id/0/7", &expected); !reflect.DeepEqual(actual, stored) {
		t.Errorf("written as %q, expected %q", actual.Headers, stored.Headers)
	}
}

func FuzzArchiveRecord(f *testing.F) {
	f.Add([]byte("key"), []byte(`{"v":2}`), []byte("value"))
	f.Fuzz(func(t *testing.T, key, header, value []byte) {
		original := kafka.Record{Timestamp: time.UnixMilli(1), Key: key, Body: value, Headers: []cloudevent.Header{
			{Key: []byte(archiveKeyHeader)}, {Key: []byte(archiveStateHeader), Value: header},
		}}
		_, _ = decodeArchiveRecord(&original.Message, 0) // must not panic
		actual, err := decodeArchiveRecord(encodeArchiveRecord("key", &original), 0)
		if err != nil || !reflect.DeepEqual(actual, original) {
			t.Errorf("actual %+v (error %v), expected %+v", actual, err, original)
		}
	})
}

func TestLoweredDefaultRetentionAppliesImmediately(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(notDueAge, nil, "a")
	f.runPass(true)
	f.runPass(true)
	f.setBrokerDefault("retention.ms", (100 * time.Hour).Milliseconds())
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "a:unresolved")
}

func TestLostCopiesAreArchivedAgain(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a")
	f.runPass(true)
	f.runPass(true)
	f.requireNoError(f.fake.DeleteTopic(topicName + ArchiveSuffix))
	f.runPass(true)
	f.expireTopic()
	f.assertLog(f.openLog(), "a:unresolved")
}

func TestLogFindsADeadLetterThatWasArchivedAndDeletedAfterItWasOpened(t *testing.T) {
	f := newFixture(t, nil)
	f.produce(dueAge, nil, "a")
	log := f.openLog()
	f.runPass(true)
	f.expireTopic()
	f.assertLog(log, "a:unresolved")
}
