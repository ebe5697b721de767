package status

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

const upstreamFinalizer = "kafkasinks.eventing.knative.dev"

// removeUpstreamFinalizers unblocks the deletion of sinks that upstream's controller managed. It deletes no topics.
func (w *Writer) removeUpstreamFinalizers(ctx context.Context) (errs error) {
	for _, sink := range w.options.ListServedSinks() {
		index := slices.Index(sink.Finalizers, upstreamFinalizer)
		if index < 0 || sink.DeletionTimestamp == nil {
			continue
		}
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/finalizers/%d","value":%q},`+
			`{"op":"remove","path":"/metadata/finalizers/%[1]d"}]`, index, upstreamFinalizer)
		_, err := w.options.Client.Resource(v1alpha1.DeriveResource(v1alpha1.KafkaSinkKind)).Namespace(sink.Namespace).
			Patch(ctx, sink.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		errs = errors.Join(errs, err)
	}
	return errs
}
