// Package v1alpha1 defines the KafkaSink and Relay resources, with their defaults, validation
// and conditions. The same validation applies to manifest files and to resources in a cluster.
package v1alpha1

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	knative "knative.dev/pkg/apis"
)

// The kinds that this package defines.
var (
	KafkaSinkKind = schema.GroupVersionKind{Group: "eventing.knative.dev", Version: "v1alpha1", Kind: "KafkaSink"}
	RelayKind     = schema.GroupVersionKind{Group: "kafkasink.dev", Version: "v1alpha1", Kind: "Relay"}
)

// DeriveResource derives the plural resource name from kind, as Knative does.
func DeriveResource(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource
}

// Resources is all KafkaSinks and Relays of a configuration.
type Resources struct {
	Sinks  []*KafkaSink
	Relays []*Relay
}

// GetKey returns a resource's namespace/name.
func GetKey(o metav1.Object) string { return o.GetNamespace() + "/" + o.GetName() }

// FormatPath returns the URL path of the resource with the given kind and namespace/name.
func FormatPath(kind, key string) string {
	if kind == RelayKind.Kind {
		return "/relay/" + key
	}
	return "/" + key
}

// NewFieldError returns an error for field. The message should describe the valid values.
func NewFieldError(field, format string, args ...any) *knative.FieldError {
	return &knative.FieldError{Message: fmt.Sprintf(format, args...), Paths: []string{field}}
}

func newRequiredError(field string) *knative.FieldError { return NewFieldError(field, "is required") }

func validateMinimum[T int16 | int32 | int64 | float64](field string, value *T, minimum T) *knative.FieldError {
	if value != nil && *value < minimum {
		return NewFieldError(field, "is %v: it must be at least %v", *value, minimum)
	}
	return nil
}

func validateEnum[T ~string](field string, value *T, first, second T) *knative.FieldError {
	if value != nil && *value != first && *value != second {
		return NewFieldError(field, "is %q: it must be %s or %s", *value, first, second)
	}
	return nil
}

func validateMeta(meta *metav1.ObjectMeta) (errs *knative.FieldError) {
	const format = "%q is not a valid name: use up to %d lower-case letters, digits and %s, " +
		"with a letter or digit at each end"
	if meta.Name == "" {
		errs = newRequiredError("name")
	} else if validation.IsDNS1123Subdomain(meta.Name) != nil {
		errs = NewFieldError("name", format, meta.Name, validation.DNS1123SubdomainMaxLength, "'-' or '.'")
	}
	if validation.IsDNS1123Label(meta.Namespace) != nil {
		errs = errs.Also(NewFieldError("namespace", format, meta.Namespace, validation.DNS1123LabelMaxLength, "'-'"))
	}
	return errs.ViaField("metadata")
}

// maxTopicLength is Kafka's limit.
const maxTopicLength = 249

var topicPattern = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

func validateTopic(field, topic string, maxLength int) *knative.FieldError {
	if !topicPattern.MatchString(topic) || topic == "." || topic == ".." || len(topic) > maxLength {
		return NewFieldError(field, "%q is not a valid topic name: use up to %d letters, digits, '.', '_' and '-'",
			topic, maxLength)
	}
	return nil
}
