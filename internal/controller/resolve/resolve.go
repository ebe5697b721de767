// Package resolve converts a cluster's cached objects to a server configuration and conditions.
// It keeps no state and performs no I/O itself: it reads only Input and the previous Result.
package resolve

import (
	"cmp"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	kafkaauth "github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// Input is the cached state of the cluster. Resolve does not modify it.
type Input struct {
	// Sinks and Relays are sorted by age, oldest first. The older Relay has priority for a topic prefix.
	Sinks    []*Object[v1alpha1.KafkaSink]
	Relays   []*Object[v1alpha1.Relay]
	Settings Settings
	Policies Policies
	// DeadLetterSinks is copied to Config.DeadLetterSinks.
	DeadLetterSinks []string

	// GetSecret returns nil if the Secret does not exist, and ErrNotSynced if it is not cached yet.
	GetSecret func(namespace, name string) (*Secret, error)
	// ResolveAddress returns ErrNotSynced if the kind that destination refers to is not cached yet.
	ResolveAddress func(destination duckv1.Destination, parent *Resource) (*duckv1.Addressable, error)
	// GetIdentity is called for each Relay if OIDC is enabled.
	GetIdentity func(*Resource) Identity
	// NewEventTypeHook is called for each served resource if EventTypes are created automatically.
	NewEventTypeHook func(*Resource) func(*cloudevent.Event)
}

// Secret is a parsed Secret with Kafka credentials.
type Secret struct {
	ResourceVersion string
	Credentials     kafkaauth.Credentials
	ParseErr        error
}

// Result is the desired state of a replica. It is immutable.
type Result struct {
	Config    config.Config
	Resources map[string]*Resource // by path
	// FallbackPolicies are the EventPolicies whose status this controller writes.
	FallbackPolicies []*Policy
	// IsIncomplete means that a Secret, the policies or a destination was not cached yet.
	IsIncomplete bool
	// NeedsRetry means that there is an error whose resolution causes no informer event.
	NeedsRetry bool

	// A resource that becomes invalid continues to run with its last valid configuration, instead of rejecting events.
	lastValidSinks  map[types.UID]validSink
	lastValidRelays map[types.UID]validRelay
}

type validSink struct {
	object      *v1alpha1.KafkaSink
	credentials kafkaauth.Credentials
}

type validRelay struct {
	object            *v1alpha1.Relay
	subscriber, reply config.Endpoint
}

// resolution is the state of one call to Resolve.
type resolution struct {
	input    Input
	previous *Result
	result   *Result
	builder  *config.Builder
	graph    v1alpha1.RelayGraph
	// policiesCondition is True if the policies and the issuer's keys are available.
	policiesCondition knative.Condition
}

// Resolve returns the desired state for input. previous is the last result, or nil.
func Resolve(input Input, previous *Result) *Result {
	result := &Result{
		Resources: map[string]*Resource{}, FallbackPolicies: input.Policies.listFallbackPolicies(),
		lastValidSinks: map[types.UID]validSink{}, lastValidRelays: map[types.UID]validRelay{},
	}
	r := &resolution{
		input: input, previous: cmp.Or(previous, new(Result)), result: result,
		builder: config.NewBuilder(config.ConnectionScope), graph: v1alpha1.RelayGraph{},
	}
	r.policiesCondition = r.checkPolicies()
	referencedSinks := r.indexRelays()
	for _, object := range input.Sinks {
		if object.DeletionTimestamp == nil && (!input.Settings.RelaysOnly || referencedSinks.Has(v1alpha1.GetKey(object))) {
			r.resolveSink(object)
		}
	}
	for _, object := range input.Relays {
		if object.DeletionTimestamp == nil {
			r.resolveRelay(object)
		}
	}
	result.Config = r.builder.Config()
	result.Config.DeadLetterSinks = input.DeadLetterSinks
	result.Config.Certificate = input.Settings.Certificate
	result.Config.RequireTLS = input.Settings.Features.Encryption == "strict"
	return result
}

// indexRelays builds r.graph, and returns the keys of the sinks that Relays refer to.
// It includes each Relay's last valid configuration, which runs if the new spec is invalid.
func (r *resolution) indexRelays() sets.Set[string] {
	sinkKeys := sets.New[string]()
	for _, object := range r.input.Relays {
		if destination := object.Value.Spec.Delivery.DeadLetterSink; destination != nil && destination.Ref != nil {
			sinkKeys.Insert(object.Value.SinkKey())
		}
		r.graph.AddRelay(object.Value, r.input.Settings.isOwnHost)
		if lastValid, found := r.previous.lastValidRelays[object.UID]; found {
			sinkKeys.Insert(lastValid.object.SinkKey())
			r.graph.AddRelay(lastValid.object, r.input.Settings.isOwnHost)
		}
	}
	return sinkKeys
}

func (r *resolution) addResource(kind schema.GroupVersionKind, meta *metav1.ObjectMeta) *Resource {
	resource := &Resource{Kind: kind, Meta: meta, IsServed: true}
	resource.addToVersion(meta.UID, meta.Generation, meta.Annotations, r.input.Settings.formatVersion())
	r.result.Resources[resource.Path()] = resource
	return resource
}

// validateSpec returns ConfigParsed for the errors that do not depend on other resources.
func validateSpec(decodeErr error, validate func() *knative.FieldError) knative.Condition {
	if decodeErr != nil {
		return condition.NewFalse(v1alpha1.ConditionConfigParsed, "InvalidSpec", "%v", decodeErr)
	}
	var messages []string
	reason := "InvalidAnnotation"
	for _, err := range validate().WrappedErrors() {
		messages = append(messages, strings.Join(err.Paths, ", ")+": "+err.Message)
		if !strings.HasPrefix(err.Paths[0], "metadata.annotations") {
			reason = "InvalidSpec"
		}
	}
	if messages != nil {
		return condition.NewFalse(v1alpha1.ConditionConfigParsed, reason, "%s", strings.Join(messages, "; "))
	}
	return condition.NewTrue(v1alpha1.ConditionConfigParsed)
}

// resolveIngress resolves the addresses and the authorization of a sink or a Relay.
func (r *resolution) resolveIngress(resource *Resource) config.IngressOptions {
	resource.addCondition(r.input.Settings.setAddresses(resource))
	authorizer, policiesReady := r.resolveAuthorizer(resource)
	resource.addCondition(policiesReady)
	options := config.IngressOptions{Authorizer: authorizer}
	if r.input.Settings.Features.CreatesEventTypes {
		options.OnAccepted = r.input.NewEventTypeHook(resource)
	}
	for _, c := range resource.Conditions {
		resource.addToVersion(c.Type, c.Status, c.Reason)
	}
	return options
}

// markUnavailable makes the resource's path respond with 503 and the message of its first unmet condition.
func (r *resolution) markUnavailable(resource *Resource) {
	reason := errors.New(condition.Aggregate(knative.ConditionReady, resource.Conditions).Message)
	r.builder.AddUnavailable(config.UnavailableResource{Object: resource.Meta, Kind: resource.Kind.Kind, Reason: reason})
}

// ListUIDs returns the UIDs of r.Resources.
func (r *Result) ListUIDs() sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, resource := range r.Resources {
		uids.Insert(resource.Meta.UID)
	}
	return uids
}
