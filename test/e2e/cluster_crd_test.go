//go:build cluster

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/config/manifest"
)

func TestClusterCRDValidationMatchesCheck(t *testing.T) {
	n := newTenant(t)
	n.topic, n.broker = "TOPIC", "BROKER:1"
	const uri = "http://shop"
	defaultManifests := n.newSinkManifest("") + newRelayManifest(uri, "")
	replaceText := func(old, replacement string) string { return strings.Replace(defaultManifests, old, replacement, 1) }
	buildWithSinkSpec := func(fields string) string { return n.newSinkManifest(fields) }
	buildWithDelivery := func(fields string) string { return n.newSinkManifest("") + newRelayManifest(uri, fields) }
	buildWithRelaySpec := func(field string) string { return n.newSinkManifest("") + newRelayManifest(uri, "", field) }
	buildWithSubscriber := func(destination string) string { return replaceText(`{uri: "`+uri+`"}`, destination) }
	const service = "ref: {apiVersion: v1, kind: Service, name: s}"

	valid := []string{
		defaultManifests, buildWithSinkSpec("numPartitions: 1"), buildWithSinkSpec("replicationFactor: 32767"),
		buildWithSinkSpec("contentMode: structured"), buildWithSinkSpec("auth: {}"),
		buildWithSinkSpec("auth: {secret: {ref: {name: s}}}"),
		replaceText("BROKER:1", "a:1, PLAINTEXT://b:65535,"), replaceText("BROKER:1", "[::1]:9092"),
		replaceText("TOPIC", "a.relay"),
		buildWithDelivery("retry: 0, backoffPolicy: linear, format: json"), buildWithRelaySpec("maxInFlight: 1"),
		buildWithRelaySpec("topicPrefix: a.b"), buildWithRelaySpec("reply: {" + service + "}"),
		buildWithRelaySpec("maxRate: 0.001"), buildWithRelaySpec("maxRate: 5"), buildWithRelaySpec("maxBacklog: 1"),
		buildWithRelaySpec("paused: true"), buildWithRelaySpec("ordering: key"), buildWithRelaySpec("holdOnOutage: PT0S"),
		buildWithRelaySpec("holdOnOutage: P1D"),
		buildWithSubscriber("{" + service + ", uri: /path}"),
		buildWithSubscriber("{uri: 'HTTPS://u:p@shop:8443/a?b', audience: a}"),
	}
	invalid := []string{
		buildWithSinkSpec("numPartitions: 0"), buildWithSinkSpec("replicationFactor: 32768"),
		buildWithSinkSpec("contentMode: json"),
		buildWithSinkSpec("contentMode: ''"), buildWithSinkSpec("invalid: 1"),
		buildWithSinkSpec("auth: {secret: {ref: {name: ''}}}"), buildWithSinkSpec("numPartitions: '3'"),
		buildWithDelivery("retry: -1"), buildWithDelivery("backoffPolicy: Linear"), buildWithDelivery("format: structured"),
		buildWithDelivery("retries: 1"), buildWithDelivery("backoffDelay: 3"),
		buildWithRelaySpec("maxInFlight: 0"), buildWithRelaySpec("topicPrefix: 'a b'"),
		buildWithRelaySpec("topicPrefix: " + strings.Repeat("x", 238)), buildWithRelaySpec("reply: {}"),
		buildWithRelaySpec("maxRate: 0"), buildWithRelaySpec("maxRate: 0.0009"), buildWithRelaySpec("maxBacklog: 0"),
		buildWithRelaySpec("paused: 1"), buildWithRelaySpec("ordering: Key"), buildWithRelaySpec("ordering: ''"),
		buildWithRelaySpec("holdOnOutage: 10m"), buildWithRelaySpec("holdOnOutage: P2Y"),
		buildWithSubscriber("{}"), buildWithSubscriber("{uri: shop}"), buildWithSubscriber("{uri: 'ftp://shop'}"),
		buildWithSubscriber("{uri: 'http://:80'}"), buildWithSubscriber("{uri: 'http://a b'}"),
		buildWithSubscriber("{" + service + ", uri: 'http://shop'}"), buildWithSubscriber("{" + service + ", uri: '%zz'}"),
		buildWithSubscriber("{ref: {kind: Service, name: s}}"), buildWithSubscriber("{uri: 'https://shop', CACerts: x}"),
		buildWithSubscriber("{ref: {apiVersion: kafkasink.dev/v1alpha1, kind: Relay, name: orders}}"),
		replaceText("kind: KafkaSink, name", "kind: Broker, name"), replaceText("name: dls}}", "name: dls}, uri: /x}"),
	}
	for _, topic := range []string{"''", "'a b'", "'..'", "a.relay-retry", "a.outcomes", strings.Repeat("x", 250)} {
		invalid = append(invalid, replaceText("TOPIC", topic))
	}
	for _, broker := range []string{"", ",", "a", "a:0", "a:65536", ":1", "SSL://a:1", "a:1 b:2", "a:1,b"} {
		invalid = append(invalid, replaceText("BROKER:1", broker))
	}
	for _, field := range []string{"backoffDelay", "backoffMax", "timeout", "retryAfterMax"} {
		for _, d := range []string{"PT0.001S", "P1Y", "P1DT2H3M4.5S", "P52W", "PT8784H", "PT0H1S", "''"} {
			valid = append(valid, buildWithDelivery(field+": "+d))
		}
		for _, d := range []string{
			"3s", "P", "PT", "P1DT", "PT1S2S", "-PT1S", "pt1s", "P2Y", "P13M", "PT8785H", "P366DT1S", "PT99999999999999999999H",
		} {
			invalid = append(invalid, buildWithDelivery(field+": "+d))
		}
		for _, zero := range []string{"PT0S", "P0D", "PT0H0.0009S"} {
			if field == "backoffDelay" || field == "retryAfterMax" {
				valid = append(valid, buildWithDelivery(field+": "+zero))
			} else {
				invalid = append(invalid, buildWithDelivery(field+": "+zero))
			}
		}
	}

	for _, text := range valid {
		n.assertValidity(text, true)
	}
	for _, text := range invalid {
		n.assertValidity(text, false)
	}
	if err := n.tryApply(buildWithDelivery("backoffDelay: 3s"), metav1.DryRunAll); err != nil {
		assertContains(t, err.Error(), "write PT3S")
	}
}

// assertValidity asserts that the manifest loader and the CRDs both accept text, or both reject it.
func (n *tenant) assertValidity(text string, expected bool) {
	n.t.Helper()
	source, err := manifest.NewSource([]string{manifest.Stdin}, strings.NewReader(text))
	requireNoError(n.t, err)
	_, checkErr := source.Load()
	crdErr := n.tryApply(text, metav1.DryRunAll)
	if (checkErr == nil) != expected || (crdErr == nil) != expected {
		n.t.Errorf("expected valid=%t for:\n%s\nactual loader error: %v\nactual CRD error: %v", expected, text,
			checkErr, crdErr)
	}
}

func TestClusterImmutableFields(t *testing.T) {
	n := newTenant(t)
	const uri = "http://shop.invalid"
	n.apply(n.newSinkManifest("numPartitions: 1"), newRelayManifest(uri, ""))
	for _, changed := range []string{
		n.newSinkManifest("numPartitions: 2"), n.newSinkManifest(""), n.newSinkManifest(createTopicSpec),
		strings.Replace(n.newSinkManifest("numPartitions: 1"), "topic: ", "topic: x", 1),
		newRelayManifest(uri, "", "topicPrefix: other"),
		strings.Replace(newRelayManifest(uri, ""), "name: dls", "name: other", 1),
	} {
		if err := n.tryApply(changed, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), "immutable") {
			t.Errorf("applying %s\nactual error %v, expected one about an immutable field", changed, err)
		}
	}
	n.apply(n.newSinkManifest("numPartitions: 1, contentMode: structured"), newRelayManifest(uri+"/new", "retry: 1"))
}
