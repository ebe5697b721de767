package telemetry

import (
	"maps"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// Clients control event types, so a resource has series for its first maxTypes types, and otherType for the rest.
const (
	maxTypes    = 50
	otherType   = "other"
	unknownType = "unknown" // upstream's label value for a request without a valid event
)

// bucketsMillis are upstream's buckets, plus two lower ones for typical latencies.
var bucketsMillis = []float64{2, 10, 50, 100, 500, 1000, 5000, 10000}

// newLatencyVec returns one resource's histograms by event type and status. A KafkaSink's have upstream's names.
func newLatencyVec(kind, namespace, name string) *prometheus.HistogramVec {
	if kind == v1alpha1.RelayKind.Kind {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:        "sink_relay_receive_latency_ms",
			Help:        "Time from a request to its response, at a Relay.",
			ConstLabels: prometheus.Labels{"namespace": namespace, "name": name},
			Buckets:     bucketsMillis,
		}, []string{"cloudevents_type", "code"})
	}
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:        "kn_eventing_dispatch_latency_ms",
		Help:        "Time from a request to its response, at a KafkaSink.",
		ConstLabels: prometheus.Labels{"kn_kafkasink_namespace": namespace, "kn_kafkasink_name": name},
		Buckets:     bucketsMillis,
	}, []string{"cloudevents_type", "http_response_status_code"})
}

// latencyHistogram limits the event types of a HistogramVec, and caches its children so that a
// request needs no lock or allocation. It creates the vector on first use, to keep idle resources small.
type latencyHistogram struct {
	newVec func() *prometheus.HistogramVec

	mu     sync.Mutex // serialises addType
	vec    atomic.Pointer[prometheus.HistogramVec]
	byType atomic.Pointer[map[string]*typeObservers] // copy-on-write
}

// typeObservers are the children for one value of the event type label.
type typeObservers struct {
	label string
	// byStatus is indexed like statuses. An element is nil until its first request, so no empty series is exposed.
	byStatus [len(statuses)]atomic.Pointer[prometheus.Observer]
}

func (h *latencyHistogram) getObserver(eventType []byte, statusIndex int) prometheus.Observer {
	observers := h.findType(eventType)
	if observers == nil {
		observers = h.addType(string(eventType))
	}
	if cached := observers.byStatus[statusIndex].Load(); cached != nil {
		return *cached
	}
	observer := h.vec.Load().WithLabelValues(observers.label, strconv.Itoa(statuses[statusIndex]))
	observers.byStatus[statusIndex].Store(&observer)
	return observer
}

// findType returns nil if eventType requires a call of addType.
func (h *latencyHistogram) findType(eventType []byte) *typeObservers {
	byType := h.byType.Load()
	if byType == nil {
		return nil
	}
	observers := (*byType)[string(eventType)]
	if observers == nil && len(*byType) > maxTypes && string(eventType) != unknownType {
		return (*byType)[otherType]
	}
	return observers
}

// addType returns the observers of eventType, or those of otherType once there are maxTypes types.
func (h *latencyHistogram) addType(eventType string) *typeObservers {
	h.mu.Lock()
	defer h.mu.Unlock()
	byType := map[string]*typeObservers{}
	if previous := h.byType.Load(); previous != nil {
		byType = maps.Clone(*previous)
	} else {
		h.vec.Store(h.newVec())
	}
	label := eventType
	if len(byType) >= maxTypes && byType[label] == nil && label != unknownType {
		label = otherType
	}
	if byType[label] == nil {
		byType[label] = &typeObservers{label: label}
		h.byType.Store(&byType)
	}
	return byType[label]
}

func (h *latencyHistogram) collectSamples(out chan<- prometheus.Metric) {
	if vec := h.vec.Load(); vec != nil {
		vec.Collect(out)
	}
}
