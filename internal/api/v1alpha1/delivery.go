package v1alpha1

import (
	"time"

	knative "knative.dev/pkg/apis"
)

// DeliverySpec is Knative's DeliverySpec, extended with backoffMax. Each unset field has its own default.
type DeliverySpec struct {
	// DeadLetterSink is a ref to a KafkaSink in this namespace. The Relay stores its events in that sink's Kafka cluster.
	// +kubebuilder:validation:XValidation:rule=`has(self.ref) && !has(self.uri) && !has(self.CACerts) && !has(self.audience)`,message=`must be a ref to a KafkaSink, and nothing else`
	// +kubebuilder:validation:XValidation:rule=`!has(self.ref) || self.ref.apiVersion == 'eventing.knative.dev/v1alpha1' && self.ref.kind == 'KafkaSink'`,fieldPath=`.ref`,message=`must have apiVersion eventing.knative.dev/v1alpha1 and kind KafkaSink`
	// +kubebuilder:validation:XValidation:rule=`!has(self.ref) || self.ref.name == oldSelf.ref.name`,message=`is immutable`
	DeadLetterSink *Destination `json:"deadLetterSink"`

	// Retry is the number of attempts after the first.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=10
	Retry *int32 `json:"retry,omitempty"`

	// +kubebuilder:validation:Enum=exponential;linear
	// +kubebuilder:default=exponential
	BackoffPolicy *string `json:"backoffPolicy,omitempty"`

	// BackoffDelay is the delay before the first retry.
	// +kubebuilder:default="PT0.2S"
	BackoffDelay Duration `json:"backoffDelay,omitempty"`

	// BackoffMax is the maximum delay between attempts. It defaults to PT1H, or to backoffDelay if that is longer.
	// +kubebuilder:validation:XValidation:rule=`!self.matches(r'^P([0.]+[YMWD])*(T([0.]+[HM])*(0+(\.000\d*|\.0+)?S)?)?$')`,message=`must be at least PT0.001S`
	BackoffMax Duration `json:"backoffMax,omitempty"`

	// Timeout applies to each attempt.
	// +kubebuilder:default=PT30S
	// +kubebuilder:validation:XValidation:rule=`!self.matches(r'^P([0.]+[YMWD])*(T([0.]+[HM])*(0+(\.000\d*|\.0+)?S)?)?$')`,message=`must be at least PT0.001S`
	Timeout Duration `json:"timeout,omitempty"`

	// RetryAfterMax is the maximum delay that a Retry-After header can set. PT0S ignores the header.
	// +kubebuilder:default=PT10M
	RetryAfterMax Duration `json:"retryAfterMax,omitempty"`

	// Format is the content mode of requests to the subscriber.
	// +kubebuilder:validation:Enum=binary;json
	// +kubebuilder:default=binary
	Format *string `json:"format,omitempty"`
}

func (d *DeliverySpec) validate(namespace string) *knative.FieldError {
	return validateDeadLetterSink(d.DeadLetterSink, namespace).ViaField("deadLetterSink").Also(
		validateMinimum("retry", d.Retry, 0),
		validateEnum("backoffPolicy", d.BackoffPolicy, "exponential", "linear"),
		validateEnum("format", d.Format, "binary", "json"),
		d.BackoffDelay.validate("backoffDelay", 0),
		d.BackoffMax.validate("backoffMax", time.Millisecond),
		d.Timeout.validate("timeout", time.Millisecond),
		d.RetryAfterMax.validate("retryAfterMax", 0),
	)
}

func validateDeadLetterSink(d *Destination, namespace string) *knative.FieldError {
	const explanation = "a Relay stores its events in that sink's Kafka cluster"
	switch {
	case d == nil:
		return NewFieldError(knative.CurrentField, "is required, with a ref to a KafkaSink: %s", explanation)
	case d.URI != nil || d.CACerts != nil || d.Audience != nil || d.Ref == nil:
		return NewFieldError(knative.CurrentField, "must be a ref to a KafkaSink, and nothing else: %s", explanation)
	case !RefersTo(d.Ref, KafkaSinkKind):
		return NewFieldError("ref", "must have apiVersion %s and kind %s: %s",
			KafkaSinkKind.GroupVersion(), KafkaSinkKind.Kind, explanation)
	case d.Ref.Name == "":
		return newRequiredError("ref.name")
	case d.Ref.Namespace != "" && d.Ref.Namespace != namespace:
		return NewFieldError("ref.namespace", "is %q: the sink must be in the Relay's namespace, %q",
			d.Ref.Namespace, namespace)
	}
	return nil
}
