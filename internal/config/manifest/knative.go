package manifest

import (
	"cmp"
	"encoding/json/v2"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// knativeResource contains the fields of a Knative Broker or Trigger that control the handling of failed events.
type knativeResource struct {
	resource
	kind, namespace string
	knativeFields
}

type knativeFields struct {
	Metadata struct {
		Annotations struct {
			Class string `json:"eventing.knative.dev/broker.class"`
		} `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Broker   string           `json:"broker"`
		Delivery *knativeDelivery `json:"delivery"`
	} `json:"spec"`
}

type knativeDelivery struct {
	DeadLetterSink *v1alpha1.Destination `json:"deadLetterSink"`
	Retry          int                   `json:"retry"`
}

func (d *knativeDelivery) hasSink() bool {
	return d != nil && d.DeadLetterSink != nil && (d.DeadLetterSink.Ref != nil || !d.DeadLetterSink.URI.IsEmpty())
}

func (l *loader) addKnativeResource(r resource, h *objectHeader) {
	if h.GroupVersionKind().Group != v1alpha1.KafkaSinkKind.Group || h.Kind != "Broker" && h.Kind != "Trigger" {
		return
	}
	s := knativeResource{resource: r, kind: h.Kind, namespace: h.getNamespace()}
	if err := json.Unmarshal(r.json, &s.knativeFields); err != nil {
		fieldErr := translateDecodeError(r.document, err)
		l.Warnings = append(l.Warnings, r.formatMessage(fieldErr.Paths[0], fieldErr.Message))
		return
	}
	if s.Spec.Delivery.hasSink() {
		l.deadLetterSinks = append(l.deadLetterSinks, v1alpha1.GetSinkKey(s.namespace, s.Spec.Delivery.DeadLetterSink))
	}
	l.knativeResources = append(l.knativeResources, s)
}

// checkKnativeDelivery adds warnings for Brokers and Triggers that drop events.
func (l *loader) checkKnativeDelivery() {
	byDisplayName := map[string]knativeResource{}
	for _, s := range l.knativeResources {
		byDisplayName[s.displayName] = s
	}
	for _, s := range l.knativeResources {
		addWarning := func(message string) {
			l.Warnings = append(l.Warnings, s.formatMessage("spec.delivery", message))
		}
		delivery, hasSink, explanation := s.Spec.Delivery, s.Spec.Delivery.hasSink(), ""
		if s.kind == "Trigger" {
			broker, found := byDisplayName[formatDisplayName("Broker", s.namespace+"/"+cmp.Or(s.Spec.Broker, "default"))]
			switch {
			case delivery == nil && !found:
				addWarning("has no dead-letter sink or retries of its own, and its Broker is not in these files")
				continue
			case delivery == nil:
				delivery, hasSink = broker.Spec.Delivery, broker.Spec.Delivery.hasSink()
				explanation = " (as " + broker.displayName + ")"
			case broker.Metadata.Annotations.Class == "MTChannelBasedBroker": // only this class inherits the sink
				hasSink = hasSink || broker.Spec.Delivery.hasSink()
			case broker.Spec.Delivery.hasSink():
				explanation = " (with a delivery of its own, it inherits nothing from a Kafka Broker)"
			}
		}
		if !hasSink {
			addWarning("has no dead-letter sink" + explanation + ", so an event that fails is dropped: set deadLetterSink")
		}
		// Without spec.delivery, Knative's default of 10 retries applies.
		if delivery != nil && delivery.Retry <= 0 {
			addWarning("has no retries" + explanation + ", so one failure is final, also at the dead-letter sink: set retry")
		}
	}
}
