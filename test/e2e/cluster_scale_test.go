//go:build cluster

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// TestScale is a benchmark for `make bench-cluster`. It fails only if the resources do not become Ready.
func TestScale(t *testing.T) {
	n := newTenant(t)
	subscriber := n.newUnstartedSubscriber(respondWith(http.StatusAccepted))
	subscriber.Start()
	n.apply(n.newSinkManifest(createTopicSpec))
	n.waitUntilReady(sinkKind, "dls")
	measureMemory := func() (mebibytes []int) {
		<-time.After(25 * time.Second) // two health check intervals, and the garbage collections that they cause
		for _, pod := range n.listPods() {
			replica := &process{t: t, adminAddr: pod.Status.PodIP + ":9090"}
			mebibytes = append(mebibytes, replica.getMetric("process_resident_memory_bytes")>>20)
		}
		return mebibytes
	}
	t.Logf("one KafkaSink: resident MiB of each replica %v", measureMemory())

	measureCreation := func(kind schema.GroupVersionKind, count, existingCount int, newManifest func(i int) string) {
		start := time.Now()
		for i := range count {
			n.apply(newManifest(i))
		}
		applyDuration := time.Since(start)
		waitUntil(t, "all resources are Ready", func() bool {
			<-time.After(500 * time.Millisecond) // faster polling would dominate the load
			list, err := n.getResourceClient(kind, "").List(t.Context(), metav1.ListOptions{})
			requireNoError(t, err)
			readyCount := 0
			for _, o := range list.Items {
				conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
				readyCount += strings.Count(fmt.Sprint(conditions), "status:True type:Ready]")
			}
			return readyCount == existingCount+count
		})
		elapsed := time.Since(start)
		t.Logf("%d more %ss: applied in %.1f s, all Ready after %.1f s; resident MiB of each replica %v", count, kind.Kind,
			applyDuration.Seconds(), elapsed.Seconds(), measureMemory())
	}
	measureCreation(sinkKind, 500, 1, func(i int) string {
		replacer := strings.NewReplacer("name: dls", fmt.Sprint("name: sink-", i), n.topic, fmt.Sprint(n.topic, "-", i))
		return replacer.Replace(n.newSinkManifest(createTopicSpec))
	})
	measureCreation(relayKind, 100, 0, func(i int) string {
		return strings.Replace(newRelayManifest(subscriber.URL, ""), "name: orders", fmt.Sprint("name: relay-", i), 1)
	})
}

// TestScaleOfSecurity is a benchmark of the CPU time that TLS and OIDC add to each event.
func TestScaleOfSecurity(t *testing.T) {
	const senderCount, eventsPerSender = 64, 2000
	n := newTenant(t)
	_, tlsConfig := n.createServerCertificate()
	n.apply(n.newSinkManifest(createTopicSpec), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: sender}}")
	host := n.listPods()[0].Status.PodIP
	replica, client := &process{t: t, adminAddr: host + ":9090"}, &fasthttp.Client{TLSConfig: tlsConfig}
	body := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 1013))

	measureCPUTime := func(name, baseURL, authorization string) {
		initialCPUSeconds := replica.getMetricValue("process_cpu_seconds_total")
		var sending errgroup.Group
		for sender := range senderCount {
			sending.Go(func() error {
				var request fasthttp.Request
				var response fasthttp.Response
				request.SetRequestURI(baseURL + n.getSinkPath())
				request.Header.SetMethod(http.MethodPost)
				request.Header.SetContentType("application/json")
				for _, header := range []string{
					"ce-specversion: 1.0", "ce-id: 1", "ce-source: /e2e", "ce-type: t", fmt.Sprint("ce-partitionkey: ", sender),
					authorization,
				} {
					name, value, _ := strings.Cut(header, ": ")
					request.Header.Set(name, value)
				}
				request.SetBodyString(body)
				for range eventsPerSender {
					err := client.Do(&request, &response)
					if err != nil || response.StatusCode() != http.StatusAccepted {
						return errors.Join(err, fmt.Errorf("status %d: %s", response.StatusCode(), response.Body()))
					}
				}
				return nil
			})
		}
		requireNoError(t, sending.Wait())
		t.Logf("%s: %.1f µs of CPU for an event", name,
			(replica.getMetricValue("process_cpu_seconds_total")-initialCPUSeconds)*1e6/(senderCount*eventsPerSender))
	}
	n.setFeatures("transport-encryption: permissive")
	n.waitForStatus(sinkKind, "dls", "has both addresses", func(s v1alpha1.Status, ready *knative.Condition) bool {
		return ready.IsTrue() && len(s.Addresses) == 2
	})
	for _, name := range []string{"warm-up", "plain"} {
		measureCPUTime(name, "http://"+host+":8080", "authorization: none")
	}
	measureCPUTime("TLS", "https://"+host+":8443", "authorization: none")
	n.setFeatures("transport-encryption: permissive, authentication-oidc: enabled")
	measureCPUTime("TLS and OIDC", "https://"+host+":8443",
		n.createToken(n.namespace, "sender", *n.waitForPolicyStatus("allow-same-namespace").Address.Audience))
}
