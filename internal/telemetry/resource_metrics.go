package telemetry

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/ingress"
)

// maxTextBytes limits the length of a label or span attribute that a client controls.
const maxTextBytes = 200

// statuses are all statuses of a response to a POST. The first is the only one that is not a rejection.
var statuses = [...]int{
	http.StatusAccepted, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden,
	http.StatusRequestEntityTooLarge, http.StatusServiceUnavailable,
}

var (
	acceptedDesc = NewDesc("accepted_total", "Events that were accepted with status 202.")
	rejectedDesc = NewDesc("refused_total", "Requests that were rejected, by status code.", "code")
)

// NewDesc returns the descriptor of the metric sink_<name>. Its first labels are kind, namespace and name.
func NewDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sink_"+name, help, append([]string{"kind", "namespace", "name"}, labels...), nil)
}

// ResourceMetrics counts and traces one resource's events. It implements ingress.Observer.
type ResourceMetrics struct {
	Kind, Namespace, Name, Path string

	telemetry           *Telemetry
	acceptedEventCount  atomic.Int64
	rejectedCounts      [len(statuses)]atomic.Int64 // by index in statuses
	latency             latencyHistogram
	subscriberLatencies sync.Map // prometheus.Histogram by status
}

// NewResourceMetrics returns the metrics of one resource, with all counters at 0.
func (t *Telemetry) NewResourceMetrics(kind, namespace, name string) *ResourceMetrics {
	return &ResourceMetrics{
		Kind: kind, Namespace: namespace, Name: name, Path: v1alpha1.FormatPath(kind, namespace+"/"+name),
		telemetry: t,
		latency:   latencyHistogram{newVec: func() *prometheus.HistogramVec { return newLatencyVec(kind, namespace, name) }},
	}
}

// OnEvent implements ingress.Observer. All events of a batch share one span.
func (m *ResourceMetrics) OnEvent(report *ingress.RequestReport, e *cloudevent.Event) {
	if report.EndSpan != nil {
		e.SetTraceParent(report.TraceParent)
	} else if report.EventCount == 1 {
		span := m.startSpan("receive", trace.SpanKindServer, e)
		if span != nil {
			report.TraceParent = e.TraceHeader("traceparent")
			report.EndSpan = func(status int) { endSpan(span, status) }
		}
	}
}

// OnResponse implements ingress.Observer.
func (m *ResourceMetrics) OnResponse(report *ingress.RequestReport) {
	if report.EndSpan != nil {
		report.EndSpan(report.Status)
	}
	statusIndex := slices.Index(statuses[:], report.Status)
	if report.Status == http.StatusAccepted {
		m.acceptedEventCount.Add(int64(report.EventCount))
	} else {
		m.rejectedCounts[statusIndex].Add(1)
	}
	eventType := report.EventType
	if len(eventType) == 0 || report.Status/100 == 4 { // a rejected client must not exhaust maxTypes
		eventType = []byte(unknownType)
	}
	latencyMillis := float64(time.Since(report.StartedAt)) / float64(time.Millisecond)
	m.latency.getObserver(truncateText(eventType), statusIndex).Observe(latencyMillis)
}

func truncateText(text []byte) []byte {
	if len(text) <= maxTextBytes {
		return text
	}
	return bytes.ToValidUTF8(text[:maxTextBytes], nil)
}

// NewMetric returns a sample of desc with this resource's labels.
func (m *ResourceMetrics) NewMetric(
	desc *prometheus.Desc, valueType prometheus.ValueType, value float64, labels ...string,
) prometheus.Metric {
	labelValues := append([]string{m.Kind, m.Namespace, m.Name}, labels...)
	return prometheus.MustNewConstMetric(desc, valueType, value, labelValues...)
}

// Collect sends the resource's metrics to out.
func (m *ResourceMetrics) Collect(out chan<- prometheus.Metric) {
	m.latency.collectSamples(out)
	collectHistograms(&m.subscriberLatencies, out)
	out <- m.NewMetric(acceptedDesc, prometheus.CounterValue, float64(m.acceptedEventCount.Load()))
	for i := 1; i < len(statuses); i++ {
		rejectedCount := float64(m.rejectedCounts[i].Load())
		out <- m.NewMetric(rejectedDesc, prometheus.CounterValue, rejectedCount, strconv.Itoa(statuses[i]))
	}
}
