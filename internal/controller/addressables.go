package controller

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	addressableduck "knative.dev/pkg/client/injection/ducks/duck/v1/addressable"
	"knative.dev/pkg/resolver"
	"knative.dev/pkg/tracker"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

// addressableInformers supplies informers to Knative's URIResolver. Knative's own factory blocks until
// a kind's initial list arrives, and indefinitely if one object cannot be parsed, which would block the
// reconciler. This one returns an error until the list has arrived.
type addressableInformers struct {
	factory       cacheFactory
	pendingCaches map[schema.GroupVersionResource]*objectCache[duckv1.AddressableType]
	requested     sets.Set[schema.GroupVersionResource] // the pending kinds of the current reconciliation
	resolver      *resolver.URIResolver
}

func newAddressableInformers(factory cacheFactory) *addressableInformers {
	a := &addressableInformers{
		factory: factory, requested: sets.New[schema.GroupVersionResource](),
		pendingCaches: map[schema.GroupVersionResource]*objectCache[duckv1.AddressableType]{},
	}
	a.resolver = resolver.NewURIResolverFromTracker(context.WithValue(factory.ctx, addressableduck.Key{}, a),
		tracker.New(func(types.NamespacedName) { factory.onChange() }, 3*resyncInterval))
	return a
}

// resolveAddress resolves a URI, or a ref to any Addressable or Service, and tracks changes of the target.
func (a *addressableInformers) resolveAddress(
	destination duckv1.Destination, parent *resolve.Resource,
) (*duckv1.Addressable, error) {
	return a.resolver.AddressableFromDestinationV1(a.factory.ctx, destination, &duckv1.KResource{ObjectMeta: *parent.Meta})
}

// Get implements duck.InformerFactory. The resolver caches a successful result, so it is removed from pendingCaches.
func (a *addressableInformers) Get(
	_ context.Context, resource schema.GroupVersionResource,
) (cache.SharedIndexInformer, cache.GenericLister, error) {
	objects := a.pendingCaches[resource]
	if objects == nil {
		objects = startCache[duckv1.AddressableType](a.factory, resource, watchOptions{ignoreObjects: true})
		a.pendingCaches[resource] = objects
	}
	if err := objects.checkSynced(); err != nil {
		a.requested.Insert(resource)
		return nil, nil, err
	}
	delete(a.pendingCaches, resource)
	return objects.informer, addressableLister{objects: objects, resource: resource.GroupResource()}, nil
}

// stopUnused stops the pending informers that were not requested since the last call.
func (a *addressableInformers) stopUnused() {
	for resource, objects := range a.pendingCaches {
		if !a.requested.Has(resource) {
			objects.stop()
			delete(a.pendingCaches, resource)
		}
	}
	clear(a.requested)
}

type addressableLister struct {
	cache.GenericLister // nil, because the resolver calls only ByNamespace and Get
	objects             *objectCache[duckv1.AddressableType]
	resource            schema.GroupResource
	namespace           string
}

func (l addressableLister) ByNamespace(namespace string) cache.GenericNamespaceLister {
	l.namespace = namespace
	return l
}

func (l addressableLister) Get(name string) (runtime.Object, error) {
	o := l.objects.getObject(l.namespace + "/" + name)
	if o == nil {
		return nil, apierrors.NewNotFound(l.resource, name)
	}
	return o.Value, o.Err
}
