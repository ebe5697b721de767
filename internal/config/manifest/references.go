package manifest

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"net/url"

	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// buildConfig resolves the references between valid resources, and sets l.Config.
func (l *loader) buildConfig() {
	builder := config.NewBuilder(config.GlobalScope)
	for _, sink := range l.resources.Sinks {
		builder.AddSink(sink, l.readCredentials(sink), config.IngressOptions{})
	}
	graph := v1alpha1.RelayGraph{}
	for _, relay := range l.resources.Relays {
		graph.AddRelay(relay, func(*url.URL) bool { return false }) // ResolveEndpoints checks the server's address
	}
	for _, relay := range l.resources.Relays {
		r := l.defined[formatDisplayName(v1alpha1.RelayKind.Kind, v1alpha1.GetKey(relay))]
		l.recordErrors(r, graph.ValidateAcyclic(v1alpha1.GetKey(relay)))
		l.checkDestination(r, relay, "spec.subscriber", relay.Spec.Subscriber)
		l.checkDestination(r, relay, "spec.reply", relay.Spec.Reply)
		resolved, err := builder.ResolveRelay(relay)
		if err != nil {
			l.recordErrors(r, translateRelayError(relay, err))
			continue
		}
		builder.AddRelay(resolved)
	}
	l.Config = builder.Config()
	l.DeadLetterSinks = l.deadLetterSinks
}

// translateRelayError assigns an error from Builder.ResolveRelay to a field.
func translateRelayError(relay *v1alpha1.Relay, err error) *knative.FieldError {
	if fieldErr, ok := errors.AsType[*knative.FieldError](err); ok {
		return fieldErr
	}
	if errors.Is(err, config.ErrSinkNotFound) {
		return v1alpha1.NewFieldError("spec.delivery.deadLetterSink.ref.name",
			"there is no KafkaSink %s in these files", relay.SinkKey())
	}
	return v1alpha1.NewFieldError("spec.topicPrefix", "%v: each Relay requires a unique prefix", err)
}

// checkDestination records the fields of d that can be resolved only in a cluster.
func (l *loader) checkDestination(r resource, relay *v1alpha1.Relay, field string, d *v1alpha1.Destination) {
	if d != nil && d.Audience != nil {
		l.recordClusterRequirement(r, field+".audience",
			"needs a Kubernetes service account token, which is available only in a cluster")
	}
	if d == nil || d.Ref == nil {
		return
	}
	target := formatDisplayName(d.Ref.Kind, cmp.Or(d.Ref.Namespace, relay.Namespace)+"/"+d.Ref.Name)
	if !v1alpha1.RefersTo(d.Ref, v1alpha1.KafkaSinkKind) && !v1alpha1.RefersTo(d.Ref, v1alpha1.RelayKind) {
		l.recordClusterRequirement(r, field+".ref",
			"from files, only a KafkaSink or a Relay can be referred to: set uri to the URL of this "+d.Ref.Kind)
	} else if _, found := l.defined[target]; !found {
		l.recordClusterRequirement(r, field+".ref.name", "there is no "+target+" in these files")
	}
}

func (l *loader) recordClusterRequirement(r resource, field, message string) {
	l.NeedsCluster = append(l.NeedsCluster, r.formatMessage(field, message))
}

// readCredentials returns the credentials in the Secret that sink refers to, or the zero value if there is none.
func (l *loader) readCredentials(sink *v1alpha1.KafkaSink) auth.Credentials {
	if sink.SecretName() == "" {
		return auth.Credentials{}
	}
	key := sink.Namespace + "/" + sink.SecretName()
	secret, found := l.secrets[key]
	if !found {
		r := l.defined[formatDisplayName(v1alpha1.KafkaSinkKind.Kind, v1alpha1.GetKey(sink))]
		l.recordClusterRequirement(r, "spec.auth.secret.ref.name", "there is no Secret "+key+" in these files")
		l.MissingSecrets.Insert(key)
		return auth.Credentials{}
	}
	return l.parseSecret(secret)
}

func (l *loader) parseSecret(r resource) auth.Credentials {
	secret := struct {
		Data       map[string][]byte `json:"data"`
		StringData map[string]string `json:"stringData"`
	}{Data: map[string][]byte{}}
	if err := json.Unmarshal(r.json, &secret); err != nil || secret.Data == nil {
		// err is omitted, because it may quote a secret value.
		l.recordErrors(r, v1alpha1.NewFieldError("",
			"each value must be a string: in base64 under data, or in quotes under stringData"))
		return auth.Credentials{}
	}
	for name, value := range secret.StringData {
		secret.Data[name] = []byte(value)
	}
	credentials, err := auth.ParseCredentials(secret.Data)
	if err != nil {
		l.recordErrors(r, v1alpha1.NewFieldError("", "%v", err))
	}
	return credentials
}
