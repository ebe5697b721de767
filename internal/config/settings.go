package config

import (
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/kafkasink"
	"github.com/kafkasink-dev/sink/pkg/delivery"
	"github.com/kafkasink-dev/sink/pkg/sink"
)

// SinkSettings are a KafkaSink's annotations and content mode, as runtime types.
type SinkSettings struct {
	producer.WriterOptions
	Mode         cloudevent.Mode
	Binding      cloudevent.Binding
	KeyAttribute string
	Partitioner  v1alpha1.Partitioner
	TopicConfig  map[string]string
}

func newSinkSettings(resource *v1alpha1.KafkaSink) SinkSettings {
	annotations, _ := resource.ParseAnnotations() // the resource is valid
	return SinkSettings{
		Compression:  producer.Compression(annotations.Compression),
		Linger:       annotations.Linger,
		WriteTimeout: annotations.WriteTimeout,
		Mode:         cloudevent.Mode(ptr.Deref(resource.Spec.ContentMode, string(cloudevent.Binary))),
		Binding:      selectBinding(annotations.IsPercentEncoded),
		KeyAttribute: annotations.KeyAttribute,
		Partitioner:  annotations.Partitioner,
		TopicConfig:  annotations.TopicConfig,
	}
}

// NewEncodingOptions returns the options that convert the sink's events to records.
func (s SinkSettings) NewEncodingOptions() kafkasink.EncodingOptions {
	options := kafkasink.EncodingOptions{Mode: s.Mode, KeyAttribute: s.KeyAttribute}
	if s.Partitioner == v1alpha1.RoundRobin {
		options.Partitioner = sink.RoundRobin()
	} else if s.Partitioner != v1alpha1.Murmur2 {
		options.Partitioner = sink.Fixed(int(s.Partitioner))
	}
	return options
}

// ValidateTopic returns an error if a sink with these settings cannot write to a topic in the given state.
func (s SinkSettings) ValidateTopic(topic string, state *admin.TopicState) error {
	if err := state.GetWriteError(); err != nil {
		return err
	}
	if partitionCount := len(state.Leaders); int(s.Partitioner) >= partitionCount {
		return fmt.Errorf("topic %q has the partitions 0 to %d: change the annotation %spartitioner",
			topic, partitionCount-1, v1alpha1.AnnotationPrefix)
	}
	return nil
}

// RelaySettings are a Relay's annotations and delivery spec, as runtime types.
type RelaySettings struct {
	Policy         delivery.Policy
	AttemptTimeout time.Duration
	// Mode is the content mode of requests to the subscriber.
	Mode          cloudevent.Mode
	Binding       cloudevent.Binding
	AdoptedRelays []string
}

func newRelaySettings(resource *v1alpha1.Relay) RelaySettings {
	annotations, _ := resource.ParseAnnotations() // the resource is valid
	spec := &resource.Spec.Delivery
	settings := RelaySettings{
		Policy:         NewRetryPolicy(spec),
		AttemptTimeout: spec.Timeout.GetOrDefault(httpsender.DefaultTimeout),
		Mode:           cloudevent.Binary,
		Binding:        selectBinding(annotations.IsPercentEncoded),
		AdoptedRelays:  annotations.AdoptedRelays,
	}
	if ptr.Deref(spec.Format, "") == "json" {
		settings.Mode = cloudevent.Structured
	}
	return settings
}

// NewRetryPolicy returns the retry policy of a valid spec.
func NewRetryPolicy(spec *v1alpha1.DeliverySpec) delivery.Policy {
	defaults := delivery.DefaultPolicy
	delay := spec.BackoffDelay.GetOrDefault(defaults.Delay)
	return delivery.Policy{
		Retries:       int(ptr.Deref(spec.Retry, int32(defaults.Retries))),
		Linear:        ptr.Deref(spec.BackoffPolicy, "") == "linear",
		Delay:         delay,
		MaxDelay:      spec.BackoffMax.GetOrDefault(max(defaults.MaxDelay, delay)),
		MaxRetryAfter: spec.RetryAfterMax.GetOrDefault(defaults.MaxRetryAfter),
	}
}

func selectBinding(isPercentEncoded bool) (binding cloudevent.Binding) {
	if isPercentEncoded {
		return cloudevent.PercentHTTP
	}
	return binding
}
