// Package status collects the health of the replicas, and writes the status of KafkaSinks,
// Relays and EventPolicies. Only the leader writes.
package status

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/record"
	"knative.dev/pkg/reconciler"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	minPollInterval  = 250 * time.Millisecond
	pollInterval     = 2 * time.Second
	reconcileTimeout = 10 * time.Second

	// maintenanceKey is the work queue key for all work other than one resource's status.
	maintenanceKey = "maintenance"
)

// Options are the dependencies of a Writer.
type Options struct {
	Client    dynamic.Interface
	Recorder  record.EventRecorder
	Log       *slog.Logger
	Collector *Collector
	// GetSink and GetRelay return the cached object with the given namespace/name, or nil.
	GetSink  func(key string) *resolve.Object[v1alpha1.KafkaSink]
	GetRelay func(key string) *resolve.Object[v1alpha1.Relay]
	// ListServedSinks returns the sinks whose upstream finalizer this controller must remove on deletion.
	ListServedSinks func() []*resolve.Object[v1alpha1.KafkaSink]
	// IsLeader is set by the Writer, and shared with the other components that run only on the leader.
	IsLeader *atomic.Bool
	// PollRequested signals that the desired state or the set of replicas has changed.
	PollRequested chan struct{}
}

// Writer is the leader's reconciler. The name of a work queue key is a resource's path.
type Writer struct {
	reconciler.LeaderAwareFuncs
	options Options

	health          atomic.Pointer[replicaHealth]
	hasPendingWrite atomic.Bool // shortens the poll interval to minPollInterval
	writeStates     sync.Map    // *writeState by UID
	errorLogLimiter rate.Sometimes
}

// NewWriter returns a Writer that writes nothing until it is promoted to leader.
func NewWriter(options Options) *Writer {
	w := &Writer{options: options, errorLogLimiter: rate.Sometimes{Interval: time.Minute}}
	w.PromoteFunc = func(reconciler.Bucket, func(reconciler.Bucket, types.NamespacedName)) error {
		options.Log.Info("this replica is now the leader", "reason", "LeaderElected")
		w.writeStates.Clear()
		w.health.Store(nil)
		options.IsLeader.Store(true)
		wait.Notify(options.PollRequested)
		return nil
	}
	w.DemoteFunc = func(reconciler.Bucket) { options.IsLeader.Store(false) }
	return w
}

// RunHealthPoller collects the health of the replicas while this replica is
// the leader, and enqueues every resource after each poll. It returns when ctx ends.
func (w *Writer) RunHealthPoller(ctx context.Context, enqueue func(types.NamespacedName)) {
	for wait.SleepContext(ctx, minPollInterval) {
		hasPendingWrite := w.hasPendingWrite.Swap(false)
		if !hasPendingWrite {
			select {
			case <-w.options.PollRequested:
			case <-time.After(pollInterval):
			case <-ctx.Done():
			}
		}
		if w.options.IsLeader.Load() && ctx.Err() == nil {
			w.health.Store(w.options.Collector.collectReplicaHealth(ctx))
			enqueue(types.NamespacedName{Name: maintenanceKey})
			for path := range w.options.Collector.GetResult().Resources {
				enqueue(types.NamespacedName{Name: path})
			}
		}
	}
}

// Reconcile implements Knative's controller.Reconciler. It returns no error, because the next poll retries.
func (w *Writer) Reconcile(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	result, health := w.options.Collector.GetResult(), w.health.Load()
	var err error
	switch resource := result.Resources[key]; {
	case !w.options.IsLeader.Load() || health == nil:
	case key == maintenanceKey:
		w.pruneWriteStates(result)
		err = errors.Join(w.removeUpstreamFinalizers(ctx), w.updatePolicyStatuses(ctx, result.FallbackPolicies))
	case resource == nil || !resource.IsServed:
	case resource.Kind == v1alpha1.RelayKind:
		if o := w.options.GetRelay(resource.Key()); o != nil {
			err = w.updateStatus(ctx, resource, health, cachedStatus{&o.ObjectMeta, &o.Value.Status, o.OtherStatusManager})
		}
	default:
		if o := w.options.GetSink(resource.Key()); o != nil {
			err = w.updateStatus(ctx, resource, health, cachedStatus{&o.ObjectMeta, &o.Value.Status, o.OtherStatusManager})
		}
	}
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		w.errorLogLimiter.Do(func() {
			w.options.Log.Warn("cannot update a resource; retrying", "reason", "ResourceUpdateFailed", "key", key, "error", err)
		})
	}
	return nil
}

func (w *Writer) pruneWriteStates(result *resolve.Result) {
	uids := result.ListUIDs()
	for uid := range w.writeStates.Range {
		if !uids.Has(uid.(types.UID)) {
			w.writeStates.Delete(uid)
		}
	}
}
