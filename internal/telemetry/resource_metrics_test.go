package telemetry

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kafkasink-dev/sink/internal/ingress"
)

func recordResponse(observer *ResourceMetrics, eventType string, status int) {
	observer.OnResponse(&ingress.RequestReport{
		StartedAt: time.Now().Add(-5 * time.Millisecond), EventCount: 2, EventType: []byte(eventType), Status: status,
	})
}

func scrapeMetrics(collect func(chan<- prometheus.Metric)) string {
	// As in the server, collect has no metrics at registration, so the registry does not check descriptors.
	isRegistered := false
	mux, response := http.NewServeMux(), httptest.NewRecorder()
	New(slog.New(slog.DiscardHandler), func(out chan<- prometheus.Metric) {
		if isRegistered {
			collect(out)
		}
	}).RegisterHandlers(mux)
	isRegistered = true
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestExpositionLimitsEventTypes(t *testing.T) {
	sink := new(Telemetry).NewResourceMetrics("KafkaSink", "ns", "a")
	relay := new(Telemetry).NewResourceMetrics("Relay", "ns", "b")
	synctest.Test(t, func(*testing.T) {
		for i := range maxTypes + 3 {
			recordResponse(sink, fmt.Sprint("t", i), http.StatusAccepted)
		}
		recordResponse(sink, "t0", http.StatusForbidden)
		recordResponse(relay, "t0", http.StatusServiceUnavailable)
	})
	actual := scrapeMetrics(func(out chan<- prometheus.Metric) {
		sink.Collect(out)
		relay.Collect(out)
	})
	const sinkLabels = `kn_kafkasink_name="a",kn_kafkasink_namespace="ns"}`
	for _, expected := range []string{
		`dispatch_latency_ms_sum{cloudevents_type="t49",http_response_status_code="202",` + sinkLabels + " 5",
		`dispatch_latency_ms_count{cloudevents_type="other",http_response_status_code="202",` + sinkLabels + " 3",
		`dispatch_latency_ms_count{cloudevents_type="unknown",http_response_status_code="403",` + sinkLabels + " 1",
		`sink_relay_receive_latency_ms_bucket{cloudevents_type="t0",code="503",name="b",namespace="ns",le="2"} 0`,
		`sink_relay_receive_latency_ms_bucket{cloudevents_type="t0",code="503",name="b",namespace="ns",le="10"} 1`,
		`sink_accepted_total{kind="KafkaSink",name="a",namespace="ns"} 106`,
		`sink_refused_total{code="403",kind="KafkaSink",name="a",namespace="ns"} 1`,
		`sink_refused_total{code="400",kind="Relay",name="b",namespace="ns"} 0`,
	} {
		if !strings.Contains(actual, expected+"\n") {
			t.Fatalf("actual exposition:\n%s\nexpected in it: %s", actual, expected)
		}
	}
	if actual, expected := strings.Count(actual, "kn_eventing_dispatch_latency_ms_count"), maxTypes+2; actual != expected {
		t.Errorf("histograms of the KafkaSink: actual %d, expected %d", actual, expected)
	}
}

func BenchmarkOnResponse(b *testing.B) {
	metrics := new(Telemetry).NewResourceMetrics("KafkaSink", "ns", "a")
	report := &ingress.RequestReport{EventCount: 1, EventType: []byte("com.example.order"), Status: http.StatusAccepted}
	b.ReportAllocs()
	for b.Loop() {
		report.StartedAt = time.Now()
		metrics.OnResponse(report)
	}
}
