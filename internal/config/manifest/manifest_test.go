package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/kafkasink-dev/sink/pkg/delivery"
)

const (
	sinkYAML = `apiVersion: eventing.knative.dev/v1alpha1
kind: KafkaSink
metadata:
  name: dls
  namespace: default
spec:
  topic: deadletters
  bootstrapServers:
    - a:9092
    - b:9092
`
	relayYAML = `apiVersion: kafkasink.dev/v1alpha1
kind: Relay
metadata:
  name: orders
spec:
  subscriber:
    uri: http://orders/in
  delivery:
    backoffDelay: PT3S
    deadLetterSink:
      ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}
`
	sinkAndRelayYAML = sinkYAML + "---\n" + relayYAML
	sinkJSON         = `{"apiVersion":"eventing.knative.dev\/v1alpha1","kind":"KafkaSink",
	"metadata":{"name":"dls","annotations":{"note":"\ud83d\ude00"}},
	"spec":{"topic":"deadletters","bootstrapServers":["a:9092","b:9092"]}}`
	relayJSON = `{"apiVersion":"kafkasink.dev/v1alpha1","kind":"Relay","metadata":{"name":"orders"},
	"spec":{"subscriber":{"uri":"http://orders/in"},
	"delivery":{"backoffDelay":"PT3S",
	"deadLetterSink":{"ref":{"apiVersion":"eventing.knative.dev/v1alpha1","kind":"KafkaSink","name":"dls"}}}}}`
)

func loadText(text string, paths ...string) (*Result, error) {
	source, err := NewSource(append(paths, Stdin), strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return source.Load()
}

func editManifests(old, replacement string) string {
	return strings.Replace(sinkAndRelayYAML, old, replacement, 1)
}

func formatListItem(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

func assertSinkAndRelay(t *testing.T, format string, r *Result, err error) {
	t.Helper()
	if err != nil || len(r.Sinks) != 1 || len(r.Relays) != 1 {
		t.Errorf("%s: actual %+v and error %v, expected one sink and one Relay", format, r, err)
		return
	}
	s, relay := r.Sinks[0], r.Relays[0]
	actual := fmt.Sprint(relay.Names.Queue, s.Brokers(), s.Settings.Mode, " ",
		relay.Spec.Subscriber.URI, " ", relay.Settings.Policy.Delay)
	const expected = "deadletters.default.orders.relay-queue[a:9092 b:9092]binary http://orders/in 3s"
	if actual != expected {
		t.Errorf("%s: actual %q, expected %q", format, actual, expected)
	}
}

func TestSupportedManifestFormats(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sinkAndRelayYAML)
	for format, text := range map[string]string{
		"several documents":  sinkAndRelayYAML,
		"the Relay first":    relayYAML + "---\n" + sinkYAML,
		"empty documents":    "---\n# nothing\n---\n" + sinkYAML + "...\n--- # next\n" + relayYAML + "---\n",
		"CRLF":               strings.ReplaceAll(sinkAndRelayYAML, "\n", "\r\n"),
		"a BOM":              "\ufeff" + sinkAndRelayYAML,
		"files joined, BOMs": "\ufeff" + sinkYAML + "---\n\ufeff" + relayYAML,
		"UTF-16":             utf16,
		"no namespace":       editManifests("  namespace: default\n", ""),
		"joined servers":     editManifests("- a:9092\n    - b:9092", `- "PLAINTEXT://a:9092, b:9092,"`),
		"null fields":        editManifests("  topic:", "  contentMode:\n  auth: {}\n  topic:"),
		"anchors": editManifests("metadata:\n  name: dls",
			"metadata:\n  labels: &l {1: x, when: 2027-01-04}\n  annotations: {<<: *l}\n  name: dls"),
		"JSON values":  "\ufeff" + sinkJSON + "\n" + relayJSON,
		"a JSON array": "[" + sinkJSON + "," + relayJSON + "]",
		"a JSON List":  `{"apiVersion":"v1","kind":"List","items":[` + sinkJSON + "," + relayJSON + "]}",
		"other kinds": sinkAndRelayYAML + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, items: 1}\n---\n" +
			"resources: [a]\n---\n{apiVersion: other.io/v1, kind: Relay}",
		"kubectl get -o yaml": "apiVersion: v1\nitems:\n" + formatListItem(strings.Replace(sinkYAML, "metadata:\n", `status:
  address: {url: "http://kafka-sink-ingress/default/dls"}
  conditions: [{type: Ready, status: "True"}]
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"kind":"KafkaSink"}
  creationTimestamp: "2027-01-04T12:00:00Z"
  finalizers: [kafkasinks.eventing.knative.dev]
  generation: 1
  managedFields:
  - {apiVersion: v1alpha1, fieldsType: FieldsV1, fieldsV1: {"f:spec": {.: {}}}, manager: kubectl,
     operation: Update, time: 2027-01-04T12:00:00Z}
  resourceVersion: "42"
  uid: 0b8f
`, 1)) + formatListItem(relayYAML) + "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
	} {
		r, err := loadText(text)
		assertSinkAndRelay(t, format, r, err)
	}
}

func TestDirectories(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"..data/sink.yaml": sinkYAML, "sub/relay.JSON": relayJSON, ".sink.yaml.swp": "invalid: [",
		"README.md": "invalid: [", "kustomization.yaml": "resources: []",
	} {
		path := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	link := filepath.Join(t.TempDir(), "link")
	err := errors.Join(os.Symlink("..data/sink.yaml", filepath.Join(dir, "sink.yaml")), os.Symlink(dir, link))
	if err != nil {
		t.Fatal(err)
	}
	r, err := loadText("", link, filepath.Join(link, "sink.yaml"))
	assertSinkAndRelay(t, "a linked directory", r, err)
	if err == nil && (len(r.Notices) != 1 || !strings.Contains(r.Notices[0], "kustomization.yaml:1: skipped")) {
		t.Errorf("notices: actual %q, expected one for kustomization.yaml", r.Notices)
	}
}

func TestDefaults(t *testing.T) {
	for _, test := range []struct {
		manifests string
		expected  delivery.Policy
	}{
		{editManifests("    backoffDelay: PT3S\n", ""), delivery.Policy{
			Retries: 10, Delay: 200 * time.Millisecond, MaxDelay: time.Hour, MaxRetryAfter: 10 * time.Minute,
		}},
		{editManifests("PT3S", "P1DT0.05S\n    retry: 0"), delivery.Policy{
			Delay: 24*time.Hour + 50*time.Millisecond, MaxDelay: 24*time.Hour + 50*time.Millisecond,
			MaxRetryAfter: 10 * time.Minute,
		}},
		{editManifests("PT3S", "PT0S\n    backoffPolicy: linear\n    backoffMax: PT1M\n    retryAfterMax: PT0S"),
			delivery.Policy{
				Retries: 10, Linear: true, MaxDelay: time.Minute,
			}},
	} {
		r, err := loadText(test.manifests)
		if err != nil {
			t.Fatal(err)
		}
		relay := r.Relays[0]
		if actual := relay.Settings.Policy; !reflect.DeepEqual(actual, test.expected) {
			t.Errorf("actual %+v, expected %+v", actual, test.expected)
		}
		actual := fmt.Sprint(relay.MaxInFlight(), relay.Settings.AttemptTimeout, r.Sinks[0].Settings.WriteTimeout)
		if actual != "100 30s 30s" {
			t.Errorf("defaults: actual %q, expected 100 30s 30s", actual)
		}
	}
}

func TestErrorsNameTheFileResourceFieldAndFix(t *testing.T) {
	const sink, relay = "KafkaSink default/dls: ", "Relay default/orders: "
	addSinkField := func(field string) string { return editManifests("  topic:", "  "+field+"\n  topic:") }
	setDeliveryField := func(field string) string { return editManifests("backoffDelay: PT3S", field) }
	addAnnotation := func(text string) string {
		return editManifests("  name: dls\n", "  name: dls\n  annotations: {"+text+"}\n")
	}
	for _, test := range []struct{ manifests, expected string }{
		{setDeliveryField("backoffDelay: 3s"),
			`standard input:20: ` + relay + `spec.delivery.backoffDelay: "3s" is not an ISO 8601 duration: write PT3S`},
		{setDeliveryField("backoffDelay: 1m30s"), "write PT1M30S"},
		{setDeliveryField("backoffDelay: 200ms"), "write PT0.2S"},
		{setDeliveryField("backoffDelay: 3"),
			"spec.delivery.backoffDelay: must be an ISO 8601 duration: write PT3S if you mean seconds"},
		{setDeliveryField("backoffDelay: pt0,5s"), "write PT0.5S"},
		{setDeliveryField("backoffDelay: P3S"), "write PT3S"},
		{setDeliveryField("backoffDelay: 2d"), "write P2D"},
		{setDeliveryField("backoffDelay: PT"), "is not an ISO 8601 duration"},
		{setDeliveryField("backoffDelay: PT1S2S"), "is not an ISO 8601 duration"},
		{setDeliveryField("backoffDelay: -PT1S"), "must not be negative"},
		{setDeliveryField("backoffMax: P999999999999Y"),
			"spec.delivery.backoffMax: is P999999999999Y: it must be at most a year"},
		{setDeliveryField("timeout: PT0S"), "spec.delivery.timeout: is PT0S: it must be at least PT0.001S"},
		{setDeliveryField("retry: -1"), "spec.delivery.retry: is -1: it must be at least 0"},
		{setDeliveryField(`retry: "3"`), "spec.delivery.retry: must be an integer"},
		{setDeliveryField("retries: 3"),
			"standard input:20: " + relay + "spec.delivery.retries: unknown field: the fields here are deadLetterSink, retry,"},
		{setDeliveryField("backoffPolicy: Linear"),
			`spec.delivery.backoffPolicy: is "Linear": it must be exponential or linear`},
		{setDeliveryField("format: structured"), "it must be binary or json"},
		{addSinkField("contentmode: binary"), "standard input:7: " + sink + "spec.contentmode: unknown field"},
		{addSinkField("contentMode: json"), "spec.contentMode: is \"json\": it must be binary or structured"},
		{addSinkField("numPartitions: 0"), "spec.numPartitions: is 0"},
		{addSinkField("replicationFactor: 99999"), "spec.replicationFactor: must be an integer up to 32767"},
		{addSinkField("auth: {secret: {ref: {}}}"), "spec.auth.secret.ref.name: is required"},
		{addSinkField("auth: {secret: {ref: {name: s}}}") +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {protocol: 'u:secret'}}",
			`Secret default/s: key "protocol" must be`},
		{addSinkField("auth: {secret: {ref: {name: s}}}") +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: 'u:secret'}}",
			"in base64 under data"},
		{addSinkField("topic: twice"),
			`standard input: not valid YAML or JSON: line 8: mapping key "topic" already defined at line 7`},
		{addAnnotation("kafkasink.dev/nonsense: x"),
			"standard input:5: " + sink + "metadata.annotations[kafkasink.dev/nonsense]: is not a known annotation"},
		{addAnnotation("kafkasink.dev/write-deadline: soon"),
			"metadata.annotations[kafkasink.dev/write-deadline]: is \"soon\""},
		{addAnnotation("kafkasink.dev/write-deadline: 30"),
			"metadata.annotations[kafkasink.dev/write-deadline]: must be a string: put it in quotes"},
		{editManifests("deadletters", "dead letters"), `spec.topic: "dead letters" is not a valid topic name`},
		{editManifests("deadletters", "a.relay-queue"), "has a reserved suffix"},
		{editManifests("deadletters", "1.10"), "spec.topic: must be a string: put it in quotes"},
		{editManifests("deadletters", strings.Repeat("x", 240)), relay + "spec.topicPrefix: is required"},
		{editManifests("  topic: deadletters\n", ""), "standard input:6: " + sink + "spec.topic: is required"},
		{editManifests("b:9092", "b"),
			`standard input:10: ` + sink + `spec.bootstrapServers[1]: "b" is not a broker's address`},
		{editManifests("\n    - a:9092\n    - b:9092", " a:9092"), "spec.bootstrapServers: must be a list"},
		{editManifests("name: dls\n", "name: DLS\n"), `metadata.name: "DLS" is not a valid name`},
		{editManifests("namespace:", "namespce:"), "metadata.namespce: unknown field"},
		{editManifests("v1alpha1", "v1"), `apiVersion: is "eventing.knative.dev/v1": write eventing.knative.dev/v1alpha1`},
		{editManifests("kafkasink.dev/v1alpha1", "eventing.knative.dev/v1alpha1"), "write kafkasink.dev/v1alpha1"},
		{editManifests("kind: KafkaSink", "kind: Kafkasinks"), "write KafkaSink"},
		{editManifests("kind: KafkaSink", "kind:\u00a0KafkaSink"), "non-breaking space"},
		{"```yaml\n" + sinkAndRelayYAML + "```", "Markdown"},
		{editManifests("kind: Relay", "kind: Relai"), "the only kind in kafkasink.dev is Relay"},
		{editManifests("http://orders/in", "'http://[2001:db8::1%25é]/'"), "spec.subscriber.uri: is not a valid URL"},
		{editManifests("http://orders/in", "orders/in"), "spec.subscriber.uri: must be an absolute URL"},
		{editManifests("http://orders/in", "http://u:secret@a b/"), "spec.subscriber.uri: is not a valid URL"},
		{editManifests("\n    uri: http://orders/in", " http://orders/in"),
			"spec.subscriber: must be a mapping with the fields ref, uri"},
		{editManifests("uri: http://orders/in", "ref: {apiVersion: kafkasink.dev/v1alpha1, kind: Relay, name: orders}"),
			"is this Relay itself"},
		{editManifests("name: dls}", "name: other}"),
			"spec.delivery.deadLetterSink.ref.name: there is no KafkaSink default/other"},
		{editManifests("name: dls}", "name: dls, namespace: other}"), "must be in the Relay's namespace"},
		{sinkAndRelayYAML[:strings.Index(sinkAndRelayYAML, "    deadLetterSink")],
			"spec.delivery.deadLetterSink: is required"},
		{sinkAndRelayYAML + "---\n" + sinkYAML, "metadata.name: is defined twice; the other is at standard input:1"},
		{sinkAndRelayYAML + "---\n" + strings.Replace(relayYAML, "name: orders", "name: other", 1) +
			"  topicPrefix: deadletters.default.orders", "is also the prefix of Relay default/orders"},
		{editManifests("  topic", "\ttopic"), "line 7 has a tab"},
		{"plain text", "is not a resource"},
		{strings.Repeat("[", 50) + strings.Repeat("]", 50), "nested at most 8 deep"},
		{editManifests("name: dls\n", `name: "\e[2J"`+"\n"), "KafkaSink default/"},
	} {
		_, err := loadText(test.manifests)
		if err == nil || !strings.Contains(err.Error(), test.expected) ||
			strings.ContainsAny(err.Error(), "\x1b\n") || strings.Contains(err.Error(), "u:secret") {
			t.Errorf("actual %v\nexpected one line with %s", err, test.expected)
		}
	}
}

func TestClusterOnlyReferencesAreValid(t *testing.T) {
	for _, test := range []struct{ manifests, expected string }{
		{editManifests("uri: http://orders/in", "ref: {apiVersion: v1, kind: Service, name: s}"),
			"spec.subscriber.ref: from files, only"},
		{editManifests("uri: http://orders/in", "{uri: 'http://a', audience: a}"),
			"spec.subscriber.audience: needs a Kubernetes"},
		{editManifests("  topic:", "  auth: {secret: {ref: {name: s}}}\n  topic:"), "there is no Secret default/s"},
	} {
		r, err := loadText(test.manifests)
		if err != nil || len(r.NeedsCluster) != 1 || !strings.Contains(r.NeedsCluster[0], test.expected) {
			t.Errorf("actual %+v and error %v, expected %s", r, err, test.expected)
		}
	}
}

func TestKnativeWarnings(t *testing.T) {
	const sink, retry = "deadLetterSink: {uri: 'http://d'}", "retry: 3"
	newResource := func(kind, class, delivery string) string {
		return fmt.Sprintf("---\n{apiVersion: eventing.knative.dev/v1, kind: %s, "+
			"metadata: {name: x, annotations: {eventing.knative.dev/broker.class: '%s'}}, "+
			"spec: {broker: x, delivery: %s}}\n",
			kind, class, delivery)
	}
	pattern := regexp.MustCompile(`(Broker|Trigger) default/x: spec.delivery: has no (?:dead-letter )?(sink|retries)`)
	validDelivery := "{" + sink + ", " + retry + "}"
	for _, test := range []struct{ manifests, expected string }{
		{newResource("Broker", "Kafka", validDelivery) + newResource("Trigger", "", "null"), ""},
		{newResource("Broker", "Kafka", "null"), "Broker/sink"},
		{newResource("Broker", "Kafka", "{"+sink+"}") + newResource("Trigger", "", "null"),
			"Broker/retries Trigger/retries"},
		{newResource("Broker", "Kafka", validDelivery) + newResource("Trigger", "", "{"+retry+"}"), "Trigger/sink"},
		{newResource("Broker", "MTChannelBasedBroker", validDelivery) + newResource("Trigger", "", "{"+retry+"}"), ""},
		{newResource("Trigger", "", "{retry: 0}"), "Trigger/sink Trigger/retries"},
		{newResource("Trigger", "", "null"), "Trigger/sink"},
	} {
		r, err := loadText(test.manifests)
		if err != nil {
			t.Fatal(err)
		}
		var actual []string
		for _, warning := range r.Warnings {
			match := pattern.FindStringSubmatch(warning)
			if match == nil {
				t.Fatalf("unexpected warning: %s", warning)
			}
			actual = append(actual, match[1]+"/"+match[2])
		}
		if strings.Join(actual, " ") != test.expected {
			t.Errorf("%s: actual %q, expected %s", test.manifests, r.Warnings, test.expected)
		}
	}
}

// FuzzLoad checks that every accepted manifest has a dead-letter sink and a valid retry policy.
func FuzzLoad(f *testing.F) {
	f.Add(sinkAndRelayYAML)
	f.Add(sinkJSON + relayJSON)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := loadText(text)
		if err != nil {
			return
		}
		for _, relay := range r.Relays {
			policy := relay.Settings.Policy
			lastDelay, _ := policy.NextDelay(policy.Retries, 0)
			if relay.DeadLetterSink == nil || lastDelay < 0 || policy.MaxDelay <= 0 {
				t.Fatalf("actual: accepted %+v, expected an error", relay.Spec)
			}
		}
	})
}
