//go:build cluster

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	k8stypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/client/injection/ducks/duck/v1/addressable"
	"knative.dev/pkg/injection/clients/dynamicclient"
	"knative.dev/pkg/resolver"
	"knative.dev/pkg/tracker"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestClusterExampleDeliversAndIsAddressable(t *testing.T) {
	n := newTenant(t)
	subscriber := n.newUnstartedSubscriber(func(w http.ResponseWriter, r subscriberRequest) {
		if r.id == "bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	n.createService("shop", subscriber)
	n.apply(strings.NewReplacer(
		"127.0.0.1:9092", broker, "deadletters", n.topic, "namespace: default", "namespace: "+n.namespace,
		"uri: http://127.0.0.1:8081/orders", "{ref: {apiVersion: v1, kind: Service, name: shop}, uri: /orders}",
	).Replace(readFile(t, repositoryRoot+"/examples/kafka-dls.yaml")))

	var conditionTypes []string
	// Ready does not depend on DeadLettersRetained, which is added after the first archive pass.
	sinkStatus := n.waitForStatus(sinkKind, "kafka-dls", "is Ready and has DeadLettersRetained",
		func(s v1alpha1.Status, ready *knative.Condition) bool {
			return ready.IsTrue() && s.GetCondition(v1alpha1.ConditionDeadLettersRetained) != nil
		})
	for _, r := range sinkStatus.Conditions {
		conditionTypes = append(conditionTypes, string(r.Type))
	}
	assertEqual(t, "conditions", strings.Join(conditionTypes, " "),
		"Addressable ConfigMapUpdated ConfigParsed DataPlaneAvailable DeadLettersRetained EventPoliciesReady "+
			"ProbeSucceeded Ready TopicDurable TopicReady")
	status := n.waitUntilReady(relayKind, "orders")
	assertEqual(t, "subscriber", status.SubscriberURI, "http://shop."+n.namespace+".svc.cluster.local/orders")
	assertContains(t, status.RetrySchedule, "5, after 3s, 6s, 12s, 24s, 48s")

	// Resolve the addresses as Knative does, with only the permissions of the aggregated role.
	n.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: e2e-resolver},
 aggregationRule: {clusterRoleSelectors: [{matchLabels: {duck.knative.dev/addressable: "true"}}]}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: e2e-resolver},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: e2e-resolver},
 subjects: [{kind: User, name: e2e-resolver}]}`)
	restrictedConfig := rest.CopyConfig(getRESTConfig())
	restrictedConfig.Impersonate.UserName = "e2e-resolver"
	client := dynamic.Interface(dynamic.NewForConfigOrDie(restrictedConfig))
	ctx := addressable.WithDuck(context.WithValue(t.Context(), dynamicclient.Key{}, client))
	uriResolver := resolver.NewURIResolverFromTracker(ctx, tracker.New(func(k8stypes.NamespacedName) {}, time.Hour))
	resolveURL := func(apiVersion, kind, name string) (url *knative.URL) {
		waitUntil(t, kind+" resolves", func() bool {
			url, _ = uriResolver.URIFromKReference(ctx,
				&duckv1.KReference{APIVersion: apiVersion, Kind: kind, Namespace: n.namespace, Name: name}, new(duckv1.KResource))
			return url != nil
		})
		return url
	}
	sinkURL := resolveURL("eventing.knative.dev/v1alpha1", "KafkaSink", "kafka-dls")
	relayURL := resolveURL("kafkasink.dev/v1alpha1", "Relay", "orders")
	assertEqual(t, "sink URL, which must equal upstream's", sinkURL.String(),
		"http://"+serviceHost+"/"+n.namespace+"/kafka-dls")

	for id, url := range map[string]*knative.URL{"direct": sinkURL, "good": relayURL, "bad": relayURL} {
		status, err := postURL(http.DefaultClient, url.String(), id)
		requireNoError(t, err)
		assertEqual(t, "status of "+id, status, http.StatusAccepted)
	}
	deadLetters := n.waitForDeadLetters()
	assertEqual(t, "requests", fmt.Sprint(subscriber.countRequestsByID()), "map[bad:1 good:1]")
	assertEqual(t, "records", fmt.Sprint(len(deadLetters), " ", deadLetters["bad"].formatFailure()), "2 rejected 1 400")
}

func TestClusterReadyMeansEveryReplicaAccepts(t *testing.T) {
	n := newTenant(t)
	subscriber := n.newUnstartedSubscriber(respondWith(http.StatusAccepted))
	subscriber.Start()
	for iteration := range 3 {
		n.topic = fmt.Sprint(n.namespace, "-", iteration)
		n.apply(n.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
		n.waitUntilReady(sinkKind, "dls")
		n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
		n.waitUntilReady(relayKind, "orders")
		n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusAccepted)

		n.apply(n.newSinkManifest(createTopicSpec + ", contentMode: structured"))
		n.waitUntilReady(sinkKind, "dls")
		n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
		for i, r := range n.waitForRecords(4) {
			assertEqual(t, "structured", r.message.IsStructured(), i >= 2)
		}
		n.delete(relayKind, "orders")
		n.delete(sinkKind, "dls")
	}
}

func TestClusterErrorsAreReportedAndCleared(t *testing.T) {
	n := newTenant(t)
	reserved := n.listen()
	n.broker = reserved.Addr().String()
	requireNoError(t, reserved.Close())
	const auth = "auth: {secret: {ref: {name: kafka}}}"
	newSecretManifest := func(protocol string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: kafka}, stringData: {protocol: " + protocol + "}}"
	}

	n.apply(replaceURIWithRef(newRelayManifest("", ""), "{apiVersion: v1, kind: Service, name: shop, namespace: default}"))
	n.waitUntilNotReady(relayKind, "orders", "CrossNamespaceReference", "only to its own")
	n.apply(replaceURIWithRef(newRelayManifest("", ""), "{apiVersion: v1, kind: Secret, name: kafka}"))
	n.waitUntilNotReady(relayKind, "orders", "NotAddressable", "Secret")
	n.apply(replaceURIWithRef(newRelayManifest("", ""), "{apiVersion: example.com/v1, kind: Nonsense, name: shop}"))
	n.waitUntilNotReady(relayKind, "orders", "DestinationNotResolved", "nonsenses")
	// The CRD accepts this URL, but it cannot be formatted and parsed again.
	n.apply(newRelayManifest("http://[2001:db8::1%25é]/", ""))
	n.waitUntilNotReady(relayKind, "orders", "InvalidSpec", "not a valid URL")
	n.apply(replaceURIWithRef(newRelayManifest("", ""), "{apiVersion: v1, kind: Service, name: shop}"))
	n.waitUntilNotReady(relayKind, "orders", "DestinationNotResolved", "shop")
	n.createService("shop", n.newUnstartedSubscriber(respondWith(http.StatusAccepted)))
	n.waitUntilNotReady(relayKind, "orders", "DeadLetterSinkNotFound", "create it")

	n.apply(n.newSinkManifest(auth, "kafkasink.dev/write-deadline: soon"))
	n.waitUntilNotReady(sinkKind, "dls", "InvalidAnnotation", "such as 30s")
	n.apply(n.newSinkManifest(auth)) // removes the annotation only if the status write did not change its field manager
	n.waitUntilNotReady(sinkKind, "dls", "SecretNotFound", "create it")
	waitUntil(t, "both replicas report the missing Secret", func() bool {
		return !slices.ContainsFunc(n.listPods(), func(pod corev1.Pod) bool {
			response, _ := sendRawRequest(pod.Status.PodIP+":8080", newBinaryRequest().serialize(n.getSinkPath()))
			return response.status != http.StatusServiceUnavailable || !strings.Contains(response.body, "no Secret")
		})
	})
	n.apply(newSecretManifest("SASL_PLAINTEXT"))
	n.waitUntilNotReady(sinkKind, "dls", "SecretInvalid", `"password"`)
	n.apply(newSecretManifest("PLAINTEXT"))
	n.waitUntilNotReady(sinkKind, "dls", "KafkaUnreachable", "bootstrapServers")
	proxy, err := kafkatest.NewProxy(n.broker, broker)
	requireNoError(t, err)
	defer proxy.Close()
	n.waitUntilNotReady(sinkKind, "dls", "TopicNotFound", "create it, or set spec.numPartitions")
	n.createTopic(n.topic, 1)
	n.waitUntilReady(sinkKind, "dls")
	n.waitForEvent(n.namespace, "dls", "Ready", "ready again")
	n.waitUntilReady(relayKind, "orders")

	// A sink whose spec becomes invalid reports the error, and keeps its last valid configuration.
	n.apply(n.newSinkManifest(auth, "kafkasink.dev/unknown: x"))
	n.waitForStatus(sinkKind, "dls", "is not Ready", func(_ v1alpha1.Status, ready *knative.Condition) bool {
		return ready.IsFalse()
	})
	n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
}

func TestClusterReportsWhetherDeadLettersAreRetained(t *testing.T) {
	n := newTenant(t)
	n.createTopic(n.getArchiveName(), 1, "cleanup.policy=delete", "retention.ms=60000")
	n.apply(n.newSinkManifest(createTopicSpec), newRelayManifest("http://orders", ""))
	waitForReason := func(reason, message string) {
		for kind, name := range map[schema.GroupVersionKind]string{sinkKind: "dls", relayKind: "orders"} {
			n.waitForStatus(kind, name, "has DeadLettersRetained with the reason "+reason,
				func(status v1alpha1.Status, ready *knative.Condition) bool {
					retained := status.GetCondition("DeadLettersRetained")
					return ready.IsTrue() && retained != nil && retained.Reason == reason &&
						strings.Contains(retained.Message, message)
				})
		}
	}
	waitForReason("ArchiveUnavailable", "expire after 168h0m0s, because they cannot be archived")
	n.setTopicConfig(n.getArchiveName(), "cleanup.policy", "compact")
	waitForReason("", "")
}

func TestClusterStatusReportsCurrentAndOrphanedBacklog(t *testing.T) {
	n := newTenant(t)
	subscriber := n.newUnstartedSubscriber(respondWith(http.StatusInternalServerError))
	subscriber.Start()
	relayManifest := newRelayManifest(subscriber.URL, "backoffDelay: PT1H")
	n.apply(n.newSinkManifest(createTopicSpec), relayManifest)
	n.waitUntilReady(relayKind, "orders")
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusAccepted)
	n.waitForBacklog(2)

	n.apply(strings.Replace(newRelayManifest(subscriber.URL, "", "topicPrefix: "+n.topic+"."+n.namespace+".orders"),
		"name: orders", "name: conflicting", 1))
	n.waitUntilNotReady(relayKind, "conflicting", "TopicPrefixTaken", "orders")

	original := n.newSinkManifest(createTopicSpec)
	n.delete(sinkKind, "dls")
	n.delete(relayKind, "conflicting")
	n.apply(strings.Replace(original, "topic: "+n.topic, "topic: "+n.topic+"-new", 1))
	n.waitUntilNotReady(relayKind, "orders", "BacklogLeftBehind", "2 events are orphaned in the topics "+n.topic+".")

	// Events that are queued in the new topics are also reported after the sink returns to the original topic.
	n.waitForStatus(relayKind, "orders", "uses its new topics", func(s v1alpha1.Status, _ *knative.Condition) bool {
		return s.GetCondition("ProbeSucceeded").IsTrue()
	})
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusAccepted)
	n.postToEachPod(n.getRelayPath(), newBinaryRequest(), http.StatusAccepted)
	n.waitForStatus(relayKind, "orders", "shows its new backlog", func(s v1alpha1.Status, _ *knative.Condition) bool {
		return ptr.Deref(s.Backlog, 0) == 4
	})
	n.delete(sinkKind, "dls")
	n.apply(original)
	n.waitForStatus(relayKind, "orders", "shows both backlogs", func(s v1alpha1.Status, ready *knative.Condition) bool {
		return ptr.Deref(s.Backlog, 0) == 2 &&
			strings.HasPrefix(ready.Message, "4 events are orphaned in the topics "+n.topic+"-new.")
	})
}

// waitForBacklog waits until the Relay is Ready with the given backlog.
func (n *tenant) waitForBacklog(backlog int64) {
	n.t.Helper()
	n.waitForStatus(relayKind, "orders", "shows its backlog", func(s v1alpha1.Status, ready *knative.Condition) bool {
		return ready.IsTrue() && s.Backlog != nil && *s.Backlog == backlog
	})
}

func TestClusterReplacesTheUpstreamController(t *testing.T) {
	n := newTenant(t)
	n.createTopic(n.topic, 1)
	n.produce(&kgo.Record{Topic: n.topic, Value: []byte("from before")})
	n.apply(strings.Replace(n.newSinkManifest(createTopicSpec), "name: dls,",
		"name: dls, finalizers: [kafkasinks.eventing.knative.dev],", 1),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kafka-sink-data-plane, namespace: knative-eventing},
 data: {config-kafka-sink-producer.properties:
  "acks=all\nlinger.ms=0\ncompression.type=zstd\nsasl.jaas.config=hunter2"}}`)
	message := n.waitForEvent(systemNamespace, "config-kafka-sink-data-plane", "ProducerPropertiesIgnored", "ignored")
	assertEqual(t, "ignored properties", message[strings.LastIndex(message, ":"):], ": compression.type, sasl.jaas.config")

	// Simulate an upstream controller that is still running and overwrites the status each time.
	for range 3 {
		n.waitForStatus(sinkKind, "dls", "has this controller's status",
			func(s v1alpha1.Status, ready *knative.Condition) bool {
				return ready.IsTrue() && s.Annotations["eventing.knative.dev/topic.owner"] == "external"
			})
		_, err := n.getResourceClient(sinkKind, "").Patch(t.Context(), "dls", k8stypes.MergePatchType,
			[]byte(`{"status":{"annotations":{"eventing.knative.dev/topic.owner":"kafkasink-controller"}}}`),
			metav1.PatchOptions{FieldManager: "kafka-controller"}, "status")
		requireNoError(t, err)
	}
	assertContains(t, n.waitForEvent(n.namespace, "dls", "StatusConflict", "kafka-controller"),
		"--disable-controllers=sink-controller")
	// Its status proves that the leader has reconciled again.
	n.apply(strings.Replace(n.newSinkManifest(createTopicSpec), "name: dls", "name: later", 1))
	n.waitUntilReady(sinkKind, "later")
	assertEqual(t, "topic owner after the conflict",
		n.waitUntilReady(sinkKind, "dls").Annotations["eventing.knative.dev/topic.owner"], "kafkasink-controller")

	n.postToEachPod(n.getSinkPath(), newBinaryRequest(), http.StatusAccepted)
	n.delete(sinkKind, "dls")
	assertEqual(t, "records", len(n.readRecords()), 3)
}

func TestClusterRollingRestartUnderLoad(t *testing.T) {
	n := newTenant(t)
	var mu sync.Mutex
	deliveryCounts := map[string]int{}
	subscriber := n.newUnstartedSubscriber(respondWith(http.StatusAccepted))
	subscriber.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		deliveryCounts[r.Header.Get("ce-id")]++
	})
	subscriber.Start()
	n.apply(n.newSinkManifest(createTopicSpec), newRelayManifest(subscriber.URL, ""))
	url := n.waitUntilReady(relayKind, "orders").Address.URL.String()

	loadCtx, stop := context.WithTimeout(t.Context(), 3*testTimeout)
	defer stop()
	limiter, start := rate.NewLimiter(2000, 200), time.Now()
	var sentCount atomic.Int64
	var senders sync.WaitGroup
	for range 256 { // enough to sustain the rate while responses are slow
		senders.Go(func() {
			client := &http.Client{Transport: new(http.Transport)} // one keep-alive connection, and no automatic retry of a POST
			defer client.CloseIdleConnections()
			for limiter.Wait(loadCtx) == nil {
				status, err := postURL(client, url, strconv.Itoa(int(sentCount.Add(1))))
				if status != http.StatusAccepted {
					t.Errorf("response status: actual %d (error %v), expected 202", status, err)
					return
				}
			}
		})
	}

	oldPods := n.listPods()
	_, err := n.kube.AppsV1().Deployments(systemNamespace).Patch(t.Context(), "kafkasink", k8stypes.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"restarted-for":%q}}}}}`, n.namespace),
		metav1.PatchOptions{})
	requireNoError(t, err)
	waitUntil(t, "the old pods are deleted", func() bool {
		return !slices.ContainsFunc(n.listPods(), func(pod corev1.Pod) bool {
			return pod.UID == oldPods[0].UID || pod.UID == oldPods[1].UID
		})
	})
	stop()
	senders.Wait()
	t.Logf("%d events in %s", sentCount.Load(), time.Since(start).Round(time.Millisecond))

	n.waitUntilDrained()
	mu.Lock()
	defer mu.Unlock()
	assertEqual(t, "events delivered", len(deliveryCounts), int(sentCount.Load()))
	maps.DeleteFunc(deliveryCounts, func(_ string, count int) bool { return count == 1 })
	assertEqual(t, "events delivered more than once", len(deliveryCounts), 0)
	n.waitForBacklog(0)
}
