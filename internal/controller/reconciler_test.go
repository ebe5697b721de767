package controller

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/tools/record"
	knative "knative.dev/pkg/apis"
	"knative.dev/pkg/system"
	"sigs.k8s.io/yaml"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/server"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// fixture is a reconciler with --relays-only on an in-memory API server.
type fixture struct {
	t          *testing.T
	reconciler *configReconciler
	client     dynamic.Interface
	changes    chan struct{}
}

func newFixture(t *testing.T, manifests ...string) *fixture {
	t.Setenv(system.NamespaceEnvKey, "knative-eventing")
	listKinds := map[schema.GroupVersionResource]string{}
	for _, resource := range append(deliveryResources, secretResource, configMapResource, crdResource,
		v1alpha1.DeriveResource(v1alpha1.KafkaSinkKind), v1alpha1.DeriveResource(v1alpha1.RelayKind)) {
		listKinds[resource] = "List"
	}
	log := slog.New(slog.DiscardHandler)
	options := Options{
		Server:  server.Options{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", RelaysOnly: true, Log: log},
		Service: "ingress",
	}
	srv, err := server.New(options.Server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(srv.Close)
	f := &fixture{
		t: t, reconciler: &configReconciler{server: srv, onApplied: func() {}}, changes: make(chan struct{}, 1),
		client: fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), listKinds),
	}
	sink := fmt.Sprintf(`{apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, metadata: {name: dls},
  spec: {topic: dead, bootstrapServers: [%q]}}`, kafkatest.StartFake(t, 1, "dead", 1).ListenAddrs()[0])
	for _, manifest := range append(manifests, sink) {
		object := parseObject(t, manifest)
		_, err := f.client.Resource(v1alpha1.DeriveResource(object.GroupVersionKind())).Namespace("shop").
			Create(t.Context(), object, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
	}
	f.reconciler.startCaches(cacheFactory{t.Context(), f.client, func() { wait.Notify(f.changes) }},
		clients{dynamic: f.client, recorder: new(record.FakeRecorder), log: log}, options)
	return f
}

func parseObject(t *testing.T, manifest string) *unstructured.Unstructured {
	object := new(unstructured.Unstructured)
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	object.SetNamespace("shop")
	object.SetUID(types.UID(object.GetName()))
	return object
}

func newRelayManifest(name, uri string) string {
	return fmt.Sprintf(`{apiVersion: kafkasink.dev/v1alpha1, kind: Relay, metadata: {name: %s},
  spec: {subscriber: {uri: %q}, delivery: {deadLetterSink:
  {ref: {apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, name: dls}}}}}`, name, uri)
}

// reconcileRelay returns a resolved Relay, and whether the Relay runs.
func (f *fixture) reconcileRelay(name string) (_ *resolve.Resource, isRunning bool) {
	for f.reconciler.checkSynced() != nil {
		<-f.changes
	}
	_ = f.reconciler.Reconcile(f.t.Context(), "") // the error is only the requeue interval
	_, isRunning = f.reconciler.server.GetHealth()["/relay/shop/"+name]
	return f.reconciler.result.Load().Resources["/relay/shop/"+name], isRunning
}

func TestUnparsableURIKeepsTheLastValidRelayAndIsNotQuoted(t *testing.T) {
	f := newFixture(t, newRelayManifest("orders", "http://orders/hook?code=hunter2"))
	resource, isRunning := f.reconcileRelay("orders")
	actual := resource.Status.SubscriberURI
	if !isRunning || actual != "http://orders/hook?code=REDACTED" {
		t.Fatalf("actual running %t and subscriberUri %q, expected true and a redacted query", isRunning, actual)
	}
	// The informer's store is changed directly, because the in-memory API server can miss an update just after a list.
	manifest := newRelayManifest("orders", "http://user:hunter2/x@orders")
	invalid, _ := resolve.DecodeObject[v1alpha1.Relay](parseObject(t, manifest))
	if err := f.reconciler.relays.informer.GetStore().Update(invalid); err != nil {
		t.Fatal(err)
	}
	resource, isRunning = f.reconcileRelay("orders")
	ready := condition.Aggregate(knative.ConditionReady, resource.Conditions)
	if !isRunning || ready.Reason != "InvalidSpec" || strings.Contains(ready.Message, "hunter2") {
		t.Errorf("actual running %t and condition %+v, expected true and InvalidSpec without the password", isRunning, ready)
	}
}

func TestRelayCycleThroughTheServiceIsRejected(t *testing.T) {
	const prefix = "http://ingress.knative-eventing.svc.cluster.local/relay/shop/"
	f := newFixture(t,
		newRelayManifest("a", prefix+"b"), newRelayManifest("b", prefix+"a"), newRelayManifest("c", prefix+"a"))
	resource, isRunning := f.reconcileRelay("a")
	ready := condition.Aggregate(knative.ConditionReady, resource.Conditions)
	if isRunning || ready.Reason != "RelayCycle" || !strings.Contains(ready.Message, "shop/a -> shop/b -> shop/a") {
		t.Errorf("actual running %t and condition %+v, expected false and the cycle", isRunning, ready)
	}
	if _, isRunning := f.reconcileRelay("c"); !isRunning {
		t.Error("a Relay outside the cycle: actual running false, expected true")
	}
}

func TestDeadLetterSinksOfKnativeResourcesAreListed(t *testing.T) {
	f := newFixture(t,
		`{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {name: a},
  spec: {delivery: {deadLetterSink: {ref: {kind: KafkaSink, name: by-ref}}}}}`,
		`{apiVersion: eventing.knative.dev/v1, kind: Broker, metadata: {name: b},
  spec: {delivery: {deadLetterSink: {ref: {kind: Service, name: other}}}}}`,
		`{apiVersion: eventing.knative.dev/v1, kind: Trigger, metadata: {name: c},
  status: {deadLetterSinkUri: "http://ingress/ops/inherited"}}`,
		`{apiVersion: messaging.knative.dev/v1, kind: Subscription, metadata: {name: d},
  status: {physicalSubscription: {deadLetterSinkUri: "http://ingress/shop/channel"}}}`)
	expected := []string{"ops/inherited", "shop/by-ref", "shop/channel"}
	if actual, err := listDeadLetterSinks(t.Context(), f.client); err != nil || !slices.Equal(actual, expected) {
		t.Errorf("actual %q (error %v), expected %q", actual, err, expected)
	}
}
