package v1alpha1

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	knative "knative.dev/pkg/apis"
)

// KafkaSink writes the events that it receives to a topic. It has Knative's schema, unchanged.
type KafkaSink struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   KafkaSinkSpec `json:"spec"`
	Status Status        `json:"status,omitzero"`
}

// KafkaSinkSpec is a KafkaSink's spec.
//
// +kubebuilder:validation:XValidation:rule=`has(self.topic) == has(oldSelf.topic) && (!has(self.topic) || self.topic == oldSelf.topic)`,fieldPath=`.topic`,message=`is immutable`
// +kubebuilder:validation:XValidation:rule=`has(self.numPartitions) == has(oldSelf.numPartitions) && (!has(self.numPartitions) || self.numPartitions == oldSelf.numPartitions)`,fieldPath=`.numPartitions`,message=`is immutable`
// +kubebuilder:validation:XValidation:rule=`has(self.replicationFactor) == has(oldSelf.replicationFactor) && (!has(self.replicationFactor) || self.replicationFactor == oldSelf.replicationFactor)`,fieldPath=`.replicationFactor`,message=`is immutable`
type KafkaSinkSpec struct {
	// Topic is the topic to write to.
	// +kubebuilder:validation:MaxLength=249
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9._-]+$`
	// +kubebuilder:validation:XValidation:rule=`self != '.' && self != '..'`,message=`is not a valid topic name`
	// +kubebuilder:validation:XValidation:rule=`!self.endsWith('.relay-queue') && !self.endsWith('.relay-retry') && !self.endsWith('.outcomes') && !self.endsWith('.dead-letter-archive')`,message=`has a reserved suffix: choose another name`
	Topic string `json:"topic"`

	// BootstrapServers are brokers as host:port. An entry can be a comma-separated list.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`self.exists(entry, entry.contains(':'))`,message=`must contain at least one host:port`
	// +kubebuilder:validation:items:XValidation:rule=`self.matches(r'^(\s*((PLAINTEXT://)?([^\s,/@:\[\]]+|\[[^\s,/@\[\]]+\]):0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?\s*(,|$))+$')`,message=`is not a broker's address: write host:port, such as kafka:9092`
	BootstrapServers []string `json:"bootstrapServers"`

	// NumPartitions is the number of partitions. A missing topic is created if replicationFactor is also set.
	// +kubebuilder:validation:Minimum=1
	NumPartitions *int32 `json:"numPartitions,omitempty"`

	// ReplicationFactor is the number of replicas. A missing topic is created if numPartitions is also set.
	// +kubebuilder:validation:Format=int32
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32767
	ReplicationFactor *int16 `json:"replicationFactor,omitempty"`

	// ContentMode is the CloudEvents content mode of the records.
	// +kubebuilder:validation:Enum=binary;structured
	// +kubebuilder:default=binary
	ContentMode *string `json:"contentMode,omitempty"`

	Auth *Auth `json:"auth,omitempty"`
}

// Auth names the Secret, in the sink's namespace, with the cluster's credentials.
type Auth struct {
	Secret *SecretSource `json:"secret,omitempty"`
}

// SecretSource refers to a Secret.
type SecretSource struct {
	Ref *SecretReference `json:"ref,omitempty"`
}

// SecretReference names a Secret.
type SecretReference struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// redactedPlaceholder replaces credentials in error messages.
const redactedPlaceholder = "REDACTED"

// MissingTopicAdvice is appended to the missing-topic error of a sink that does not create its topic.
const MissingTopicAdvice = "create it, or set spec.numPartitions and spec.replicationFactor"

// SecretName returns the name of the Secret with the sink's credentials, in its namespace, or "".
func (s *KafkaSink) SecretName() string {
	if a := s.Spec.Auth; a != nil && a.Secret != nil && a.Secret.Ref != nil {
		return a.Secret.Ref.Name
	}
	return ""
}

// CreatesTopic reports whether a missing topic is created.
func (s *KafkaSink) CreatesTopic() bool {
	return s.Spec.NumPartitions != nil && s.Spec.ReplicationFactor != nil
}

// Brokers returns the bootstrap servers as host:port, with comma-separated entries split.
func (s *KafkaSink) Brokers() []string { return SplitBrokers(s.Spec.BootstrapServers...) }

// ValidateBrokers returns an error for the first invalid address in entries.
func ValidateBrokers(entries []string) error {
	for _, broker := range SplitBrokers(entries...) {
		if !isValidAddress(broker) {
			if atSignIndex := strings.LastIndexByte(broker, '@'); atSignIndex >= 0 {
				broker = redactedPlaceholder + broker[atSignIndex:]
			}
			return fmt.Errorf("%q is not a broker's address: write host:port, such as kafka:9092", broker)
		}
	}
	return nil
}

// SplitBrokers returns the addresses in entries, each of which can be a comma-separated list.
func SplitBrokers(entries ...string) (brokers []string) {
	for broker := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		broker = strings.TrimPrefix(strings.TrimSpace(broker), "PLAINTEXT://")
		if broker != "" {
			brokers = append(brokers, broker)
		}
	}
	return brokers
}

// Validate returns all validation errors of the sink.
func (s *KafkaSink) Validate() *knative.FieldError {
	_, errs := s.ParseAnnotations()
	return errs.Also(validateMeta(&s.ObjectMeta), s.Spec.validate().ViaField("spec"))
}

// reservedSuffixes are the suffixes of the topics that a Relay or the dead-letter service creates.
var reservedSuffixes = []string{queueSuffix, retrySuffix, ".outcomes", ".dead-letter-archive"}

func (s *KafkaSinkSpec) validate() (errs *knative.FieldError) {
	switch {
	case s.Topic == "":
		errs = newRequiredError("topic")
	case slices.ContainsFunc(reservedSuffixes, func(suffix string) bool { return strings.HasSuffix(s.Topic, suffix) }):
		errs = NewFieldError("topic", "%q has a reserved suffix (%s): choose another name",
			s.Topic, strings.Join(reservedSuffixes, ", "))
	default:
		errs = validateTopic("topic", s.Topic, maxTopicLength)
	}
	if len(SplitBrokers(s.BootstrapServers...)) == 0 {
		errs = errs.Also(newRequiredError("bootstrapServers"))
	}
	for i := range s.BootstrapServers {
		if err := ValidateBrokers(s.BootstrapServers[i : i+1]); err != nil {
			errs = errs.Also(NewFieldError(knative.CurrentField, "%v", err).ViaFieldIndex("bootstrapServers", i))
		}
	}
	if s.Auth != nil && s.Auth.Secret != nil && s.Auth.Secret.Ref != nil && s.Auth.Secret.Ref.Name == "" {
		errs = errs.Also(newRequiredError("auth.secret.ref.name"))
	}
	return errs.Also(
		validateMinimum("numPartitions", s.NumPartitions, 1),
		validateMinimum("replicationFactor", s.ReplicationFactor, 1),
		validateEnum("contentMode", s.ContentMode, "binary", "structured"),
	)
}

func isValidAddress(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "" || strings.ContainsAny(host, "/@ ") {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}
