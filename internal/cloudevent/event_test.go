package cloudevent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	sdk "github.com/cloudevents/sdk-go/v2/event"

	"github.com/kafkasink-dev/sink/internal/testutil/eventtest"
)

// test/e2e/events_test.go has the edge cases with their exact records.

var modes = []Mode{Binary, Structured}

func toMessage(m eventtest.Message) *Message {
	out := &Message{Body: m.Body}
	for key, value := range m.Headers {
		out.Headers = append(out.Headers, Header{[]byte(key), []byte(value)})
	}
	return out
}

func toTestMessage(m *Message) eventtest.Message {
	out := eventtest.Message{Headers: map[string]string{}, Body: m.Body}
	for _, h := range m.Headers {
		out.Headers[string(h.Key)] = string(h.Value)
	}
	return out
}

func decodeMessage(t testing.TB, b Binding, m *Message) *Event {
	t.Helper()
	e := new(Event)
	if err := b.Decode(e, m); err != nil {
		t.Fatalf("decoding headers %q and body %.300q: %v", m.Headers, m.Body, err)
	}
	return e
}

func encodeEvent(b Binding, e *Event, mode Mode) *Message {
	m := new(Message)
	b.Encode(m, e, mode)
	return m
}

func newOrderEvent(data string, extensions ...string) eventtest.Event {
	e := eventtest.Event{Data: []byte(data), Attributes: map[string]string{
		"specversion": "1.0", "id": "1", "source": "/shop", "type": "order", "datacontenttype": "application/json",
	}}
	for _, name := range extensions {
		e.Attributes[name] = name
	}
	return e
}

func TestHTTPToKafkaRoundTripPreservesEvents(t *testing.T) {
	for seed := range 1500 {
		sent := eventtest.EventGenerator.Example(seed)
		requests := []eventtest.Message{sent.EncodeStructured()}
		if sent.FitsHeaders() {
			requests = append(requests, sent.EncodeBinary())
		}
		for _, request := range requests {
			for _, storedMode := range modes {
				for _, deliveredMode := range modes {
					if err := checkRoundTrip(t, sent, request, storedMode, deliveredMode); err != nil {
						t.Fatalf("seed %d: %v", seed, err)
					}
				}
			}
		}
	}
}

// checkRoundTrip converts request to a Kafka record and back to HTTP, and compares the result with expected.
func checkRoundTrip(
	t *testing.T, expected eventtest.Event, request eventtest.Message, storedMode, deliveredMode Mode,
) error {
	record := encodeEvent(Kafka, decodeMessage(t, HTTP, toMessage(request)), storedMode)
	delivered := toTestMessage(encodeEvent(HTTP, decodeMessage(t, Kafka, record), deliveredMode))
	actual, err := eventtest.Decode(delivered, "ce-")
	if err != nil {
		return err
	}
	isStoredStructured := storedMode == Structured
	difference := eventtest.DescribeDifference(expected, actual,
		request.IsStructured(), isStoredStructured, delivered.IsStructured())
	if difference != "" {
		return errors.New(difference)
	}
	return nil
}

func TestCodecInteroperatesWithSDK(t *testing.T) {
	dataByContentType := map[string]string{
		"application/json": `{"a":[1,"é"]}`, "text/plain": "héllo\n", "application/xml": "<a/>", "image/png": "\x89PNG",
	}
	for contentType, data := range dataByContentType {
		for _, version := range []string{"1.0", "0.3"} {
			sent := newOrderEvent(data, "tenant")
			sent.Attributes["datacontenttype"], sent.Attributes["specversion"] = contentType, version
			var sdkEvent sdk.Event
			record := encodeEvent(Kafka, decodeMessage(t, HTTP, toMessage(sent.EncodeBinary())), Structured)
			if err := json.Unmarshal(record.Body, &sdkEvent); err != nil {
				t.Fatal(err)
			}
			sdkJSON, err := sdkEvent.MarshalJSON()
			if err != nil || sdkEvent.Validate() != nil || string(sdkEvent.Data()) != data {
				t.Fatalf("sdk-go, %s %s: actual %v (error %v), expected data %q", version, contentType, sdkEvent, err, data)
			}
			decoded := decodeMessage(t, HTTP, &Message{Headers: []Header{{contentTypeHeader, envelopeType}}, Body: sdkJSON})
			if string(decoded.Data()) != data || string(decoded.Get("tenant")) != "tenant" {
				t.Errorf("decoding %s: actual data %q and tenant %q, expected %q and \"tenant\"",
					sdkJSON, decoded.Data(), decoded.Get("tenant"), data)
			}
		}
	}
}

func TestDataAtTheDepthLimitRoundTrips(t *testing.T) {
	for _, depth := range []int{maxDepth - 1, maxDepth, maxDepth + 1} {
		data := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		record := encodeEvent(Kafka, decodeMessage(t, HTTP, toMessage(newOrderEvent(data).EncodeBinary())), Structured)
		if isEmbedded := !bytes.Contains(record.Body, []byte("data_base64")); isEmbedded != (depth < maxDepth) {
			t.Errorf("depth %d, embedded: actual %t, expected %t", depth, isEmbedded, depth < maxDepth)
		}
		if actual := string(decodeMessage(t, Kafka, record).Data()); actual != data {
			t.Errorf("depth %d: actual data %.40q (%d bytes), expected %d bytes", depth, actual, len(actual), len(data))
		}
	}
}

func TestManyExtensions(t *testing.T) {
	names := make([]string, 50000)
	for i := range names {
		names[i] = fmt.Sprint("x", i)
	}
	m := toMessage(newOrderEvent("1", names...).EncodeStructured())
	e := decodeMessage(t, HTTP, m)
	e.Delete("x7")
	e.Set("x8", "new")
	if e.Get("x7") != nil || string(e.Get("x8")) != "new" || string(e.Get("x49999")) != "x49999" {
		t.Errorf("actual x7=%q x8=%q x49999=%q, expected unset, new and x49999", e.Get("x7"), e.Get("x8"), e.Get("x49999"))
	}
	if !toTestMessage(encodeEvent(HTTP, e, Binary)).IsStructured() {
		t.Error("attributes over the header limit: actual binary mode, expected structured mode")
	}
	m.Body = append(m.Body[:len(m.Body)-1], `,"x40000":"other"}`...)
	if err := HTTP.Decode(e, m); err == nil || !strings.Contains(err.Error(), "x40000") {
		t.Errorf("a duplicate of an indexed extension: actual error %v, expected one that names x40000", err)
	}
}

func TestReuseDoesNotAllocate(t *testing.T) {
	request := toMessage(newOrderEvent("hello", "tenant").EncodeBinary())
	var e Event
	var record, copied Message
	allocationCount := testing.AllocsPerRun(100, func() {
		_ = HTTP.Decode(&e, request)
		Kafka.Encode(&record, &e, Binary)
		copied.CopyFrom(&record)
	})
	if allocationCount > 0 || string(copied.Body) != "hello" {
		t.Errorf("actual %v allocations and body %q, expected 0 and \"hello\"", allocationCount, copied.Body)
	}
}

// FuzzDecode checks that every accepted request becomes a valid record that decodes to the same event.
func FuzzDecode(f *testing.F) {
	for seed := range 20 {
		e := eventtest.EventGenerator.Example(seed)
		f.Add(string(envelopeType), "", "", e.EncodeStructured().Body)
		f.Add(e.Attributes["datacontenttype"], "ce-subject", e.Attributes["subject"], e.Data)
	}
	f.Add(string(envelopeType), "", "",
		[]byte(`{"specversion":"0.3","id":"1","source":"s","type":"t","datacontentencoding":"base64","data":"AA=="}`))
	f.Fuzz(func(t *testing.T, contentType, key, value string, body []byte) {
		sent := newOrderEvent("").EncodeBinary()
		sent.Headers["content-type"], sent.Headers[key], sent.Body = contentType, value, body
		var e Event
		if HTTP.Decode(&e, toMessage(sent)) != nil {
			return
		}
		for _, mode := range modes {
			assertRecordRoundTrips(t, &e, mode)
		}
	})
}

func assertRecordRoundTrips(t *testing.T, expected *Event, mode Mode) {
	record := encodeEvent(Kafka, expected, mode)
	if toTestMessage(record).IsStructured() && (!json.Valid(record.Body) || !utf8.Valid(record.Body)) {
		t.Fatalf("actual body %q, expected valid JSON", record.Body)
	}
	actual := decodeMessage(t, Kafka, record)
	for a := range expected.Attributes() {
		if value := actual.Get(string(a.Name)); value == nil || !bytes.Equal(value, a.Value) {
			t.Fatalf("%s mode, %s: actual %q, expected %q", mode, a.Name, value, a.Value)
		}
	}
	isTrimmed := actual.dataEncoding == encodingJSON && bytes.Equal(actual.Data(), bytes.Trim(expected.Data(), " \t\r\n"))
	if !bytes.Equal(actual.Data(), expected.Data()) && !isTrimmed {
		t.Fatalf("%s mode, data: actual %q, expected %q", mode, actual.Data(), expected.Data())
	}
}

// FuzzEmbeddable checks that the fast validator agrees with the standard library.
func FuzzEmbeddable(f *testing.F) {
	for _, seed := range []string{
		"", `{"a":[1.5e3,-0,true,null,"\u00e9\n"]}`, `"\x"`, "\"\t\"", "01", "1.", "[1,]", `{"a":1,}`, "1 2",
		`"\u12"`, "\"\x7f\"",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		actual, expected := isEmbeddable(value), json.Valid(value) && utf8.Valid(value)
		if actual != expected && len(value) < maxDepth {
			t.Fatalf("%q: actual %t, expected %t", value, actual, expected)
		}
	})
}

// An event that is exported as a line, and sent again in a batch, has the same attributes and data.
func FuzzBatchAndLine(f *testing.F) {
	f.Add([]byte("text/plain"), []byte("a%20b"), []byte("data"))
	f.Add([]byte("application/json"), []byte(`"q\"x"`), []byte("{\n}"))
	f.Add([]byte(""), []byte("%E2%82%AC"), []byte(`[{"specversion":"1.0"},null]`))
	f.Fuzz(func(t *testing.T, contentType, subject, data []byte) {
		headers := []Header{{[]byte("content-type"), contentType}, {[]byte("ce-subject"), subject}}
		for _, name := range []string{"specversion", "id", "source", "type"} {
			headers = append(headers, Header{[]byte("ce-" + name), []byte("1.0")})
		}
		var e, decoded Event
		_ = DecodeBatch(&e, &Message{Body: data}, func() error { return nil }) // only a panic is a failure
		if isEnvelope(contentType) || PercentHTTP.Decode(&e, &Message{Headers: headers, Body: data}) != nil {
			return
		}
		compareEvents := func() error {
			actual, expected := slices.Collect(decoded.Attributes()), slices.Collect(e.Attributes())
			if !bytes.Equal(decoded.Data(), e.Data()) || fmt.Sprint(actual) != fmt.Sprint(expected) {
				return fmt.Errorf("actual %s", decoded.AppendLine(nil))
			}
			return nil
		}
		line := e.AppendLine(nil)
		err := DecodeBatch(&decoded, &Message{Body: slices.Concat([]byte("["), line, []byte("]"))}, compareEvents)
		if err != nil && len(data) < maxDepth || bytes.Count(line, []byte("\n")) != 1 {
			t.Fatalf("error %v, expected the single line %s", err, line)
		}
		var m Message
		PercentHTTP.Encode(&m, &e, Binary)
		err = PercentHTTP.Decode(&decoded, &m)
		if err != nil || !bytes.Equal(decoded.Get("subject"), e.Get("subject")) {
			t.Fatalf("subject: actual %q (error %v), expected %q", decoded.Get("subject"), err, e.Get("subject"))
		}
	})
}
