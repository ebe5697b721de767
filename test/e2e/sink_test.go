package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPathsAndMethods(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	p.post(sinkPath+"/", newBinaryRequest(), http.StatusAccepted)
	p.post(sinkPath+"?from=test", newBinaryRequest(), http.StatusAccepted)
	assertContains(t, p.post("/default/other", newBinaryRequest(), http.StatusNotFound).body, "/default/other")
	p.post("/relay"+sinkPath, newBinaryRequest(), http.StatusNotFound)
	for _, method := range []string{"GET", "PUT"} {
		response := p.sendRaw(method + " " + sinkPath + " HTTP/1.1\r\nHost: sink\r\n\r\n")
		assertEqual(t, method, fmt.Sprint(response.status, " ", response.header.Get("Allow")), "405 POST, OPTIONS")
	}
	oversized := newBinaryRequest("ce-subject: " + strings.Repeat("x", 16500))
	assertContains(t, p.post(sinkPath, oversized, http.StatusRequestHeaderFieldsTooLarge).body, "structured mode")
	assertEqual(t, "202s counted", p.getMetric(`sink_accepted_total`), 2)
	assertEqual(t, "structured mode by default", f.waitForRecords(1)[0].message.IsStructured(), false)
}

func TestOnlyCompleteBodiesAreStored(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	head := "POST " + sinkPath + " HTTP/1.1\r\nHost: sink\r\n" + strings.Join(newBinaryRequest().headers, "\r\n") + "\r\n"
	large := strings.Repeat("x", 100000)
	for _, truncated := range []string{
		"Content-Length: 10\r\n\r\nabc",
		"Content-Length: 200000\r\n\r\n" + large,
		"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
		"Transfer-Encoding: chunked\r\n\r\n5\r\nabc",
	} {
		if response, err := sendRawRequest(p.addr, head+truncated); err == nil && response.status == http.StatusAccepted {
			t.Errorf("status of the truncated body %.60q: actual 202, expected a rejection", truncated)
		}
	}
	assertEqual(t, "chunked", p.sendRaw(head+"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n").status,
		http.StatusAccepted)
	p.post(sinkPath, newBinaryRequest().withBody(large), http.StatusAccepted)
	records := f.readRecords()
	assertEqual(t, "records", len(records), 2)
	assertEqual(t, "chunked body", string(records[0].Value), "abcde")
	assertSameData(t, "large body", string(records[1].Value), large)
}

func TestPartitionsMatchTheJavaKeyHash(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest("numPartitions: 12, replicationFactor: 1"))
	const keyCount, keylessCount = 200, 10
	for i := range keyCount {
		p.post(sinkPath, newBinaryRequest(fmt.Sprint("ce-partitionkey: order-", i)), http.StatusAccepted)
	}
	for range keylessCount {
		p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	}
	javaPartitioner, keylessCounts := kgo.StickyKeyPartitioner(nil).ForTopic(f.topic), map[int32]int{}
	for _, r := range f.waitForRecords(keyCount + keylessCount) {
		if r.Key == nil {
			keylessCounts[r.Partition]++
			continue
		}
		assertEqual(t, "key", string(r.Key), r.Attributes["partitionkey"])
		assertEqual(t, "partition of "+string(r.Key), int(r.Partition), javaPartitioner.Partition(r.Record, 12))
		if string(r.Key) == "order-1" {
			assertEqual(t, "partition of order-1", r.Partition, 10)
		}
	}
	assertEqual(t, "partitions with keyless events", len(keylessCounts), 1)
}

func TestOversizedEventDoesNotFailOthers(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1, "max.message.bytes=10000")
	p := f.startServer(f.newSinkManifest(""))
	newSizedRequest := func(size int) request {
		return newBinaryRequest("ce-partitionkey: k").withBody(strings.Repeat("x", size))
	}
	var validResponses []<-chan httpResponse
	for range 40 {
		validResponses = append(validResponses, p.postAsync(newSizedRequest(3000)))
	}
	assertContains(t, p.post(sinkPath, newSizedRequest(20000), http.StatusRequestEntityTooLarge).body,
		"the record has 20", "10000")
	assertContains(t, p.post(sinkPath, newSizedRequest(5<<20), http.StatusRequestEntityTooLarge).body,
		strconv.Itoa(5<<20), "10000")
	for _, responses := range validResponses {
		assertEqual(t, "status", receiveWithTimeout(t, "a response", responses).status, http.StatusAccepted)
	}
	// Near the limit, Kafka must accept every event that the sink does not reject.
	acceptedCount := 0
	for size := 9700; size < 10000; size += 10 {
		if status := p.sendRaw(newSizedRequest(size).serialize(sinkPath)).status; status == http.StatusAccepted {
			acceptedCount++
		} else {
			assertEqual(t, "status", status, http.StatusRequestEntityTooLarge)
		}
	}
	assertAtLeast(t, "accepted events near the limit", acceptedCount, 1)
	assertEqual(t, "records", f.countRecords(f.topic), len(validResponses)+acceptedCount)
}

func TestMissingTopicAffectsOnlyItsSink(t *testing.T) {
	f := newFixture(t)
	replacer := strings.NewReplacer("name: dls", "name: other", f.topic, f.topic+"-other")
	other := replacer.Replace(f.newSinkManifest(createTopicSpec))
	p := f.startServer(f.newSinkManifest("numPartitions: 3"), other)
	response := p.post(sinkPath, newBinaryRequest(), http.StatusServiceUnavailable)
	assertContains(t, response.body, "not written", f.topic, "does not exist")
	assertEqual(t, "Retry-After", response.header.Get("Retry-After"), "1")
	p.waitForLog("reason=NotReady.*create it, or set spec.numPartitions and spec.replicationFactor")
	p.post("/default/other", newBinaryRequest(), http.StatusAccepted)

	f.createTopic(f.topic, 1)
	p.waitForLog(`kind=KafkaSink name=default/dls reason=Ready`)
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "records", f.countRecords(f.topic), 1)
}

func TestKafkaUnavailableAtStartup(t *testing.T) {
	f := newFixture(t)
	proxy := f.useProxy()
	proxy.Disconnect()
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	p := f.startServer(f.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
	for _, path := range []string{sinkPath, relayPath} {
		// The limit is not known yet.
		p.post(path, newBinaryRequest().withBody(strings.Repeat("x", 5<<20)), http.StatusServiceUnavailable)
		response := p.post(path, newBinaryRequest(), http.StatusServiceUnavailable)
		assertContains(t, response.body, "not written", "cannot reach Kafka")
		assertEqual(t, "Retry-After", response.header.Get("Retry-After"), "1")
	}
	for _, addr := range []string{p.addr, p.adminAddr} {
		for _, probe := range []string{"/healthz", "/readyz"} {
			response, err := sendRawRequest(addr, "GET "+probe+" HTTP/1.1\r\nHost: sink\r\n\r\n")
			requireNoError(t, err)
			assertEqual(t, probe, response.status, http.StatusOK)
		}
	}

	proxy.Reconnect()
	p.waitForLog("kind=Relay .*reason=Ready")
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	p.post(relayPath, newBinaryRequestWithID("after"), http.StatusAccepted)
	assertEqual(t, "delivered", subscriber.waitForRequest().id, "after")
}

func TestRequestsTimeOutAtTheWriteDeadlineDuringAnOutage(t *testing.T) {
	f := newFixture(t)
	proxy := f.useProxy()
	p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/write-deadline: 1s"))
	isEventAccepted := func() bool {
		return p.sendRaw(newBinaryRequest().serialize(sinkPath)).status == http.StatusAccepted
	}
	waitUntil(t, "events are accepted", isEventAccepted)
	proxy.Disconnect()
	assertContains(t, p.post(sinkPath, newBinaryRequest(), http.StatusServiceUnavailable).body, "write deadline of 1s")
	proxy.Reconnect()
	waitUntil(t, "events are accepted again", isEventAccepted)
}

func TestLostAcknowledgementCausesNoDuplicate(t *testing.T) {
	f := newFixture(t)
	proxy := f.useProxy()
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	const eventCount = 10
	for i := range eventCount {
		proxy.DropResponses.Store(2)
		p.post(sinkPath, newBinaryRequestWithID(strconv.Itoa(i)), http.StatusAccepted)
		assertEqual(t, "remaining responses to drop", proxy.DropResponses.Load(), 0)
	}
	records := f.readRecords()
	assertEqual(t, "records", len(records), eventCount)
	for i, r := range records {
		assertEqual(t, "id", r.Attributes["id"], strconv.Itoa(i))
	}
}

// While Kafka is unavailable, requests block. When the buffers are full, further requests are rejected immediately.
// After SIGTERM, the blocked requests complete.
func TestFullBuffersRejectAndSIGTERMDrains(t *testing.T) {
	f := newFixture(t)
	proxy := f.useProxy()
	p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/write-deadline: 80s"))
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	proxy.Disconnect()

	const requestCount = 48 // of 1 MB each, which exceeds the 32 MiB of buffers
	responses := make(chan httpResponse, requestCount)
	for range requestCount {
		go func() { responses <- <-p.postAsync(newBinaryRequest().withBody(strings.Repeat("x", 1e6))) }()
	}
	first := receiveWithTimeout(t, "a rejection", responses)
	assertEqual(t, "status", first.status, http.StatusServiceUnavailable)
	assertContains(t, first.body, "buffers")

	p.terminate()
	p.waitForLog("reason=Draining")
	proxy.Reconnect()
	acceptedCount := 0
	for range requestCount - 1 {
		if receiveWithTimeout(t, "a response", responses).status == http.StatusAccepted {
			acceptedCount++
		}
	}
	assertEqual(t, "exit code", p.waitForExit(), 0)
	assertAtLeast(t, "blocked requests that were accepted", acceptedCount, 1)
	assertEqual(t, "records", f.countRecords(f.topic), 1+acceptedCount)
}
