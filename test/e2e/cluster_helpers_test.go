//go:build cluster

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	knative "knative.dev/pkg/apis"
	"sigs.k8s.io/yaml"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// The TestCluster tests run sequentially in a pod that cluster/suite.sh starts.

const (
	systemNamespace = "knative-eventing"
	serviceHost     = "kafka-sink-ingress.knative-eventing.svc.cluster.local"
)

var (
	sinkKind, relayKind = v1alpha1.KafkaSinkKind, v1alpha1.RelayKind

	getRESTConfig = sync.OnceValue(func() *rest.Config {
		config, err := rest.InClusterConfig()
		if err != nil {
			panic(err)
		}
		config.QPS, config.Burst = 500, 500
		return config
	})
)

// tenant is a test's namespace.
type tenant struct {
	*fixture
	namespace, podIP string
	kube             kubernetes.Interface
	dynamic          dynamic.Interface
}

func newTenant(t *testing.T) *tenant {
	name := fmt.Sprint("e2e-", strconv.FormatInt(time.Now().UnixMicro(), 36))
	n := &tenant{
		fixture: newFixtureIn(t, name, name), namespace: name, kube: kubernetes.NewForConfigOrDie(getRESTConfig()),
		dynamic: dynamic.NewForConfigOrDie(getRESTConfig()),
	}
	hostname, _ := os.Hostname()
	pod, err := n.kube.CoreV1().Pods("default").Get(t.Context(), hostname, metav1.GetOptions{})
	requireNoError(t, err)
	n.podIP = pod.Status.PodIP
	n.apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}")
	return n
}

func (n *tenant) getResourceClient(kind schema.GroupVersionKind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if kind.Kind == "Namespace" || strings.HasPrefix(kind.Kind, "Cluster") {
		return n.dynamic.Resource(resource)
	}
	return n.dynamic.Resource(resource).Namespace(cmp.Or(namespace, n.namespace))
}

// tryApply applies the documents, and removes them when the test ends.
func (n *tenant) tryApply(manifests string, dryRun ...string) error {
	for document := range strings.SplitSeq("\n"+manifests, "\n---\n") {
		var o unstructured.Unstructured
		requireNoError(n.t, yaml.Unmarshal([]byte(document), &o.Object))
		if len(o.Object) == 0 {
			continue
		}
		resource := n.getResourceClient(o.GroupVersionKind(), o.GetNamespace())
		options := metav1.ApplyOptions{FieldManager: "e2e", Force: true, DryRun: dryRun}
		if _, err := resource.Apply(n.t.Context(), o.GetName(), &o, options); err != nil {
			return err
		}
		if o.GetName() != "config-features" {
			n.t.Cleanup(func() { _ = resource.Delete(context.Background(), o.GetName(), metav1.DeleteOptions{}) })
		}
	}
	return nil
}

func (n *tenant) apply(manifests ...string) {
	n.t.Helper()
	requireNoError(n.t, n.tryApply(strings.Join(manifests, "\n---\n")))
}

func (n *tenant) delete(kind schema.GroupVersionKind, name string) {
	n.t.Helper()
	requireNoError(n.t, n.getResourceClient(kind, "").Delete(n.t.Context(), name, metav1.DeleteOptions{}))
	waitUntil(n.t, name+" is deleted", func() bool {
		_, err := n.getResourceClient(kind, "").Get(n.t.Context(), name, metav1.GetOptions{})
		return err != nil
	})
}

// setFeatures sets config-features until the test ends.
func (n *tenant) setFeatures(data string) {
	n.t.Helper()
	n.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-features, namespace: knative-eventing}, data: {" +
		data + "}}")
	n.t.Cleanup(func() {
		_, _ = n.kube.CoreV1().ConfigMaps(systemNamespace).Update(context.Background(),
			&corev1.ConfigMap{Name: "config-features"}, metav1.UpdateOptions{})
	})
}

// waitForStatus waits for a status of the current generation for which isExpected returns true.
func (n *tenant) waitForStatus(
	kind schema.GroupVersionKind, name, description string, isExpected func(v1alpha1.Status, *knative.Condition) bool,
) v1alpha1.Status {
	n.t.Helper()
	var resource struct {
		Status v1alpha1.Status `json:"status"`
	}
	isReached := false
	defer func() {
		if !isReached {
			n.t.Logf("the last status of %s %s: %+v", kind.Kind, name, resource.Status)
		}
	}()
	waitUntil(n.t, fmt.Sprint(kind.Kind, " ", name, " ", description), func() bool {
		o, err := n.getResourceClient(kind, "").Get(n.t.Context(), name, metav1.GetOptions{})
		requireNoError(n.t, err)
		resource.Status = v1alpha1.Status{}
		requireNoError(n.t, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &resource))
		ready := resource.Status.GetCondition(knative.ConditionReady)
		isReached = resource.Status.ObservedGeneration == o.GetGeneration() && ready != nil &&
			isExpected(resource.Status, ready)
		return isReached
	})
	return resource.Status
}

func (n *tenant) waitUntilReady(kind schema.GroupVersionKind, name string) v1alpha1.Status {
	n.t.Helper()
	return n.waitForStatus(kind, name, "is Ready", func(_ v1alpha1.Status, ready *knative.Condition) bool {
		return ready.IsTrue()
	})
}

// waitUntilNotReady waits for reason in the Ready condition and in an Event. Both messages must contain expectedText.
func (n *tenant) waitUntilNotReady(kind schema.GroupVersionKind, name, reason, expectedText string) {
	n.t.Helper()
	status := n.waitForStatus(kind, name, "has reason "+reason, func(_ v1alpha1.Status, ready *knative.Condition) bool {
		return ready.IsFalse() && ready.Reason == reason
	})
	assertContains(n.t, status.GetCondition(knative.ConditionReady).Message, expectedText)
	n.waitForEvent(n.namespace, name, reason, expectedText)
}

// waitForEvent waits for an Event whose message contains text, and returns the message.
func (n *tenant) waitForEvent(namespace, name, reason, text string) (message string) {
	n.t.Helper()
	waitUntil(n.t, "there is an Event "+reason, func() bool {
		events, err := n.kube.CoreV1().Events(namespace).List(n.t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		requireNoError(n.t, err)
		for _, e := range events.Items {
			if strings.Contains(e.Message, text) {
				message = e.Message
			}
		}
		return message != ""
	})
	return message
}

func (n *tenant) listPods() []corev1.Pod {
	pods, err := n.kube.CoreV1().Pods(systemNamespace).List(n.t.Context(),
		metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=kafkasink"})
	requireNoError(n.t, err)
	return pods.Items
}

// postToEachPod posts r to every replica, and fails the test unless each response has expectedStatus.
func (n *tenant) postToEachPod(path string, r request, expectedStatus int) (body string) {
	n.t.Helper()
	pods := n.listPods()
	assertEqual(n.t, "replicas", len(pods), 2)
	for _, pod := range pods {
		body = (&process{t: n.t, addr: pod.Status.PodIP + ":8080"}).post(path, r, expectedStatus).body
	}
	return body
}

func (n *tenant) getSinkPath() string  { return "/" + n.namespace + "/dls" }
func (n *tenant) getRelayPath() string { return "/relay/" + n.namespace + "/orders" }

func (n *tenant) listen() net.Listener {
	listener, err := net.Listen("tcp", n.podIP+":0")
	requireNoError(n.t, err)
	return listener
}

// newUnstartedSubscriber returns an unstarted subscriber on an address that other pods can reach.
func (n *tenant) newUnstartedSubscriber(handler func(http.ResponseWriter, subscriberRequest)) *subscriber {
	s := newUnstartedSubscriber(n.t, handler)
	_ = s.Listener.Close()
	s.Listener = n.listen()
	return s
}

// createService starts s, creates a Service for it, and waits until the Service accepts connections.
func (n *tenant) createService(name string, s *subscriber) {
	n.t.Helper()
	s.Start()
	n.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
 metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{name: http, port: %d}]}`,
		name, n.podIP, s.Listener.Addr().(*net.TCPAddr).Port))
	waitUntil(n.t, "the Service accepts connections", func() bool {
		conn, err := net.DialTimeout("tcp", name+"."+n.namespace+".svc.cluster.local:80", time.Second)
		return err == nil && conn.Close() == nil
	})
}

// replaceURIWithRef makes a Relay's manifest use a ref instead of the uri "".
func replaceURIWithRef(manifest, ref string) string {
	return strings.Replace(manifest, `{uri: ""}`, "{ref: "+ref+"}", 1)
}

// postURL sends a minimal event with client, and returns the response status, or 0 if there is no response.
func postURL(client *http.Client, url, id string) (int, error) {
	body := fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/e2e","type":"t","partitionkey":%[1]q}`, id)
	response, err := client.Post(url, envelopeType, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
