package controller

import (
	"context"
	"crypto/md5"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

var eventTypeKind = schema.GroupVersionKind{Group: "eventing.knative.dev", Version: "v1beta2", Kind: "EventType"}

const (
	// maxEventTypes limits the EventTypes that one replica creates for one resource.
	maxEventTypes = 200
	// recreateInterval is the time after which an EventType is created again,
	// in case creation failed or it was deleted.
	recreateInterval = 10 * time.Minute
)

type eventType struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              eventTypeSpec `json:"spec"`
}

type eventTypeSpec struct {
	Type        string            `json:"type"`
	Source      string            `json:"source"`
	Schema      string            `json:"schema,omitempty"`
	Reference   duckv1.KReference `json:"reference"`
	Description string            `json:"description"`
}

// eventTypeCreator asynchronously creates an EventType for each type and source that a resource accepts.
type eventTypeCreator struct {
	queue   chan *eventType
	byOwner map[types.UID]*createdEventTypes // only the reconciler uses the map
}

type createdEventTypes struct {
	mu        sync.Mutex
	createdAt map[[md5.Size]byte]time.Time
}

func startEventTypeCreator(ctx context.Context, clients clients) *eventTypeCreator {
	c := &eventTypeCreator{queue: make(chan *eventType, 256), byOwner: map[types.UID]*createdEventTypes{}}
	go c.runCreateLoop(ctx, clients)
	return c
}

func (c *eventTypeCreator) runCreateLoop(ctx context.Context, clients clients) {
	logLimiter := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case object := <-c.queue:
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
			if err == nil {
				_, err = clients.dynamic.Resource(v1alpha1.DeriveResource(eventTypeKind)).Namespace(object.Namespace).
					Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
			}
			if err != nil && !apierrors.IsAlreadyExists(err) {
				logLimiter.Do(func() {
					clients.log.Warn("cannot create an EventType",
						"reason", "EventTypeNotCreated", "namespace", object.Namespace, "error", err)
				})
			}
		}
	}
}

func (c *eventTypeCreator) retainOwners(uids sets.Set[types.UID]) {
	maps.DeleteFunc(c.byOwner, func(uid types.UID, _ *createdEventTypes) bool { return !uids.Has(uid) })
}

// newHook returns the function that is called with each event that owner accepts.
func (c *eventTypeCreator) newHook(owner *resolve.Resource) func(*cloudevent.Event) {
	if c.byOwner[owner.Meta.UID] == nil {
		c.byOwner[owner.Meta.UID] = &createdEventTypes{createdAt: map[[md5.Size]byte]time.Time{}}
	}
	created := c.byOwner[owner.Meta.UID]
	return func(e *cloudevent.Event) {
		// The hash is the one in upstream's names, so that its EventTypes are not duplicated.
		var buffer [256]byte
		key := append(append(buffer[:0], e.Get("type")...), e.Get("source")...)
		sum := md5.Sum(append(append(key, owner.Meta.Namespace...), owner.Meta.Name...))
		created.mu.Lock()
		defer created.mu.Unlock()
		createdAt, found := created.createdAt[sum]
		if found && time.Since(createdAt) < recreateInterval || !found && len(created.createdAt) >= maxEventTypes {
			return
		}
		select {
		case c.queue <- newEventType(owner, e, sum):
			created.createdAt[sum] = time.Now()
		default: // the queue is full; a later event retries
		}
	}
}

func newEventType(owner *resolve.Resource, e *cloudevent.Event, sum [md5.Size]byte) *eventType {
	name := fmt.Sprintf("et-%s-%x", owner.Meta.Name, sum)
	return &eventType{
		metav1.TypeMeta{APIVersion: eventTypeKind.GroupVersion().String(), Kind: eventTypeKind.Kind},
		metav1.ObjectMeta{
			Namespace: owner.Meta.Namespace, Name: name[:min(len(name), validation.DNS1123SubdomainMaxLength)],
			OwnerReferences: []metav1.OwnerReference{owner.NewOwnerReference()},
		},
		eventTypeSpec{
			Type: string(e.Get("type")), Source: string(e.Get("source")), Schema: string(e.Get("dataschema")),
			Reference: duckv1.KReference{
				APIVersion: owner.Kind.GroupVersion().String(), Kind: owner.Kind.Kind,
				Namespace: owner.Meta.Namespace, Name: owner.Meta.Name,
			},
			Description: "Created from an event that was accepted",
		},
	}
}
