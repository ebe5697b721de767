package v1alpha1

import (
	"cmp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	knative "knative.dev/pkg/apis"
)

// Relay delivers the events that it receives to a subscriber, and writes those
// that it cannot deliver to a KafkaSink.
type Relay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   RelaySpec `json:"spec"`
	Status Status    `json:"status,omitzero"`
}

// RelaySpec is a Relay's spec.
//
// +kubebuilder:validation:XValidation:rule=`has(self.topicPrefix) == has(oldSelf.topicPrefix) && (!has(self.topicPrefix) || self.topicPrefix == oldSelf.topicPrefix)`,fieldPath=`.topicPrefix`,message=`is immutable`
type RelaySpec struct {
	// Subscriber is the destination of the events.
	Subscriber *Destination `json:"subscriber"`

	// Reply, if set, is the destination of the subscriber's reply events.
	Reply *Destination `json:"reply,omitempty"`

	Delivery DeliverySpec `json:"delivery"`

	// MaxInFlight is the maximum number of concurrent requests to the subscriber.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:default=100
	MaxInFlight *int32 `json:"maxInFlight,omitempty"`

	// MaxRate is the maximum number of requests per second to the subscriber.
	// ---
	// The API server would round a Minimum down for an integer value, and so accept 0.
	// +kubebuilder:validation:XValidation:rule=`self >= 0.001`,message=`must be at least 0.001`
	MaxRate *float64 `json:"maxRate,omitempty"`

	// MaxBacklog is the number of undelivered events at which the Relay responds with 503.
	// +kubebuilder:validation:Minimum=1
	MaxBacklog *int64 `json:"maxBacklog,omitempty"`

	// Paused stops deliveries. Events are still accepted.
	Paused bool `json:"paused,omitempty"`

	// HoldOnOutage is the maximum time for which the circuit breaker stays open. Failed attempts are not counted then.
	HoldOnOutage Duration `json:"holdOnOutage,omitempty"`

	// Ordering is none, or key to deliver the events of each partitionkey in order.
	// +kubebuilder:validation:Enum=none;key
	Ordering *string `json:"ordering,omitempty"`

	// TopicPrefix is the prefix of the Relay's topic and consumer group names.
	// It defaults to <dead-letter topic>.<namespace>.<name>.
	// +kubebuilder:validation:MaxLength=237
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9._-]*$`
	// +kubebuilder:validation:XValidation:rule=`self != '.' && self != '..'`,message=`is not a valid topic name`
	TopicPrefix string `json:"topicPrefix,omitempty"`
}

const (
	queueSuffix = ".relay-queue"
	retrySuffix = ".relay-retry"
	groupSuffix = ".relay"

	maxPrefixLength    = maxTopicLength - len(queueSuffix)
	defaultMaxInFlight = 100
)

// RelayNames are the names of a Relay's topics and consumer group.
type RelayNames struct{ Prefix, Queue, Retry, Group string }

// SinkKey returns the namespace/name of the Relay's dead-letter sink.
func (r *Relay) SinkKey() string { return r.Namespace + "/" + r.Spec.Delivery.DeadLetterSink.Ref.Name }

// MaxInFlight returns spec.maxInFlight or its default.
func (r *Relay) MaxInFlight() int { return int(ptr.Deref(r.Spec.MaxInFlight, defaultMaxInFlight)) }

// BreakerTimeout returns spec.holdOnOutage, or 0.
func (r *Relay) BreakerTimeout() time.Duration { return r.Spec.HoldOnOutage.GetOrDefault(0) }

// IsOrdered reports whether the events of each key are delivered in order.
func (r *Relay) IsOrdered() bool { return ptr.Deref(r.Spec.Ordering, "") == "key" }

// ParseQueueTopic returns the names of the Relay whose queue is topic, or false if topic is not a queue topic.
func ParseQueueTopic(topic string) (RelayNames, bool) {
	prefix, ok := strings.CutSuffix(topic, queueSuffix)
	return newRelayNames(prefix), ok
}

func newRelayNames(prefix string) RelayNames {
	return RelayNames{prefix, prefix + queueSuffix, prefix + retrySuffix, prefix + groupSuffix}
}

// GetNames returns the Relay's names. The default prefix depends on sink, its dead-letter sink.
func (r *Relay) GetNames(sink *KafkaSink) RelayNames {
	return newRelayNames(cmp.Or(r.Spec.TopicPrefix, sink.Spec.Topic+"."+r.Namespace+"."+r.Name))
}

// Validate returns the validation errors that do not depend on other resources.
func (r *Relay) Validate() *knative.FieldError {
	s := &r.Spec
	errs := validateMinimum("maxInFlight", s.MaxInFlight, 1).Also(
		validateMinimum("maxRate", s.MaxRate, 0.001), validateMinimum("maxBacklog", s.MaxBacklog, 1),
		s.HoldOnOutage.validate("holdOnOutage", 0), validateEnum("ordering", s.Ordering, "none", "key"),
		s.Delivery.validate(r.Namespace).ViaField("delivery"))
	if s.Subscriber == nil {
		errs = errs.Also(newRequiredError("subscriber"))
	}
	if s.TopicPrefix != "" {
		errs = errs.Also(validateTopic("topicPrefix", s.TopicPrefix, maxPrefixLength))
	}
	for field, d := range map[string]*Destination{"subscriber": s.Subscriber, "reply": s.Reply} {
		errs = errs.Also(validateDestination(d).ViaField(field))
		if d != nil && RefersTo(d.Ref, RelayKind) && d.Ref.Name == r.Name &&
			cmp.Or(d.Ref.Namespace, r.Namespace) == r.Namespace {
			errs = errs.Also(NewFieldError(field+".ref", "is this Relay itself, so events would loop indefinitely"))
		}
	}
	_, annotations := r.ParseAnnotations()
	return validateMeta(&r.ObjectMeta).Also(annotations, errs.ViaField("spec"))
}

// ValidateWithSink returns the validation errors of a valid Relay that depend on sink, its dead-letter sink.
func (r *Relay) ValidateWithSink(sink *KafkaSink) *knative.FieldError {
	if prefix := r.GetNames(sink).Prefix; len(prefix) > maxPrefixLength {
		return NewFieldError("spec.topicPrefix", "is required: its default, %q, exceeds %d characters",
			prefix, maxPrefixLength)
	}
	return nil
}
