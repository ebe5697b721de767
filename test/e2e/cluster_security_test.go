//go:build cluster

package e2e

import (
	"crypto/md5"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/testutil/authtest"
)

func (n *tenant) createToken(namespace, account, audience string) string {
	n.t.Helper()
	issued, err := n.kube.CoreV1().ServiceAccounts(namespace).CreateToken(n.t.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}}},
		metav1.CreateOptions{})
	requireNoError(n.t, err)
	return "authorization: Bearer " + issued.Status.Token
}

// waitForPolicyStatus waits until the sink is Ready, and its EventPoliciesReady message or its policy list contains
// expectedText.
func (n *tenant) waitForPolicyStatus(expectedText string) v1alpha1.Status {
	n.t.Helper()
	return n.waitForStatus(sinkKind, "dls", "has the policy "+expectedText,
		func(s v1alpha1.Status, ready *knative.Condition) bool {
			return ready.IsTrue() &&
				strings.Contains(fmt.Sprint(s.GetCondition("EventPoliciesReady").Message, s.Policies), expectedText)
		})
}

// createServerCertificate installs a new server certificate, and returns it with a TLS configuration that trusts only
// it.
func (n *tenant) createServerCertificate() (string, *tls.Config) {
	n.t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(serviceHost, nil, nil)
	requireNoError(n.t, err)
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret,
 metadata: {name: kafka-sink-ingress-server-tls, namespace: knative-eventing},
 stringData: {tls.crt: %q, tls.key: %q, ca.crt: %[1]q}}`, chain, key))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	return string(chain), &tls.Config{RootCAs: roots, ServerName: serviceHost}
}

func newPolicyManifest(name, spec string) string {
	return "{apiVersion: eventing.knative.dev/v1alpha1, kind: EventPolicy, metadata: {name: " + name +
		"}, spec: {" + spec + "}}"
}

func TestClusterOIDCAndEventPolicies(t *testing.T) {
	n := newTenant(t)
	n.setFeatures("authentication-oidc: enabled")
	n.apply(n.newSinkManifest(createTopicSpec), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: sender}}")
	audience, path := *n.waitForPolicyStatus("allow-same-namespace").Address.Audience, n.getSinkPath()
	assertEqual(t, "audience", audience, "eventing.knative.dev/kafkasink/"+n.namespace+"/dls")
	sameNamespaceToken := n.createToken(n.namespace, "sender", audience)
	otherNamespaceToken := n.createToken("default", "e2e", audience)

	n.postToEachPod(path, newBinaryRequest(), http.StatusUnauthorized)
	n.postToEachPod(path, newBinaryRequest("authorization: Bearer invalid"), http.StatusUnauthorized)
	n.postToEachPod(path, newBinaryRequest(n.createToken(n.namespace, "sender", audience+"-other")),
		http.StatusUnauthorized)
	n.postToEachPod(path, newBinaryRequest(otherNamespaceToken), http.StatusForbidden)
	n.postToEachPod(path, newBinaryRequest(sameNamespaceToken), http.StatusAccepted)

	n.setFeatures("authentication-oidc: enabled, default-authorization-mode: deny-all")
	n.waitForPolicyStatus("deny-all")
	n.postToEachPod(path, newBinaryRequest(sameNamespaceToken), http.StatusForbidden)
	n.setFeatures("authentication-oidc: enabled, default-authorization-mode: allow-all")
	n.waitForPolicyStatus("allow-all")
	n.postToEachPod(path, newBinaryRequest(otherNamespaceToken), http.StatusAccepted)
	n.setFeatures("authentication-oidc: 'off'") // an invalid value is ignored
	n.waitForEvent(systemNamespace, "config-features", "InvalidFeatures", "authentication-oidc")
	n.postToEachPod(path, newBinaryRequest(), http.StatusUnauthorized)

	n.apply(newPolicyManifest("unrelated",
		"to: [{selector: {apiVersion: eventing.knative.dev/v1, kind: KafkaSink, matchLabels: {a: b}}}], "+
			"from: [{sub: '*'}]"),
		newPolicyManifest("orders", `to: [{ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}],
 from: [{sub: "system:serviceaccount:default:*"}],
 filters: [{prefix: {type: com.example.}}, {cesql: "id LIKE 'e-%'"}]`))
	assertEqual(t, "policies", len(n.waitForPolicyStatus("orders").Policies), 1)
	n.postToEachPod(path, newBinaryRequest(otherNamespaceToken), http.StatusAccepted)
	n.postToEachPod(path, newBinaryRequest(otherNamespaceToken, "ce-id: other"), http.StatusForbidden)
	n.postToEachPod(path, newBinaryRequest(sameNamespaceToken), http.StatusForbidden)

	// The default mode would allow every sender, so a policy that is not ready must not fall back to it.
	n.apply(newPolicyManifest("orders", "from: [{sub: '*'}], filters: [{cesql: 'id LIKE'}]"))
	n.waitUntilNotReady(sinkKind, "dls", "EventPoliciesNotReady", "authorizes no sender")
	n.waitForStatus(sinkKind, "dls", "is on every replica", func(s v1alpha1.Status, _ *knative.Condition) bool {
		return s.GetCondition("ConfigMapUpdated").IsTrue()
	})
	n.postToEachPod(path, newBinaryRequest(sameNamespaceToken), http.StatusForbidden)
	assertEqual(t, "records", n.countRecords(n.topic), 6)
}

func TestClusterRelayAuthenticatesWithItsServiceAccount(t *testing.T) {
	n := newTenant(t)
	n.setFeatures("authentication-oidc: enabled")
	n.apply(n.newSinkManifest(createTopicSpec), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: sender}}",
		replaceURIWithRef(newRelayManifest("", ""),
			"{apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}"),
		newPolicyManifest("relay-only", `to: [{ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}],
 from: [{ref: {apiVersion: kafkasink.dev/v1alpha1, kind: Relay, name: orders}}]`))
	n.waitForPolicyStatus("relay-only")
	status := n.waitUntilReady(relayKind, "orders")
	assertEqual(t, "account", *status.Auth.ServiceAccountName, "orders-oidc-kafkasink.dev-relay")
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusUnauthorized)
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(n.createToken(n.namespace, "sender", *status.Address.Audience)),
		http.StatusAccepted)
	for _, r := range n.waitForRecords(2) {
		assertEqual(t, "failure attributes of a delivered event", r.formatFailure(), "")
	}
}

// The cluster cannot issue an expired token, so the test runs a separate issuer.
func TestClusterExternalIssuerWithExpiryAndKeyRotation(t *testing.T) {
	n := newTenant(t)
	issuer := authtest.NewIssuer(t, n.listen())
	n.setFeatures("authentication-oidc: enabled, default-authorization-mode: allow-all, oidc-discovery-base-url: '" +
		issuer.URL + "'")
	n.apply(n.newSinkManifest(createTopicSpec))
	audience := *n.waitForPolicyStatus("allow-all").Address.Audience
	newAuthorization := func(lifetime time.Duration) string {
		return "authorization: Bearer " + issuer.IssueToken("someone", audience, lifetime)
	}
	n.postToEachPod(n.getSinkPath(), newBinaryRequest(newAuthorization(time.Hour)), http.StatusAccepted)
	expiredRequest := newBinaryRequest(newAuthorization(-time.Minute))
	assertContains(t, n.postToEachPod(n.getSinkPath(), expiredRequest, http.StatusUnauthorized), "expired")
	issuer.RotateKey()
	for _, pod := range n.listPods() {
		waitUntil(t, "the new key is accepted", func() bool {
			response, _ := sendRawRequest(pod.Status.PodIP+":8080",
				newBinaryRequest(newAuthorization(time.Hour)).serialize(n.getSinkPath()))
			return response.status == http.StatusAccepted
		})
	}
}

func TestClusterTransportEncryption(t *testing.T) {
	n := newTenant(t)
	n.setFeatures("transport-encryption: strict")
	n.apply(n.newSinkManifest(createTopicSpec))
	n.waitUntilNotReady(sinkKind, "dls", "NoServerCertificate", "kafka-sink-ingress-server-tls")

	// rotateCertificate also sends an event to the first address in the status, and trusts only the CA in the status.
	rotateCertificate := func(mode string) v1alpha1.Status {
		chain, tlsConfig := n.createServerCertificate()
		n.setFeatures("transport-encryption: " + mode)
		status := n.waitForStatus(sinkKind, "dls", "has the new CA", func(s v1alpha1.Status, ready *knative.Condition) bool {
			ca := s.Addresses[0].CACerts
			return ready.IsTrue() && ca != nil && *ca == chain && (len(s.Addresses) == 1) == (mode == "strict")
		})
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: tlsConfig}}
		code, err := postURL(client, status.Addresses[0].URL.String(), mode)
		requireNoError(t, err)
		assertEqual(t, "status over TLS", code, http.StatusAccepted)
		return status
	}
	assertEqual(t, "address when strict", rotateCertificate("strict").Address.URL.Scheme, "https")
	assertContains(t, n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusServiceUnavailable), "https")
	assertEqual(t, "address when permissive", rotateCertificate("permissive").Address.URL.Scheme, "http")
	n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
}

func TestClusterTrustBundle(t *testing.T) {
	n := newTenant(t)
	chain, key, err := cert.GenerateSelfSignedCertKey(n.podIP, nil, nil)
	requireNoError(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	requireNoError(t, err)
	subscriber := n.newUnstartedSubscriber(respondWith(http.StatusAccepted))
	subscriber.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	subscriber.Config.ErrorLog = log.New(io.Discard, "", 0)
	subscriber.StartTLS()
	n.apply(n.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, "retry: 0"))
	n.waitUntilReady(relayKind, "orders")
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusAccepted)
	assertContains(t, n.waitForRecords(2)[0].decodeErrorData(t), "certificate")

	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {ca.crt: %q},
 metadata: {name: e2e-bundle, namespace: knative-eventing,
  labels: {networking.knative.dev/trust-bundle: "true"}}}`, chain),
		newRelayManifest(subscriber.URL, "retry: 10"))
	n.waitUntilReady(relayKind, "orders")
	n.postToEachPod(n.getRelayPath(), newBinaryRequestWithID("trusted"), http.StatusAccepted)
	assertEqual(t, "delivered", subscriber.waitForRequest().id, "trusted")
}

func TestClusterEventTypesAreCreated(t *testing.T) {
	n := newTenant(t)
	n.setFeatures("eventtype-auto-create: enabled")
	n.apply(n.newSinkManifest(createTopicSpec))
	n.waitUntilReady(sinkKind, "dls")
	name := fmt.Sprintf("et-dls-%x", md5.Sum([]byte("com.example.order/shop"+n.namespace+"dls")))
	waitUntil(t, "the EventType exists", func() bool {
		n.postToEachPod(n.getSinkPath(), newBinaryRequest("ce-dataschema: http://schema"), http.StatusAccepted)
		kind := schema.GroupVersionKind{Group: "eventing.knative.dev", Version: "v1beta2", Kind: "EventType"}
		created, err := n.getResourceClient(kind, "").Get(t.Context(), name, metav1.GetOptions{})
		if err == nil {
			assertContains(t, fmt.Sprint(created.Object["spec"]), "type:com.example.order", "source:/shop",
				"schema:http://schema", "kind:KafkaSink name:dls")
			assertEqual(t, "owner", created.GetOwnerReferences()[0].Name, "dls")
		}
		return err == nil
	})
}
