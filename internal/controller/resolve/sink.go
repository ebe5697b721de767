package resolve

import (
	"errors"

	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	kafkaauth "github.com/kafkasink-dev/sink/internal/kafka/auth"
)

func (r *resolution) resolveSink(object *Object[v1alpha1.KafkaSink]) {
	resource := r.addResource(v1alpha1.KafkaSinkKind, &object.ObjectMeta)
	resource.IsServed = !r.input.Settings.RelaysOnly
	// Upstream's controller deletes the topic of a sink that does not have this value.
	resource.Status.Annotations = map[string]string{"eventing.knative.dev/topic.owner": "external"}

	sink, parsed := validSink{object: object.Value}, validateSpec(object.Err, object.Value.Validate)
	if parsed.IsTrue() && object.Value.SecretName() != "" {
		sink.credentials, parsed = r.resolveCredentials(resource, object.Value.SecretName())
	}
	resource.addCondition(parsed)
	canRun := parsed.IsTrue()
	if !canRun {
		sink, canRun = r.previous.lastValidSinks[object.UID]
	}
	var options config.IngressOptions
	if resource.IsServed {
		options = r.resolveIngress(resource)
	}
	if canRun {
		r.result.lastValidSinks[object.UID] = sink
		r.builder.AddSink(sink.object, sink.credentials, options)
	} else if resource.IsServed {
		r.markUnavailable(resource)
	}
}

// resolveCredentials returns the credentials in the named Secret, and ConfigParsed.
func (r *resolution) resolveCredentials(resource *Resource, name string) (kafkaauth.Credentials, knative.Condition) {
	const conditionType = v1alpha1.ConditionConfigParsed
	var none kafkaauth.Credentials
	key := resource.Meta.Namespace + "/" + name
	secret, err := r.input.GetSecret(resource.Meta.Namespace, name)
	switch {
	case errors.Is(err, ErrNotSynced):
		r.result.IsIncomplete = true
		return none, condition.NewUnknown(conditionType, "ReadingSecret", "Secret %s %v", key, err)
	case err != nil:
		return none, condition.NewFalse(conditionType, "SecretUnreadable", "Secret %s %v", key, err)
	case secret == nil:
		return none, condition.NewFalse(conditionType, "SecretNotFound",
			"there is no Secret %s: create it, or correct spec.auth.secret.ref.name", key)
	}
	resource.addToVersion(secret.ResourceVersion)
	if secret.ParseErr != nil {
		return none, condition.NewFalse(conditionType, "SecretInvalid", "Secret %s: %v", key, secret.ParseErr)
	}
	return secret.Credentials, condition.NewTrue(conditionType)
}
