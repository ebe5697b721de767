package controller

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// deadLetterSinkPollInterval can be long, because a dead letter is archived only after half of its retention.
const deadLetterSinkPollInterval = time.Minute

// deliveryResources are Knative's kinds with a deadLetterSink.
// Channels, Sequences and Parallels propagate theirs to Subscriptions.
var deliveryResources = []schema.GroupVersionResource{
	{Group: "eventing.knative.dev", Version: "v1", Resource: "brokers"},
	{Group: "eventing.knative.dev", Version: "v1", Resource: "triggers"},
	{Group: "messaging.knative.dev", Version: "v1", Resource: "subscriptions"},
}

// deliveryFields are the fields of those kinds that name a dead-letter sink.
// Status includes inherited and default ones.
type deliveryFields struct {
	Metadata struct {
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		Delivery struct {
			DeadLetterSink *v1alpha1.Destination `json:"deadLetterSink"`
		} `json:"delivery"`
	} `json:"spec"`
	Status struct {
		DeadLetterSinkURI    *knative.URL `json:"deadLetterSinkUri"`
		PhysicalSubscription struct {
			DeadLetterSinkURI *knative.URL `json:"deadLetterSinkUri"`
		} `json:"physicalSubscription"`
	} `json:"status"`
}

// knativeDeadLetterSinks are the namespace/name of the sinks that those resources name. Every event in such a
// sink is a dead letter, even without failure attributes, which a channel-based Broker omits after a timeout.
type knativeDeadLetterSinks struct{ keys atomic.Pointer[[]string] }

func (k *knativeDeadLetterSinks) getKeys() []string {
	if keys := k.keys.Load(); keys != nil {
		return *keys
	}
	return nil
}

// runPoller updates k until ctx ends. It lists instead of watching, so that only
// the leader reads these resources, and none are cached.
func (k *knativeDeadLetterSinks) runPoller(
	ctx context.Context, clients clients, isLeader func() bool, onChange func(),
) {
	for delay := time.Duration(0); wait.SleepContext(ctx, delay); {
		if !isLeader() {
			delay = time.Second
			continue
		}
		delay = deadLetterSinkPollInterval
		if keys, err := listDeadLetterSinks(ctx, clients.dynamic); err != nil && ctx.Err() == nil {
			clients.log.Warn("cannot list Knative's resources, so dead letters without failure attributes may not be archived",
				"reason", "DeadLetterSinksUnknown", "error", err)
		} else if err == nil && !slices.Equal(keys, k.getKeys()) {
			k.keys.Store(&keys)
			onChange()
		}
	}
}

func listDeadLetterSinks(ctx context.Context, client dynamic.Interface) (keys []string, err error) {
	for _, resource := range deliveryResources {
		lister := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(resource).List(ctx, options)
		})
		err := lister.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			var fields deliveryFields
			// A resource with an invalid field has no working dead-letter sink.
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, &fields)
			for _, destination := range []*v1alpha1.Destination{
				fields.Spec.Delivery.DeadLetterSink,
				{URI: fields.Status.DeadLetterSinkURI}, {URI: fields.Status.PhysicalSubscription.DeadLetterSinkURI},
			} {
				if key := v1alpha1.GetSinkKey(fields.Metadata.Namespace, destination); key != "" {
					keys = append(keys, key)
				}
			}
			return nil
		})
		if err != nil && !apierrors.IsNotFound(err) { // without Knative, the kinds do not exist
			return nil, err
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}
