package resolve

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/redact"
)

func (r *resolution) resolveRelay(object *Object[v1alpha1.Relay]) {
	resource := r.addResource(v1alpha1.RelayKind, &object.ObjectMeta)
	if r.input.Settings.Features.IsOIDCEnabled {
		resource.Identity = r.input.GetIdentity(resource)
	}
	relay, canRun := r.resolveRelaySpec(resource, object)
	if lastValid, found := r.previous.lastValidRelays[object.UID]; found && !canRun {
		relay, canRun = lastValid, true
	}
	var resolved config.Relay
	if relay.object.Validate() == nil {
		var sinkResolved knative.Condition
		resolved, sinkResolved = r.resolveDeadLetterSink(resource, relay.object)
		resource.addCondition(sinkResolved)
		canRun = canRun && sinkResolved.IsTrue()
	}
	resolved.Ingress = r.resolveIngress(resource)
	if !canRun {
		r.markUnavailable(resource)
		return
	}
	resolved.Subscriber, resolved.Reply = relay.subscriber, relay.reply
	resource.Status.Storage = new(resolved.GetStorage())
	r.result.lastValidRelays[object.UID] = relay
	r.builder.AddRelay(resolved)
}

// resolveRelaySpec validates the current spec and resolves its endpoints. It adds ConfigParsed and SubscriberResolved.
func (r *resolution) resolveRelaySpec(resource *Resource, object *Object[v1alpha1.Relay]) (validRelay, bool) {
	relay, spec := validRelay{object: object.Value}, &object.Value.Spec
	parsed := validateSpec(object.Err, object.Value.Validate)
	resource.addCondition(parsed)
	if !parsed.IsTrue() {
		return relay, false
	}
	resource.Status.RetrySchedule = config.NewRetryPolicy(&spec.Delivery).String()
	if err := r.graph.ValidateAcyclic(resource.Key()); err != nil {
		r.result.NeedsRetry = true // the cycle may include a last valid configuration that this result replaces
		resource.addCondition(condition.NewFalse(v1alpha1.ConditionSubscriberResolved, "RelayCycle", "%s", err.Message))
		return relay, false
	}
	var resolved knative.Condition
	relay.subscriber, resolved = r.resolveEndpoint(resource, "spec.subscriber", spec.Subscriber)
	if resolved.IsTrue() {
		resource.Status.SubscriberURI = redact.URL(relay.subscriber.URL)
	}
	if resolved.IsTrue() && spec.Reply != nil {
		relay.reply, resolved = r.resolveEndpoint(resource, "spec.reply", spec.Reply)
		if resolved.IsTrue() {
			resource.Status.ReplyURI = redact.URL(relay.reply.URL)
		}
	}
	resource.addCondition(resolved)
	return relay, resolved.IsTrue()
}

// resolveEndpoint returns the endpoint of destination, and SubscriberResolved.
func (r *resolution) resolveEndpoint(
	resource *Resource, field string, spec *v1alpha1.Destination,
) (config.Endpoint, knative.Condition) {
	const conditionType = v1alpha1.ConditionSubscriberResolved
	var endpoint config.Endpoint
	destination := new(spec.ToKnative()).DeepCopy()
	if ref := destination.Ref; ref != nil {
		// The replicas can read all namespaces, and must not expose one tenant's objects to another.
		if ref.Namespace != "" && ref.Namespace != resource.Meta.Namespace {
			return endpoint, condition.NewFalse(conditionType, "CrossNamespaceReference",
				"%s.ref.namespace is %q: a Relay may refer only to its own namespace", field, ref.Namespace)
		}
		// Resolving a ref caches all objects of its kind, which must never include Secrets.
		if kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind); kind.Group == "" && kind.Kind != "Service" {
			return endpoint, condition.NewFalse(conditionType, "NotAddressable",
				"%s.ref.kind is %s: it must be Service or an Addressable kind", field, kind.Kind)
		}
		ref.Namespace = resource.Meta.Namespace
	}
	address, err := r.input.ResolveAddress(*destination, resource)
	if errors.Is(err, ErrNotSynced) {
		r.result.IsIncomplete = true
		return endpoint, condition.NewUnknown(conditionType, "Resolving", "%s: the list of its kind %v", field, ErrNotSynced)
	} else if err != nil {
		return endpoint, condition.NewFalse(conditionType, "DestinationNotResolved",
			"%s: %v: it must be a Service, or an Addressable that has an address", field, err)
	}
	if _, err := netutil.ParseHTTPURL(address.URL.String()); err != nil {
		return endpoint, condition.NewFalse(conditionType, "DestinationNotResolved",
			"%s: its address is not a valid http or https URL", field)
	}

	endpoint.URL = address.URL.String()
	endpoint.CACerts = strings.TrimSpace(ptr.Deref(address.CACerts, "") + "\n" + r.input.Settings.TrustBundle)
	audience := ptr.Deref(address.Audience, "")
	if audience != "" && resource.Identity != nil {
		endpoint.Tokens = resource.Identity.GetTokenSource(audience)
	}
	resource.addToVersion(redact.URL(endpoint.URL), audience, endpoint.CACerts)
	return endpoint, condition.NewTrue(conditionType)
}

// resolveDeadLetterSink returns relay with its sink resolved, and DeadLetterSinkResolved.
func (r *resolution) resolveDeadLetterSink(
	resource *Resource, relay *v1alpha1.Relay,
) (config.Relay, knative.Condition) {
	const conditionType = v1alpha1.ConditionDeadLetterSinkResolved
	sink := r.result.Resources[v1alpha1.FormatPath(v1alpha1.KafkaSinkKind.Kind, relay.SinkKey())]
	if sink == nil {
		return config.Relay{}, condition.NewFalse(conditionType, "DeadLetterSinkNotFound",
			"there is no KafkaSink %s: create it", relay.SinkKey())
	}
	resource.DeadLetterSink = sink
	resource.addToVersion(sink.Version)
	resolved, err := r.builder.ResolveRelay(relay)
	if fieldErr, ok := errors.AsType[*knative.FieldError](err); ok {
		return resolved, condition.NewFalse(conditionType, "InvalidSpec", "%s: %s", fieldErr.Paths[0], fieldErr.Message)
	}
	if conflict, ok := errors.AsType[*config.PrefixConflictError](err); ok {
		return resolved, condition.NewFalse(conditionType, "TopicPrefixTaken",
			"the older Relay %s has the topic prefix %q: create this one with another spec.topicPrefix",
			conflict.OwnerKey, conflict.Prefix)
	}
	if err != nil { // the sink exists, but cannot run
		c := condition.Aggregate(conditionType, sink.Conditions)
		c.Message = "KafkaSink " + relay.SinkKey() + ": " + c.Message
		return resolved, c
	}
	return resolved, condition.NewTrue(conditionType)
}
