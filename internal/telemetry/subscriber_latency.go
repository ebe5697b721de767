package telemetry

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// unregisteredStatus replaces all unregistered status codes, to bound the number of series.
const unregisteredStatus = -1

// subscriberBuckets extend to above the default timeout of an attempt.
var subscriberBuckets = []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 25, 60}

// ObserveSubscriberLatency implements dispatch.Options.ObserveLatency.
func (m *ResourceMetrics) ObserveSubscriberLatency(status int, latency time.Duration) {
	if status != 0 && http.StatusText(status) == "" {
		status = unregisteredStatus
	}
	histogram, ok := m.subscriberLatencies.Load(status)
	if !ok {
		histogram, _ = m.subscriberLatencies.LoadOrStore(status, prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "sink_relay_subscriber_latency_seconds",
			Help: "Time from a request to the subscriber's response, by status code.",
			ConstLabels: prometheus.Labels{
				"kind": m.Kind, "namespace": m.Namespace, "name": m.Name, "code": formatStatusLabel(status),
			},
			Buckets: subscriberBuckets,
		}))
	}
	histogram.(prometheus.Histogram).Observe(latency.Seconds())
}

func formatStatusLabel(status int) string {
	switch status {
	case 0:
		return "none"
	case unregisteredStatus:
		return "other"
	}
	return strconv.Itoa(status)
}

func collectHistograms(histograms *sync.Map, out chan<- prometheus.Metric) {
	for _, histogram := range histograms.Range {
		out <- histogram.(prometheus.Histogram)
	}
}
