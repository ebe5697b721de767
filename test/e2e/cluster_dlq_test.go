//go:build cluster

package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The command receives only a kubeconfig: no in-cluster configuration and no broker address.
func TestClusterDeadLetterToolsNeedOnlyAKubeconfig(t *testing.T) {
	n := newTenant(t)
	var isHealthy atomic.Bool
	subscriber := n.newUnstartedSubscriber(func(w http.ResponseWriter, _ subscriberRequest) {
		if !isHealthy.Load() {
			http.Error(w, "down", http.StatusInternalServerError)
		}
	})
	n.createService("orders", subscriber)
	n.apply(n.newSinkManifest(createTopicSpec+", auth: {secret: {ref: {name: kafka}}}"),
		"{apiVersion: v1, kind: Secret, metadata: {name: kafka}, stringData: {protocol: PLAINTEXT}}",
		replaceURIWithRef(newRelayManifest("", "retry: 0"), "{apiVersion: v1, kind: Service, name: orders}"))
	n.waitUntilReady(relayKind, "orders")
	n.postToEachPod(n.getRelayPath(), newBatchRequest(newEventJSON(1), newEventJSON(2)), http.StatusAccepted)
	n.waitForRecords(4)
	// On loopback, to which a pod must not connect.
	loopbackSubscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	n.postToEachPod(n.getSinkPath(), newEnvelopeRequest(newDeadLetterJSON("local", loopbackSubscriber.URL, 500, "")),
		http.StatusAccepted)
	isHealthy.Store(true)

	kubeconfig, tokenPath := filepath.Join(t.TempDir(), "kubeconfig"), filepath.Join(t.TempDir(), "token")
	config := getRESTConfig()
	writeFile(t, kubeconfig, `{apiVersion: v1, kind: Config, current-context: c,
contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: "`+config.Host+`", certificate-authority: `+config.CAFile+`}}],
users: [{name: u, user: {tokenFile: `+config.BearerTokenFile+`}}]}`)
	requireNoError(t, os.WriteFile(tokenPath, []byte("hunter2"), 0o600))
	sink := n.namespace + "/dls"
	runRemoteCLI := func(exitCode int, stdin string, args ...string) (string, string) {
		t.Helper()
		return runCommand(t, exitCode, stdin, append(args, "--kubeconfig", kubeconfig)...)
	}
	stdout, _ := runRemoteCLI(0, "", "dlq", "causes", sink, "--relay", "orders", "-o", "json")
	assertEqual(t, "count", decodeJSON[[]cause](t, stdout)[0].Count, 4)
	stdout, _ = runRemoteCLI(0, "", "status")
	assertContains(t, stdout, n.namespace+"/orders")
	runRemoteCLI(1, "", "dlq", "replay", sink, "--relay", "orders")
	stdout, _ = runRemoteCLI(0, "y\n", "dlq", "replay", sink, "--relay", "orders")
	assertEqual(t, "result", stdout, "Delivered 2 of 2.\n")
	stdout, _ = runRemoteCLI(0, "", "dlq", "show", sink, "1")
	assertContains(t, stdout, "system:serviceaccount:default:e2e", "delivered", "duplicate")

	_, stderr := runRemoteCLI(1, "", "dlq", "replay", sink, "--to-origin", "--yes")
	assertContains(t, stderr, "loopback")
	subscriber.countRequestsByID()
	runRemoteCLI(0, "", "dlq", "replay", sink, "--to", "http://orders."+n.namespace+".svc.cluster.local", "--token-file",
		tokenPath, "--yes")
	assertEqual(t, "token", subscriber.waitForRequest().Headers["authorization"], "Bearer hunter2")

	console := startProcess(t, "", "console", "--kubeconfig", kubeconfig)
	match := console.waitForOutput(&console.stdout, `(http://\S+)/#token=(\S+)`)
	request, err := http.NewRequest(http.MethodPost, match[1]+"/api/summary",
		strings.NewReader(`{"sink":"`+sink+`","show":"all"}`))
	requireNoError(t, err)
	request.Header.Set("Authorization", "Bearer "+match[2])
	response, err := http.DefaultClient.Do(request)
	requireNoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	requireNoError(t, err)
	assertContains(t, string(body), `"resolved":6`)
	console.stop()
}

func TestClusterDeniesThePodAWSIdentityToTenants(t *testing.T) {
	n := newTenant(t)
	n.apply(n.newSinkManifest(createTopicSpec+", auth: {secret: {ref: {name: kafka}}}"),
		`{apiVersion: v1, kind: Secret, metadata: {name: kafka},
 stringData: {protocol: SASL_SSL, sasl.mechanism: OAUTHBEARER, tokenProvider: MSKAccessTokenProvider}}`)
	n.waitUntilNotReady(sinkKind, "dls", "SecretInvalid", "SINK_AWS_IDENTITY_NAMESPACES")
}

func TestClusterObservabilityIsConfiguredByItsConfigMap(t *testing.T) {
	n := newTenant(t)
	paths := make(chan string, 1000)
	collector := n.newUnstartedSubscriber(func(_ http.ResponseWriter, r subscriberRequest) { paths <- r.path })
	collector.Start()
	n.apply(n.newSinkManifest(createTopicSpec), `{apiVersion: v1, kind: ConfigMap,
 metadata: {name: config-observability, namespace: knative-eventing}, data: {
  metrics-protocol: http/protobuf, metrics-endpoint: "`+collector.URL+`/v1/metrics", metrics-export-interval: 1s,
  tracing-protocol: http/protobuf, tracing-endpoint: "`+collector.URL+`/v1/traces", tracing-sampling-rate: "1"}}`)
	n.waitUntilReady(sinkKind, "dls")
	assertEqual(t, "first export", receiveWithTimeout(t, "metrics", paths), "/v1/metrics")
	n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
	for receiveWithTimeout(t, "spans", paths) != "/v1/traces" {
		n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
	}
}
