package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

var (
	secretResource    = corev1.SchemeGroupVersion.WithResource("secrets")
	configMapResource = corev1.SchemeGroupVersion.WithResource("configmaps")
)

// cacheFactory starts informers that run until ctx ends.
type cacheFactory struct {
	ctx    context.Context
	client dynamic.Interface
	// onChange is called after each change, and when the initial list succeeds or fails.
	onChange func()
}

// objectCache is a typed informer without generated code.
type objectCache[T any] struct {
	informer cache.SharedIndexInformer
	lastErr  atomic.Pointer[error]
	stop     context.CancelFunc
}

// watchOptions select the objects to cache. The zero value selects all objects of a kind.
type watchOptions struct {
	namespace string
	metav1.ListOptions
	ignoreStatus  bool // onChange is not called if only the status changes
	ignoreObjects bool // onChange is not called for any object, because the caller adds its own handler
}

func selectByName(namespace, name string) watchOptions {
	return watchOptions{namespace: namespace, FieldSelector: "metadata.name=" + name}
}

func startCache[T any](
	factory cacheFactory, resource schema.GroupVersionResource, options watchOptions,
) *objectCache[T] {
	informer := dynamicinformer.NewFilteredDynamicInformer(factory.client, resource, options.namespace, 0, nil,
		func(o *metav1.ListOptions) {
			o.FieldSelector, o.LabelSelector = options.FieldSelector, options.LabelSelector
		},
	).Informer()
	ctx, stop := context.WithCancel(factory.ctx)
	c := &objectCache[T]{informer: informer, stop: stop}
	// These calls fail only if the informer has been started.
	_ = informer.SetTransform(transformObject[T])
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		c.lastErr.Store(new(fmt.Errorf("cannot be read: %w", err)))
		factory.onChange()
	})
	if !options.ignoreObjects {
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { factory.onChange() },
			DeleteFunc: func(any) { factory.onChange() },
			UpdateFunc: func(before, after any) {
				a, b := before.(*resolve.Object[T]), after.(*resolve.Object[T])
				if !options.ignoreStatus || a.UID != b.UID || a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) ||
					!maps.Equal(a.Annotations, b.Annotations) || b.DeletionTimestamp != nil {
					factory.onChange()
				}
			},
		})
	}
	go informer.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			factory.onChange()
		}
	}()
	return c
}

func transformObject[T any](item any) (any, error) {
	raw, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil // already transformed
	}
	return resolve.DecodeObject[T](raw)
}

// checkSynced returns nil once the cache is complete.
func (c *objectCache[T]) checkSynced() error {
	if c.informer.HasSynced() {
		return nil
	}
	return *cmp.Or(c.lastErr.Load(), &resolve.ErrNotSynced)
}

// listObjects returns the objects, oldest first, so that every replica resolves a conflict the same way.
func (c *objectCache[T]) listObjects() (objects []*resolve.Object[T]) {
	for _, item := range c.informer.GetStore().List() {
		objects = append(objects, item.(*resolve.Object[T]))
	}
	slices.SortFunc(objects, func(a, b *resolve.Object[T]) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects
}

// getObject returns nil if there is no such object.
func (c *objectCache[T]) getObject(key string) *resolve.Object[T] {
	item, _, _ := c.informer.GetStore().GetByKey(key)
	o, _ := item.(*resolve.Object[T])
	return o
}

// getSingleObject returns the object of a watch on one name, or nil.
func (c *objectCache[T]) getSingleObject() *resolve.Object[T] {
	if objects := c.listObjects(); len(objects) > 0 {
		return objects[0]
	}
	return nil
}
