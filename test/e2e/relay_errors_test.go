package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func (f *fixture) setTopicConfig(topic, name, value string) {
	f.t.Helper()
	responses, err := f.admin.AlterTopicConfigs(f.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	requireNoError(f.t, err)
	requireNoError(f.t, responses[0].Err)
}

func TestNonASCIIAttributesAreDeliveredInADecodableMode(t *testing.T) {
	var status atomic.Int64
	status.Store(http.StatusBadRequest)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) { w.WriteHeader(int(status.Load())) })
	f := newDeadLetterFixture(t, "", newRelayManifest(subscriber.URL, ""))
	const envelope = "structured"
	getSubjectEncoding := func(r subscriberRequest) string {
		if r.IsStructured() && strings.Contains(string(r.Body), `"subject":"café"`) {
			return envelope
		}
		return r.Headers["ce-subject"]
	}
	expectedInReplay := map[string]string{}
	for id, c := range map[string]struct {
		request                    request
		expected, expectedInReplay string
	}{
		"text":    {newEnvelopeRequest(newEventJSON("text", `"subject":"café"`)), envelope, envelope},
		"ascii":   {newEnvelopeRequest(newEventJSON("ascii", `"subject":"cafe"`)), "cafe", "cafe"},
		"utf-8":   {newBinaryRequestWithID("utf-8", "ce-subject: café"), "café", "café"},
		"latin-1": {newBinaryRequestWithID("latin-1", "ce-subject: caf\xe9"), "caf\xe9", envelope},
	} {
		f.server.post(relayPath, c.request, http.StatusAccepted)
		assertEqual(t, id, getSubjectEncoding(subscriber.waitForRequest()), c.expected)
		expectedInReplay[id] = c.expectedInReplay
	}
	f.waitUntilDrained()
	status.Store(http.StatusAccepted)
	f.runDLQ(0, "replay", "--yes")
	for range expectedInReplay {
		r := subscriber.waitForRequest()
		assertEqual(t, "replay of "+r.id, getSubjectEncoding(r), expectedInReplay[r.id])
	}
}

func TestEventInA202IsNotAReply(t *testing.T) {
	f, replies := newFixture(t), newSubscriber(t, respondWith(http.StatusAccepted))
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		w.Header().Set("Content-Type", envelopeType)
		w.WriteHeader(map[string]int{"200": http.StatusOK, "202": http.StatusAccepted}[r.id])
		fmt.Fprint(w, newEventJSON("reply-"+r.id))
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "", fmt.Sprintf("reply: {uri: %q}", replies.URL)))
	p.post(relayPath, newBatchRequest(newEventJSON(200), newEventJSON(202)), http.StatusAccepted)
	assertEqual(t, "dead letters", len(f.waitForDeadLetters()), 0)
	assertEqual(t, "replies", fmt.Sprint(replies.countRequestsByID()), "map[reply-200:1]")
}

func TestMissingClientCertificateIsReportedAsATLSAlert(t *testing.T) {
	subscriber := newUnstartedSubscriber(t, respondWith(http.StatusAccepted))
	subscriber.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	subscriber.Config.ErrorLog = log.New(io.Discard, "", 0)
	subscriber.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: subscriber.Certificate().Raw})
	f := newDeadLetterFixture(t, "",
		strings.Replace(newRelayManifest(subscriber.URL, "retry: 0"), "{uri:", fmt.Sprintf("{CACerts: %q, uri:", ca), 1))
	f.server.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "error", f.waitForDeadLetters()["e-1"].decodeErrorData(t), "remote error: tls: certificate required")
	preview, _ := f.runDLQ(0, "replay", "--dry-run")
	assertNotContains(t, preview, "may have been delivered")
}

func TestOwnerWithoutALeaseWritesNothing(t *testing.T) {
	f, release := newFixture(t), newLatch(t)
	proxy := f.useProxy()
	subscriber := newSubscriber(t, func(w http.ResponseWriter, r subscriberRequest) {
		<-release.opened
		w.WriteHeader(map[string]int{"retry": http.StatusInternalServerError, "dead-letter": http.StatusBadRequest}[r.id])
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest(subscriber.URL, "timeout: PT5M, backoffDelay: PT1H"))
	p.post(relayPath, newBatchRequest(newEventJSON("retry"), newEventJSON("dead-letter")), http.StatusAccepted)
	subscriber.waitForRequest()
	subscriber.waitForRequest()
	proxy.BlockMember(kafkatest.FindOwner(t.Context(), f.admin, f.group))
	waitUntil(t, "the coordinator has removed the owner", func() bool {
		return kafkatest.FindOwner(t.Context(), f.admin, f.group) == ""
	})
	release.open()
	p.waitForLog("reason=OwnershipReleased")
	assertEqual(t, "records in the retry and dead-letter topics", f.countRecords(f.retryTopic)+f.countRecords(f.topic), 0)
}

func TestOversizedDeadLetterIsReportedAndRetried(t *testing.T) {
	f, release := newFixture(t), newLatch(t)
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		<-release.opened
		w.WriteHeader(http.StatusInternalServerError)
	})
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "retry: 2, timeout: PT5M"))
	large := newBinaryRequest().withBody(strings.Repeat("x", 50000))
	p.post(relayPath, large, http.StatusAccepted)
	subscriber.waitForRequest()
	f.setTopicConfig(f.retryTopic, "max.message.bytes", "20000")
	f.setTopicConfig(f.topic, "max.message.bytes", "20000")
	release.open()
	p.waitForLog(`reason=NotReady.*cannot be written yet: raise max.message.bytes of topic`)
	f.setTopicConfig(f.topic, "max.message.bytes", "1000000")
	assertEqual(t, "failure", f.waitForDeadLetters()["e-1"].formatFailure(), "exhausted 3 500")
}

func TestOrphanedBacklogIsLoggedAtStartup(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest("http://orders", "", "paused: true"))
	p.post(relayPath, newNumberedBatch(3, newKeylessMembers), http.StatusAccepted)
	p.stop()
	f.startServer(f.newSinkManifest(createTopicSpec)).waitForLog("reason=OrphanedBacklog topicPrefix=" + f.topic +
		`\.default\.orders events=3`)
	stdout, _ := runCommand(t, 0, f.newSinkManifest(createTopicSpec), "status", "-f", "-")
	assertContains(t, stdout, f.topic+".default.orders ")
}

func TestRelayUsesTheBrokersMinimumSessionTimeout(t *testing.T) {
	t.Parallel()
	fake := kafkatest.StartFake(t, 1, "unused", 1, kfake.GroupMinSessionTimeout(10*time.Second))
	f := newFixtureAt(t, fake.ListenAddrs()[0])
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "")).post(relayPath,
		newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "id", subscriber.waitForRequest().id, "e-1")
}

func TestDeniedProducerIDIsNotReady(t *testing.T) {
	t.Parallel()
	fake := kafkatest.StartFake(t, 1, "unused", 1)
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: 1 << 20})
	f := newFixtureAt(t, fake.ListenAddrs()[0])
	p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/write-deadline: 10m"))
	p.waitForLog("reason=NotReady.*WriteDataIdempotently")
	assertContains(t, p.post(sinkPath, newBinaryRequest(), http.StatusServiceUnavailable).body, "WriteDataIdempotently")
	_, stderr := runCommand(t, 1, f.newSinkManifest(createTopicSpec), "check", "--connect", "-f", "-")
	assertContains(t, stderr, "WriteDataIdempotently")
}

func TestMaxBacklogIsEnforcedWhileTheBacklogCannotBeCounted(t *testing.T) {
	t.Parallel()
	fake := kafkatest.StartFake(t, 1, "unused", 1)
	f := newFixtureAt(t, fake.ListenAddrs()[0])
	p := f.startServer(f.newSinkManifest(createTopicSpec),
		newRelayManifest("http://orders", "", "paused: true, maxBacklog: 5"))
	p.waitForLog("reason=OwnershipAcquired")
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.GroupAuthorizationFailed, Count: 1 << 20})
	p.waitForLog("reason=NotReady.*(cannot count the backlog|fetching the commits)")
	p.post(relayPath, newNumberedBatch(5, newKeylessMembers), http.StatusAccepted)
	// The Relay can become not ready before its next attempt to count the backlog.
	waitUntil(t, "the rejection names the failed count", func() bool {
		body := p.post(relayPath, newBinaryRequest(), http.StatusServiceUnavailable).body
		assertContains(t, body, "maxBacklog of 5")
		return strings.Contains(body, "cannot count")
	})
}
