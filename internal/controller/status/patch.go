package status

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

// patchStatus replaces the status if meta.ResourceVersion is current, and returns the new resourceVersion.
// It uses a patch, because an update with a partial object would transfer fields from their managers.
func patchStatus[T any](
	ctx context.Context, client dynamic.Interface, kind schema.GroupVersionKind, meta *metav1.ObjectMeta, status T,
) (string, error) {
	value, err := json.Marshal(status)
	if err != nil {
		return "", err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},`+
		`{"op":"add","path":"/status","value":%s}]`, meta.ResourceVersion, value)
	patched, err := client.Resource(v1alpha1.DeriveResource(kind)).Namespace(meta.Namespace).
		Patch(ctx, meta.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: resolve.Component}, "status")
	if err != nil {
		return "", err
	}
	return patched.GetResourceVersion(), nil
}
