package resolve

import (
	"cmp"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Component is the controller's name in Events, leases and managed fields.
const Component = "kafkasink"

// ErrNotSynced means that an informer has not received its initial list yet.
var ErrNotSynced = errors.New("is still being read")

// Object is a cached resource. If it cannot be decoded as T, Err is set and Value has only the status.
// A typed informer would instead fail for all resources of the kind.
type Object[T any] struct {
	metav1.PartialObjectMetadata
	Value *T
	Err   error
	// OtherStatusManager is the last field manager, other than Component, that wrote the status.
	OtherStatusManager string
}

// DecodeObject converts raw, which it modifies, to an Object.
func DecodeObject[T any](raw *unstructured.Unstructured) (*Object[T], error) {
	object := &Object[T]{Value: new(T)}
	var lastWriteTime metav1.Time
	for _, entry := range raw.GetManagedFields() {
		if entry.Subresource == "status" && entry.Manager != Component && !entry.Time.Before(&lastWriteTime) {
			object.OtherStatusManager, lastWriteTime = entry.Manager, *cmp.Or(entry.Time, &lastWriteTime)
		}
	}
	// These two fields are larger than the rest of the object, and the annotation contains a Secret's data.
	raw.SetManagedFields(nil)
	unstructured.RemoveNestedField(raw.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	converter := runtime.DefaultUnstructuredConverter
	if err := converter.FromUnstructured(raw.Object, &object.PartialObjectMetadata); err != nil {
		return nil, err
	}
	if err := converter.FromUnstructured(raw.Object, object.Value); err != nil {
		// err is omitted, because it may quote a URL's password.
		object.Err = errors.New("a field, such as a uri, cannot be parsed: run `sink check` to identify it")
		// Without the current status, the status writer would write it repeatedly.
		object.Value = new(T)
		_ = converter.FromUnstructured(map[string]any{"status": raw.Object["status"]}, object.Value)
	}
	return object, nil
}
