package format

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

func newMessage(body string, headers ...string) *cloudevent.Message {
	m := &cloudevent.Message{Body: []byte(body)}
	for _, h := range headers {
		key, value, _ := strings.Cut(h, "=")
		m.Headers = append(m.Headers, cloudevent.Header{Key: []byte(key), Value: []byte(value)})
	}
	return m
}

var (
	eventHeaders = []string{"ce_specversion=1.0", "ce_id=1", "ce_source=/s", "ce_type=t"}
	testCodec    = NewCodec("default/orders")
)

const statePrefix = `relay-state={"v":1,"relay":"default/orders"`

// These are stored data: every later release must decode them to these values.
var storedRecords = []struct {
	headers []string
	state   State
	reply   *cloudevent.Message
}{
	{
		[]string{statePrefix + `,"replay":{"letter":"id/3/17","canary":true}}`},
		State{Replay: &Replay{DeadLetterKey: "id/3/17", IsCanary: true}}, nil,
	},
	{
		[]string{statePrefix + `,"dead":{"reason":"exhausted"},"held":5,"spared":true}`},
		State{Failure: &Failure{Reason: Exhausted}, ExhaustedAt: 5, ExtraAttemptGranted: true}, nil,
	},
	{[]string{statePrefix + `,"slow":true,"throttled":true}`}, State{WasSlow: true, WasThrottled: true}, nil},
	{[]string{statePrefix + `}`}, State{}, nil},
	{[]string{statePrefix + `,"dead":{"reason":"undecodable"}}`}, State{Failure: &Failure{Reason: Undecodable}}, nil},
	{
		[]string{statePrefix + `,"dead":{"reason":"rejected","reply":true}}`},
		State{Failure: &Failure{Reason: Rejected, IsReply: true}}, nil,
	},
	{
		[]string{
			statePrefix + `,"attempts":2,"firstTry":1,"lastTry":2,"parked":3,"due":4}`,
			"relay-reply:ce-id=re-1", "relay-reply=reply body",
		},
		State{AttemptCount: 2, FirstAttemptAt: 1, LastAttemptAt: 2, EnqueuedAt: 3, DueAt: 4},
		newMessage("reply body", "ce-id=re-1"),
	},
	{
		[]string{statePrefix + `,"dead":{"reason":"rejected","destination":"http://a","status":400,"detail":"bm8="}}`},
		State{Failure: &Failure{Reason: Rejected, Destination: "http://a", Status: 400, Detail: []byte("no")}}, nil,
	},
}

func TestStoredRecords(t *testing.T) {
	for _, c := range storedRecords {
		stored := newMessage("data", slices.Concat(eventHeaders, c.headers)...)
		expected := Record{c.state, *newMessage("data", eventHeaders...), c.reply}
		expected.Version, expected.Relay = 1, "default/orders"
		var actual Record
		if err := testCodec.Decode(&actual, stored, nil); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: actual %+v and error %v, expected %+v", c.headers[0], actual, err, expected)
		}
		if encoded := expected.Encode(); !reflect.DeepEqual(encoded, stored) {
			t.Errorf("encoded headers: actual %q, expected %q", encoded.Headers, stored.Headers)
		}
	}
}

func TestMaxFailureOverheadCoversTheLargestFailure(t *testing.T) {
	codec := NewCodec(strings.Repeat("n", 63) + "/" + strings.Repeat("n", 253))
	getSize := func(m *cloudevent.Message) int { return m.Size() + 10*len(m.Headers) }
	var queued, deadLetter cloudevent.Message
	var e cloudevent.Event
	if err := cloudevent.Kafka.Decode(&e, newMessage("data", eventHeaders...)); err != nil {
		t.Fatal(err)
	}
	codec.EncodeEvent(&queued, &e)
	var r Record
	if err := codec.Decode(&r, &queued, nil); err != nil {
		t.Fatal(err)
	}
	const maxTime = 1e13
	r.AttemptCount, r.FirstAttemptAt, r.LastAttemptAt, r.EnqueuedAt, r.DueAt = 1<<31, maxTime, maxTime, maxTime, maxTime
	r.WasSlow, r.WasThrottled = true, true
	r.Failure = &Failure{Reason: Undecodable, Status: 500, Detail: make([]byte, MaxDetailBytes)}
	codec.SetLargestFailureExtensions(&e, 0)
	cloudevent.Kafka.Encode(&deadLetter, &e, cloudevent.Binary)
	if actual := max(getSize(r.Encode()), getSize(&deadLetter)) - getSize(&queued); actual > MaxFailureOverhead {
		t.Errorf("overhead: actual %d bytes, expected at most %d", actual, MaxFailureOverhead)
	}
}

// FuzzDecodeRecord checks that a record is decoded, pauses the Relay, or becomes a valid dead letter.
func FuzzDecodeRecord(f *testing.F) {
	for _, c := range storedRecords {
		f.Add(c.headers[0], c.headers[len(c.headers)-1], "data")
	}
	f.Add("relay-state=\xff", "", "")
	f.Fuzz(func(t *testing.T, firstHeader, secondHeader, body string) {
		stored := newMessage(body, firstHeader, secondHeader)
		var expected, actual Record
		if err := testCodec.Decode(&expected, stored, nil); errors.Is(err, ErrPaused) {
			return
		} else if err != nil {
			expected = testCodec.WrapUndecodable(stored, "id", err)
			var e cloudevent.Event
			if err := cloudevent.Kafka.Decode(&e, &expected.Event); err != nil || string(e.Data()) != body {
				t.Fatalf("wrapped data: actual %q and error %v, expected %q", e.Data(), err, body)
			}
		}
		err := testCodec.Decode(&actual, expected.Encode(), nil)
		if err != nil || actual.AttemptCount != expected.AttemptCount || actual.DueAt != expected.DueAt ||
			string(actual.Event.Body) != body {
			t.Fatalf("round trip: actual %+v and error %v, expected %+v", actual.State, err, expected.State)
		}
	})
}
