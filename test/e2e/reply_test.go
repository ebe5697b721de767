package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func respondWithReply(w http.ResponseWriter, r subscriberRequest) {
	body := " {\"result\":42}\n"
	switch r.id {
	case "no-reply":
		_, _ = io.WriteString(w, "no event")
		return
	case "huge":
		body = strings.Repeat("x", 2<<20)
	}
	for key, value := range map[string]string{
		"ce-specversion": "1.0", "ce-id": "re-" + r.id, "ce-source": "/orders", "ce-type": "done",
		"content-type": "application/json",
	} {
		w.Header().Set(key, value)
	}
	_, _ = io.WriteString(w, body)
}

func TestReplies(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWithReply)
	var failureCount atomic.Int64
	replyDestination := newSubscriber(t, func(w http.ResponseWriter, c subscriberRequest) {
		if c.id == "re-broken" || c.id == "re-flaky" && failureCount.Add(1) <= 2 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL,
		"retry: 2, backoffDelay: PT0.1S", fmt.Sprintf("reply: {uri: %q}", replyDestination.URL)))

	p.post(relayPath, newBinaryRequestWithID("flaky"), http.StatusAccepted)
	assertEqual(t, "Prefer", subscriber.waitForRequest().Headers["prefer"], "reply")
	for range 3 {
		c := replyDestination.waitForRequest()
		assertEqual(t, "reply", c.id+string(c.Body), "re-flaky {\"result\":42}\n")
		assertEqual(t, "Prefer to the reply's destination", c.Headers["prefer"], "")
	}
	for _, id := range []string{"healthy", "no-reply", "broken", "huge"} {
		p.post(relayPath, newBinaryRequestWithID(id), http.StatusAccepted)
	}

	deadLetters := f.waitForDeadLetters()
	assertEqual(t, "requests to the subscriber", fmt.Sprint(subscriber.countRequestsByID()),
		"map[broken:1 healthy:1 huge:1 no-reply:1]")
	assertEqual(t, "replies forwarded", fmt.Sprint(replyDestination.countRequestsByID()), "map[re-broken:3 re-healthy:1]")
	assertEqual(t, "dead letters", len(deadLetters), 2)
	assertEqual(t, "failure of broken", deadLetters["broken"].formatFailure(), "exhausted 3 502")
	assertEqual(t, "failure of huge", deadLetters["huge"].formatFailure(), "rejected 1")
	assertContains(t, deadLetters["huge"].decodeErrorData(t), "reply is too large")
	for _, r := range deadLetters {
		assertEqual(t, "destination", r.Attributes["knativeerrordest"], replyDestination.URL)
		assertEqual(t, "data of the original event", string(r.Data), `{"n":1}`)
	}
}

func TestReplyToASinkInTheSameFiles(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWithReply)
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "",
		"reply: {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}"))
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "stored", f.waitForRecords(1)[0].Attributes["id"], "re-e-1")
}
