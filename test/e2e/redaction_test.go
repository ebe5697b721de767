package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const secretValue = "hunter2-secret"

func TestSubscriberQueryNeverReachesOutput(t *testing.T) {
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		message := fmt.Sprintf("Cannot POST %s with %s, as code %s is unknown",
			r.path, r.Headers["authorization"], secretValue)
		http.Error(w, message, http.StatusBadRequest)
	})
	uri := strings.Replace(subscriber.URL, "//", "//user:password@", 1) + "/hook?code=" + secretValue
	f := newDeadLetterFixture(t, "", newRelayManifest(uri, ""))
	f.server.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "request URI", subscriber.waitForRequest().path, "/hook?code="+secretValue)

	deadLetter := f.waitForDeadLetters()["e-1"]
	assertEqual(t, "knativeerrordest", deadLetter.Attributes["knativeerrordest"], subscriber.URL+"/hook?code=REDACTED")
	assertEqual(t, "knativeerrordata", deadLetter.decodeErrorData(t),
		"Cannot POST /hook?code=REDACTED with Basic REDACTED, as code REDACTED is unknown\n")
	stdout, stderr := runCommand(t, 0, "", "check", "-f", f.manifestPath)
	assertContains(t, stdout, "/hook?code=REDACTED")
	assertNotContains(t, stdout+stderr+f.server.stderr.String(), secretValue)

	// Without the Relay's manifest, the redacted URL must not be called.
	_, stderr = runCommand(t, 1, "", "dlq", "replay", "--brokers", broker, "--topic", f.topic, "--to-origin", "--yes")
	assertContains(t, stderr, "is redacted")
	assertEqual(t, "further requests", len(subscriber.requests), 0)
}

func TestQueryInAKnativeDeadLetterIsUsedButNotShown(t *testing.T) {
	f, subscriber := newDeadLetterFixture(t, ""), newSubscriber(t, respondWith(http.StatusAccepted))
	uri := subscriber.URL + "/hook?code=" + secretValue
	f.server.post(sinkPath,
		newEnvelopeRequest(newDeadLetterJSON("e-1", uri, 500, fmt.Sprintf("dispatch error: Post %q: EOF", uri))),
		http.StatusAccepted)
	for _, args := range [][]string{
		{"causes"}, {"causes", "-o", "json"}, {"list", "-o", "json"}, {"show", "e-1"}, {"replay", "--to-origin", "--yes"},
		{"show", "e-1", "-o", "json"},
	} {
		stdout, stderr := f.runDLQ(0, args...)
		assertContains(t, stdout+stderr, "code=REDACTED")
		assertNotContains(t, stdout+stderr, secretValue)
	}
	assertEqual(t, "request URI", subscriber.waitForRequest().path, "/hook?code="+secretValue)
}

func TestInvalidAddressIsNotPrinted(t *testing.T) {
	t.Parallel()
	f := fixture{topic: "events", broker: "kafka:9092"}
	manifests := []string{
		(&fixture{topic: "events", broker: "user:" + secretValue + "@kafka:9092"}).newSinkManifest(""),
		f.newSinkManifest("") + newRelayManifest("user:"+secretValue+"@orders", ""),
	}
	for _, uri := range []string{
		"http://user:%s/x@orders", "http://user:%s#x@orders", "http://orders/%%zz?code=%s", "http://or ders/?code=%s",
		"ftp://orders?code=%s",
	} {
		manifests = append(manifests, f.newSinkManifest("")+newRelayManifest(fmt.Sprintf(uri, secretValue), ""))
	}
	for _, manifest := range manifests {
		stdout, stderr := runCommand(t, 1, manifest, "check", "-f", "-")
		assertNotContains(t, stdout+stderr, secretValue)
	}
}

func TestQueryInAnUndecodableDeadLetterIsNotShown(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	uri := "http://orders/hook?code=" + secretValue
	f.server.post(sinkPath,
		newEnvelopeRequest(newDeadLetterJSON("e-1", uri, 404, "no route for /hook?code="+secretValue, `"tenant-id":"x"`)),
		http.StatusAccepted)
	stdout, _ := f.runDLQ(0, "show", f.waitForRecords(1)[0].Attributes["id"])
	assertContains(t, stdout, "no route for /hook?code=REDACTED", `"knativeerrordata":"REDACTED"`, `"tenant-id":"x"`)
	assertNotContains(t, stdout, secretValue)
}
