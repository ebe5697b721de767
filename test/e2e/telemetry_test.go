package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	traces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func (p *process) getAdminPath(path string) httpResponse {
	return (&process{t: p.t, addr: p.adminAddr}).sendRaw("GET " + path + " HTTP/1.0\r\n\r\n")
}

func TestSendersCannotIncreaseMetricCardinality(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	for i := range 200 {
		p.post(sinkPath, newBinaryRequest(fmt.Sprint("ce-type: ", i, strings.Repeat("é", i))), http.StatusAccepted)
	}
	p.post(sinkPath, newBinaryRequest("ce-id"), http.StatusBadRequest)
	metrics := p.getAdminPath("/metrics").body
	assertEqual(t, "series", strings.Count(metrics, "kn_eventing_dispatch_latency_ms_count{"), 52)
	assertContains(t, metrics,
		`kn_eventing_dispatch_latency_ms_count{cloudevents_type="other",http_response_status_code="202",`+
			`kn_kafkasink_name="dls",kn_kafkasink_namespace="default"} 150`,
		`cloudevents_type="unknown",http_response_status_code="400"`)
	assertEqual(t, "rejected requests", p.getMetric(`sink_refused_total\{code="400"`), 1)
	assertEqual(t, "profiles without --pprof", p.getAdminPath("/debug/pprof/heap").status, http.StatusNotFound)
}

func TestOneTraceFromRequestToDeadLetter(t *testing.T) {
	f := newFixture(t)
	const traceID, callerSpanID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	var mu sync.Mutex
	var metrics string
	var spans []string
	spanNames := map[string]string{callerSpanID: "caller"}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		var exported traces.ExportTraceServiceRequest
		if r.URL.Path == "/v1/metrics" || proto.Unmarshal(body, &exported) != nil {
			metrics += string(body)
			return
		}
		for _, span := range exported.ResourceSpans[0].ScopeSpans[0].Spans {
			assertEqual(t, "trace", fmt.Sprintf("%x", span.TraceId), traceID)
			spanNames[fmt.Sprintf("%x", span.SpanId)] = strings.Fields(span.Name)[0]
			spans = append(spans, fmt.Sprintf("%x %x", span.ParentSpanId, span.SpanId))
		}
	}))
	defer collector.Close()
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	p := startServerWithEnv(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL},
		f.newSinkManifest(createTopicSpec)+newRelayManifest(subscriber.URL, "retry: 2, backoffDelay: PT0.01S"),
		"-f", "-", "--pprof", "--log-format", "text")
	p.post(relayPath, newBinaryRequest("traceparent: 00-"+traceID+"-"+callerSpanID+"-01").withBody(`"private data"`),
		http.StatusAccepted)
	deadLetterTraceparent := f.waitForRecords(1)[0].message.Headers["traceparent"]
	assertEqual(t, "profiles", p.getAdminPath("/debug/pprof/heap").status, http.StatusOK)
	p.stop()

	mu.Lock()
	defer mu.Unlock()
	for i, pair := range spans {
		spans[i] = spanNames[pair[:16]] + ">" + spanNames[pair[17:]]
	}
	slices.Sort(spans)
	assertEqual(t, "spans", fmt.Sprint(spans),
		"[caller>receive receive>dead-letter receive>deliver receive>deliver receive>deliver]")
	assertEqual(t, "the subscriber's parent",
		spanNames[subscriber.waitForRequest().Headers["traceparent"][36:52]], "deliver")
	assertEqual(t, "the dead letter's parent", spanNames[deadLetterTraceparent[36:52]], "dead-letter")
	assertContains(t, metrics, "sink_relay_dead_lettered_total", "kafkasink")
	assertNotContains(t, p.stderr.String(), "private")
}

func TestLimitsAreDerivedFromTheMemoryLimit(t *testing.T) {
	f := newFixture(t)
	p := startServerWithEnv(t, []string{"GOMEMLIMIT=32MiB"}, f.newSinkManifest(createTopicSpec), "-f", "-")
	var connections []net.Conn
	for range 128 { // a quarter of the memory, at 64 KiB each
		conn, err := net.Dial("tcp", p.addr)
		requireNoError(t, err)
		defer conn.Close()
		connections = append(connections, conn)
	}
	rejected, err := net.Dial("tcp", p.addr)
	requireNoError(t, err)
	defer rejected.Close()
	response, err := io.ReadAll(rejected)
	requireNoError(t, err)
	assertContains(t, string(response), "503", "Retry-After", "the limit is 128")
	requireNoError(t, connections[0].Close())
	waitUntil(t, "connections are accepted again", func() bool {
		return (<-p.postAsync(newBinaryRequest())).status == http.StatusAccepted
	})
}

func TestDashboardAndAlertsUseMetricsThatExist(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1, "retention.ms=60000")
	p := f.startServer(f.newSinkManifest(""),
		newRelayManifest(newSubscriber(t, respondWith(http.StatusBadRequest)).URL, ""))
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	waitUntil(t, "the owner's and the leader's metrics exist", func() bool {
		return p.getMetric("sink_dead_letter_expiry") > 0 && p.getMetric("sink_relay_backlog") >= 0 &&
			p.getMetric("sink_relay_dead_lettered_total") == 1
	})
	definitions := readFile(t, repositoryRoot+"/deploy/monitoring/alerts.yaml") + readFile(t,
		repositoryRoot+"/deploy/monitoring/dashboard.json")
	names := regexp.MustCompile(`\b(sink|kn_eventing)_\w+`).FindAllString(definitions, -1)
	assertAtLeast(t, "metric references", len(names), 16)
	for _, name := range names {
		assertAtLeast(t, name, p.getMetric(name+`\{`), 0)
	}
}
