package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// newEventJSON returns a structured-mode event with the given id and additional members.
func newEventJSON(id any, members ...string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":"%v","source":"/shop","type":"com.example.order"%s}`, id,
		strings.Join(append([]string{""}, members...), ","))
}

func newBatchRequest(envelopes ...string) request {
	return request{
		[]string{"content-type: application/cloudevents-batch+json; charset=utf-8"},
		"[" + strings.Join(envelopes, ",\n") + "]",
	}
}

func compressRequest(r request) request {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, r.body)
	_ = w.Close()
	return request{append([]string{"content-encoding: gzip"}, r.headers...), compressed.String()}
}

// assertKeyOrder asserts that the numeric event IDs increase within each record key.
func assertKeyOrder(t *testing.T, records []record) {
	t.Helper()
	lastIDs := map[string]int{}
	for _, r := range records {
		var id int
		_, _ = fmt.Sscan(r.Attributes["id"], &id)
		if previousID, seen := lastIDs[string(r.Key)]; seen && previousID >= id {
			t.Fatalf("key %s: actual ID %d, expected one greater than %d", r.Key, id, previousID)
		}
		lastIDs[string(r.Key)] = id
	}
}

func TestBatchIsValidatedFirstAndKeepsOrder(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 4, "max.message.bytes=20000")
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	p := f.startServer(f.newSinkManifest(""), newRelayManifest(subscriber.URL, ""))
	for _, path := range []string{sinkPath, relayPath} {
		assertContains(t, p.post(path, newBatchRequest(newEventJSON(1), `{"specversion":"1.0"}`), http.StatusBadRequest).body,
			`"id"`, "event 2 of the batch")
		oversized := newBatchRequest(newEventJSON(1), newEventJSON(2),
			newEventJSON(3, `"data":"`+strings.Repeat("x", 20000)+`"`))
		assertContains(t, p.post(path, oversized, http.StatusRequestEntityTooLarge).body, "event 3")
		p.post(path, newBatchRequest(), http.StatusAccepted)
	}
	for _, invalidBody := range []string{
		"null", "[null]", "[" + newEventJSON(1) + ",]", "[" + newEventJSON(1), "[" + newEventJSON(1) + "]]", newEventJSON(1),
	} {
		p.post(sinkPath, newBatchRequest().withBody(invalidBody), http.StatusBadRequest)
	}
	assertEqual(t, "records", f.countRecords(f.topic)+f.countRecords(f.queueTopic), 0)

	var events []string
	for i := range 500 { // spans several Kafka record batches
		events = append(events, newEventJSON(i, fmt.Sprintf(`"partitionkey":"k%d"`, i%7)))
	}
	response := p.post(sinkPath, compressRequest(newBatchRequest(events...)), http.StatusAccepted)
	assertEqual(t, "Kafka-Offset of a batch", response.header.Get("Kafka-Offset"), "")
	assertEqual(t, "records", len(f.readRecords()), 500)
	assertKeyOrder(t, f.readRecords())
	p.post(relayPath, newBatchRequest(events...), http.StatusAccepted)
	f.waitUntilDrained()
	assertEqual(t, "delivered", len(subscriber.countRequestsByID()), 500)
}

func TestBatchLimit(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	events := strings.Repeat(newEventJSON(1)+",", 9999)
	oversized := newBatchRequest(events+newEventJSON(1), newEventJSON(1))
	assertContains(t, p.post(sinkPath, oversized, http.StatusRequestEntityTooLarge).body, "10000 events")
	p.post(sinkPath, newBatchRequest(events+newEventJSON(1)), http.StatusAccepted)
	assertEqual(t, "records", f.countRecords(f.topic), 10000)
}

func TestGzipBodies(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	valid := compressRequest(newBinaryRequest())
	oversized := compressRequest(newBinaryRequest().withBody(strings.Repeat("x", 50<<20)))
	assertContains(t, p.post(sinkPath, oversized, http.StatusRequestEntityTooLarge).body, "exceeds")
	for _, invalidBody := range []string{"", "not gzip at all", valid.body[:len(valid.body)-3]} {
		assertContains(t, p.post(sinkPath, valid.withBody(invalidBody), http.StatusBadRequest).body, "not valid gzip")
	}
	assertContains(t, p.post(sinkPath, newBinaryRequest("content-encoding: br"), http.StatusBadRequest).body, `"br"`)
	serialized := compressRequest(newBinaryRequest().withBody(string(generateRandomBytes(50000)))).serialize(sinkPath)
	if response, err := sendRawRequest(p.addr, serialized[:len(serialized)-3]); err == nil {
		assertEqual(t, "status of a truncated request", response.status, http.StatusServiceUnavailable)
	}
	p.post(sinkPath, valid, http.StatusAccepted)
	assertEqual(t, "records", len(f.readRecords()), 1)
	assertEqual(t, "data", string(f.readRecords()[0].Data), newBinaryRequest().body)
}

func TestHandshakesAndProbes(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	sendRequest := func(method, path, header string) httpResponse {
		return p.sendRaw(method + " " + path + " HTTP/1.1\r\nHost: sink\r\n" + header + "\r\n\r\n")
	}
	h := sendRequest("OPTIONS", sinkPath, "WebHook-Request-Origin: shop.example").header
	assertEqual(t, "handshake", h.Get("Allow")+" "+h.Get("WebHook-Allowed-Origin")+" "+h.Get("WebHook-Allowed-Rate"),
		"POST, OPTIONS shop.example *")
	const probe = "K-Network-Probe: probe\r\nK-Network-Hash: abc"
	assertEqual(t, "probe", sendRequest("GET", sinkPath, probe).header.Get("K-Network-Hash"), "abc")
	assertEqual(t, "probe of another path", sendRequest("GET", "/default/other", probe).status, http.StatusNotFound)

	conn, err := net.Dial("tcp", p.addr)
	requireNoError(t, err)
	defer conn.Close()
	head, body, _ := strings.Cut(newBinaryRequest("Expect: 100-continue").serialize(sinkPath), "\r\n\r\n")
	responses := bufio.NewReader(conn)
	for _, step := range []struct {
		input          string
		expectedStatus int
	}{{head + "\r\n\r\n", http.StatusContinue}, {body, http.StatusAccepted}} {
		fmt.Fprint(conn, step.input)
		response, err := http.ReadResponse(responses, nil)
		requireNoError(t, err)
		assertEqual(t, "status", response.StatusCode, step.expectedStatus)
		requireNoError(t, response.Body.Close())
	}
}

func TestHTTPVersionsWithAndWithoutTLS(t *testing.T) {
	f := newFixture(t)
	certPath, keyPath := filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	writeCertificate := func() *x509.CertPool {
		c, roots := kafkatest.NewCertificate("sink"), x509.NewCertPool()
		writeFile(t, certPath, c.Cert)
		writeFile(t, keyPath, c.PKCS1)
		roots.AppendCertsFromPEM([]byte(c.Cert))
		return roots
	}
	writeCertificate()
	p := startServer(t, f.newSinkManifest(createTopicSpec), "-f", "-", "--tls-listen", "127.0.0.1:0", "--tls-cert",
		certPath, "--tls-key", keyPath)
	tlsURL, roots := "https://"+p.waitForLog(`tls=(\S+)`)[1], writeCertificate()
	p.waitForLog("reason=Reloaded")

	for i, c := range []struct {
		url, proto string
		enable     func(*http.Protocols, bool)
	}{
		{"http://" + p.addr, "HTTP/2.0", (*http.Protocols).SetUnencryptedHTTP2},
		{tlsURL, "HTTP/2.0", (*http.Protocols).SetHTTP2},
		{tlsURL, "HTTP/1.1", (*http.Protocols).SetHTTP1},
	} {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: new(http.Protocols)}
		c.enable(transport.Protocols, true)
		for body, expected := range map[string]string{
			newEventJSON(i): fmt.Sprint(c.proto, " 202 ", i), "{}": c.proto + " 400 ",
			strings.Repeat(" ", 5<<20): c.proto + " 413 ",
		} {
			// MultiReader hides the length, so HTTP/1.1 uses chunked encoding.
			client := &http.Client{Transport: transport}
			response, err := client.Post(c.url+sinkPath, envelopeType, io.MultiReader(strings.NewReader(body)))
			requireNoError(t, err)
			assertEqual(t, c.url, fmt.Sprint(response.Proto, " ", response.StatusCode, " ", response.Header.Get("Kafka-Offset")),
				expected)
			requireNoError(t, response.Body.Close())
		}
	}
	p.stop() // with idle connections of each protocol
}

func TestOversizedEventDoesNotFailOthersWithItsKey(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1, "max.message.bytes=10000")
	p := f.startServer(f.newSinkManifest(""))
	var responses []<-chan httpResponse
	for i := range 21 {
		size := map[bool]int{true: 12000, false: 1000}[i == 10]
		responses = append(responses,
			p.postAsync(newBinaryRequestWithID(fmt.Sprint(i), "ce-partitionkey: same").withBody(strings.Repeat("x", size))))
	}
	statuses := map[int]int{}
	for _, response := range responses {
		statuses[receiveWithTimeout(t, "a response", response).status]++
	}
	assertEqual(t, "status counts", fmt.Sprint(statuses), "map[202:20 413:1]")
	assertEqual(t, "records", f.countRecords(f.topic), 20)
}
