package resolve

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"sigs.k8s.io/yaml"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	kafkaauth "github.com/kafkasink-dev/sink/internal/kafka/auth"
)

func parseObject[T any](t *testing.T, manifest string) *Object[T] {
	t.Helper()
	raw := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte(manifest), &raw.Object); err != nil {
		t.Fatal(err)
	}
	raw.SetNamespace("shop")
	raw.SetUID(types.UID(raw.GetName()))
	object, err := DecodeObject[T](raw)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func newSink(name, fields string) string {
	return fmt.Sprintf("{kind: KafkaSink, metadata: {name: %s}, spec: {topic: dead, bootstrapServers: ['a:1'], %s}}",
		name, fields)
}

func newSinkWithSecret(name, secretName string) string {
	return newSink(name, "auth: {secret: {ref: {name: "+secretName+"}}}")
}

func newRelay(name, sinkName, subscriber, fields string) string {
	return fmt.Sprintf(`{kind: Relay, metadata: {name: %s}, spec: {subscriber: {%s}, delivery: {deadLetterSink:
  {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: %s}}}, %s}}`,
		name, subscriber, sinkName, fields)
}

// newInput returns an Input in which the name of a Secret or a ref determines the result of its lookup.
func newInput(t *testing.T, manifests ...string) Input {
	credentials, err := kafkaauth.ParseCredentials(map[string][]byte{
		"protocol": []byte("SSL"), "user.skip": []byte("true"),
	})
	if err != nil {
		t.Fatal(err)
	}
	secrets := map[string]*Secret{"valid": {Credentials: credentials}, "invalid": {ParseErr: errors.New("no password")}}
	lookupErrs := map[string]error{"unsynced": ErrNotSynced, "forbidden": errors.New("cannot be read")}
	input := Input{
		Settings:  Settings{ServiceName: "ingress", Namespace: "system", ServiceHost: "ingress.system.svc"},
		GetSecret: func(_, name string) (*Secret, error) { return secrets[name], lookupErrs[name] },
		ResolveAddress: func(destination duckv1.Destination, _ *Resource) (*duckv1.Addressable, error) {
			if ref := destination.Ref; ref != nil {
				return &duckv1.Addressable{URL: &knative.URL{Scheme: ref.Name, Host: "service"}}, lookupErrs[ref.Name]
			}
			return &duckv1.Addressable{URL: destination.URI}, nil
		},
	}
	for _, manifest := range manifests {
		if strings.HasPrefix(manifest, "{kind: Relay") {
			input.Relays = append(input.Relays, parseObject[v1alpha1.Relay](t, manifest))
		} else {
			input.Sinks = append(input.Sinks, parseObject[v1alpha1.KafkaSink](t, manifest))
		}
	}
	return input
}

// formatResult returns name:state:reason for each running or unavailable resource, sorted by name.
func formatResult(result *Result) string {
	var entries []string
	addEntry := func(kind string, object metav1.Object, state string) {
		resource := result.Resources[v1alpha1.FormatPath(kind, v1alpha1.GetKey(object))]
		reason := condition.Aggregate(knative.ConditionReady, resource.Conditions).Reason
		entries = append(entries, strings.TrimSuffix(object.GetName()+":"+state+":"+reason, ":"))
	}
	for _, sink := range result.Config.Sinks {
		addEntry("KafkaSink", sink, "running")
	}
	for _, relay := range result.Config.Relays {
		addEntry("Relay", relay, relay.Subscriber.URL)
	}
	for _, resource := range result.Config.Unavailable {
		addEntry(resource.Kind, resource, "unavailable")
	}
	slices.Sort(entries)
	if result.IsIncomplete {
		entries = append(entries, "incomplete")
	}
	if result.NeedsRetry {
		entries = append(entries, "retry")
	}
	return strings.Join(entries, " ")
}

func TestResolve(t *testing.T) {
	const uri, relayURL = "uri: 'http://x'", "http://ingress.system.svc/relay/shop/"
	sink, relay := newSink("dls", ""), newRelay("r", "dls", uri, "")
	newRelayWithRef := func(fields string) string { return newRelay("r", "dls", "ref: {apiVersion: v1, "+fields+"}", "") }
	newRelayWithPrefix := func(name, sinkName string) string { return newRelay(name, sinkName, uri, "topicPrefix: p") }
	newChainedRelay := func(name, next string) string { return newRelay(name, "dls", "uri: '"+relayURL+next+"'", "") }
	for _, test := range []struct {
		name              string
		previous, current []string
		expected          string
	}{
		{"valid", nil, []string{sink, relay}, "dls:running r:http://x"},
		{"invalid sink", nil, []string{newSink("dls", "numPartitions: 0"), relay},
			"dls:unavailable:InvalidSpec r:unavailable:InvalidSpec"},
		{"invalid annotation", nil,
			[]string{strings.Replace(sink, "dls", "dls, annotations: {kafkasink.dev/linger: x}", 1)},
			"dls:unavailable:InvalidAnnotation"},
		{"invalid Relay", nil, []string{sink, newRelay("r", "dls", "uri: x", "")}, "dls:running r:unavailable:InvalidSpec"},
		{"undecodable Relay", nil, []string{sink, newRelay("r", "dls", "uri: 'http://a b'", "")},
			"dls:running r:unavailable:InvalidSpec"},
		{"last valid sink", []string{sink}, []string{newSinkWithSecret("dls", "missing"), relay},
			"dls:running:SecretNotFound r:http://x"},
		{"last valid Relay", []string{sink, relay}, []string{sink, newRelay("r", "dls", "uri: 'http://y'", "maxRate: 0")},
			"dls:running r:http://x:InvalidSpec"},
		{"missing sink", nil, []string{relay}, "r:unavailable:DeadLetterSinkNotFound"},
		{"deleted sink", []string{sink, relay}, []string{relay}, "r:unavailable:DeadLetterSinkNotFound"},
		{"missing Secret", nil, []string{newSinkWithSecret("dls", "missing"), relay},
			"dls:unavailable:SecretNotFound r:unavailable:SecretNotFound"},
		{"invalid Secret", nil, []string{newSinkWithSecret("dls", "invalid")}, "dls:unavailable:SecretInvalid"},
		{"forbidden Secret", nil, []string{newSinkWithSecret("dls", "forbidden")}, "dls:unavailable:SecretUnreadable"},
		{"unsynced Secret", nil, []string{newSinkWithSecret("dls", "unsynced")}, "dls:unavailable:ReadingSecret incomplete"},
		{"prefix conflict", nil, []string{sink, newRelayWithPrefix("s", "dls"), newRelayWithPrefix("r", "dls")},
			"dls:running r:unavailable:TopicPrefixTaken s:http://x"},
		{"equal prefix with other credentials", nil,
			[]string{sink, newSinkWithSecret("e", "valid"), newRelayWithPrefix("r", "dls"), newRelayWithPrefix("s", "e")},
			"dls:running e:running r:http://x s:http://x"},
		{"cycle", nil, []string{sink, newChainedRelay("r", "s"), newChainedRelay("s", "r"), newChainedRelay("t", "r")},
			"dls:running r:unavailable:RelayCycle s:unavailable:RelayCycle t:" + relayURL + "r retry"},
		{"cycle through a last valid Relay", []string{sink, newChainedRelay("r", "s")},
			[]string{sink, newRelay("r", "dls", "uri: x", ""), newChainedRelay("s", "r")},
			"dls:running r:" + relayURL + "s:InvalidSpec s:unavailable:RelayCycle retry"},
		{"ref", nil, []string{sink, newRelayWithRef("kind: Service, name: http")}, "dls:running r:http://service"},
		{"ref with another scheme", nil, []string{sink, newRelayWithRef("kind: Service, name: ftp")},
			"dls:running r:unavailable:DestinationNotResolved"},
		{"unsynced ref", nil, []string{sink, newRelayWithRef("kind: Service, name: unsynced")},
			"dls:running r:unavailable:Resolving incomplete"},
		{"ref to another namespace", nil, []string{sink, newRelayWithRef("kind: Service, name: http, namespace: other")},
			"dls:running r:unavailable:CrossNamespaceReference"},
		{"ref to a Secret", nil, []string{sink, newRelayWithRef("kind: Secret, name: http")},
			"dls:running r:unavailable:NotAddressable"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := Resolve(newInput(t, test.previous...), nil)
			for range 2 { // the last valid configuration must outlast one resolution
				result = Resolve(newInput(t, test.current...), result)
				if actual := formatResult(result); actual != test.expected {
					t.Errorf("actual %q, expected %q", actual, test.expected)
				}
			}
		})
	}
}

func TestRelaysOnlyResolvesOnlyReferencedSinks(t *testing.T) {
	input := newInput(t, newSink("dls", ""), newSink("other", ""), newRelay("r", "dls", "uri: 'http://x'", ""))
	input.Settings.RelaysOnly = true
	result := Resolve(input, nil)
	if actual, expected := formatResult(result), "dls:running r:http://x"; actual != expected {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
	if result.Resources["/shop/dls"].IsServed {
		t.Error("IsServed: actual true, expected false")
	}
}
