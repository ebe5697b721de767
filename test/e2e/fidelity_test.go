package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/internal/testutil/eventtest"
)

var contentModes = []string{"binary", "structured"}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	requireNoError(t, err)
	return string(data)
}

func assertSameEvent(t *testing.T, sent, actual eventtest.Event, structured ...bool) {
	t.Helper()
	if difference := eventtest.DescribeDifference(sent, actual, structured...); difference != "" {
		t.Error(difference)
	}
}

// Random events with fixed seeds are sent directly to the sink, and also through the queue topic, the retry topic and
// the dead-letter topic, in every content mode.
func TestEventsAreUnchangedOnEveryPath(t *testing.T) {
	t.Parallel()
	for _, sinkMode := range contentModes {
		for _, format := range []string{"binary", "json"} {
			t.Run(sinkMode+" sink, "+format+" delivery", func(t *testing.T) { verifyRandomEvents(t, sinkMode, format) })
		}
	}
}

func verifyRandomEvents(t *testing.T, sinkMode, format string) {
	const seedCount = 120
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	p := f.startServer(f.newSinkManifest(createTopicSpec+", contentMode: "+sinkMode),
		newRelayManifest(subscriber.URL, "retry: 1, backoffDelay: PT0S, format: "+format))

	sent, isSentStructured := map[string]eventtest.Event{}, map[string]bool{}
	for seed := range seedCount {
		for _, mode := range contentModes {
			e := eventtest.EventGenerator.Example(seed)
			e.Attributes["serial"] = fmt.Sprint(mode, seed)
			m := e.EncodeStructured()
			if mode == "binary" && e.FitsHeaders() {
				m = e.EncodeBinary()
			}
			sent[e.Attributes["serial"]], isSentStructured[e.Attributes["serial"]] = e, m.IsStructured()
			p.post(sinkPath, newRequestFromMessage(m), http.StatusAccepted)
			p.post(relayPath, newRequestFromMessage(m), http.StatusAccepted)
		}
	}

	for range 2 * len(sent) {
		request := subscriber.waitForRequest()
		actual, err := eventtest.Decode(request.Message, "ce-")
		requireNoError(t, err)
		serial := actual.Attributes["serial"]
		hasNonASCII := strings.ContainsFunc(fmt.Sprint(sent[serial].Attributes), func(r rune) bool {
			return r > unicode.MaxASCII
		})
		isStructuredExpected := format == "json" || !sent[serial].FitsHeaders() || isSentStructured[serial] && hasNonASCII
		assertEqual(t, "structured delivery", request.IsStructured(), isStructuredExpected)
		assertSameEvent(t, sent[serial], actual, isSentStructured[serial], request.IsStructured())
	}
	for _, r := range f.waitForRecords(2 * len(sent)) {
		removeFailureExtensions(r.Event)
		serial := r.Attributes["serial"]
		assertSameEvent(t, sent[serial], r.Event, isSentStructured[serial], sinkMode == "structured")
	}
}

func removeFailureExtensions(e eventtest.Event) {
	for name := range e.Attributes {
		if strings.HasPrefix(name, "knativeerror") || strings.HasPrefix(name, "deadletter") {
			delete(e.Attributes, name)
			delete(e.IsUnquoted, name)
		}
	}
}

// loadKnativeRequests returns requests that were captured from a Knative Broker, both raw and parsed.
func loadKnativeRequests(t *testing.T) (rawRequests []string, messages []eventtest.Message) {
	for _, capture := range strings.Split(readFile(t, "testdata/knative-dead-letters.txt"), "POST ")[1:] {
		parsed, err := http.ReadRequest(bufio.NewReader(strings.NewReader("POST " + capture)))
		requireNoError(t, err)
		body, err := io.ReadAll(parsed.Body)
		requireNoError(t, err)
		head, _, _ := strings.Cut(capture, "\r\n\r\n")
		rawRequests = append(rawRequests, "POST "+head+"\r\n\r\n"+string(body))
		messages = append(messages, newMessage(parsed.Header, body))
	}
	assertEqual(t, "captured requests", len(rawRequests), 17)
	return rawRequests, messages
}

func TestKnativeDeadLettersAreStoredUnchanged(t *testing.T) {
	t.Parallel()
	rawRequests, sent := loadKnativeRequests(t)
	for _, mode := range contentModes {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			p := f.startServer(f.newSinkManifest(createTopicSpec + ", contentMode: " + mode))
			for _, raw := range rawRequests {
				assertEqual(t, "status", p.sendRaw(raw).status, http.StatusAccepted)
			}
			for i, r := range f.waitForRecords(len(sent)) {
				expected, err := eventtest.Decode(sent[i], "ce-")
				requireNoError(t, err)
				assertSameEvent(t, expected, r.Event, false, mode == "structured")
				assertEqual(t, "key", string(r.Key), expected.Attributes["partitionkey"])
				assertEqual(t, "traceparent", r.message.Headers["traceparent"], sent[i].Headers["traceparent"])
			}
		})
	}
}

func TestSDKDecodesTheStoredEvent(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec + ", contentMode: structured"))
	client, err := cloudevents.NewClientHTTP(cloudevents.WithTarget("http://" + p.addr + sinkPath))
	requireNoError(t, err)
	sent := cloudevents.NewEvent()
	sent.SetID("e-1")
	sent.SetSource("/shop")
	sent.SetType("com.example.order")
	sent.SetExtension("tenant", "50% café")
	requireNoError(t, sent.SetData("application/octet-stream", []byte{0, 0xff}))
	for _, ctx := range []context.Context{
		cloudevents.WithEncodingBinary(t.Context()), cloudevents.WithEncodingStructured(t.Context()),
	} {
		if result := client.Send(ctx, sent); !cloudevents.IsACK(result) {
			t.Errorf("result: actual %v, expected an ACK", result)
		}
	}
	for _, r := range f.waitForRecords(2) {
		var actual cloudevents.Event
		requireNoError(t, actual.UnmarshalJSON(r.Value))
		requireNoError(t, actual.Validate())
		assertEqual(t, "data", string(actual.Data()), "\x00\xff")
		assertEqual(t, "extension", fmt.Sprint(actual.Extensions()), "map[tenant:50% café]")
	}
}
