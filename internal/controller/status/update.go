package status

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

const (
	// minBacklogWriteInterval limits the writes to etcd for a Relay whose backlog changes continuously.
	minBacklogWriteInterval = 10 * time.Second
	// unknownStatusDelay postpones a status with Ready=Unknown, because most transient states end sooner.
	unknownStatusDelay = 3 * time.Second
	// fastPollTimeout is how long Ready=Unknown shortens the poll interval.
	fastPollTimeout = 30 * time.Second
	// After maxOverwriteCount overwrites by another manager, each within conflictResetInterval
	// of the previous one, the Writer does not write that status for conflictResetInterval.
	maxOverwriteCount     = 3
	conflictResetInterval = 2 * time.Minute
)

// cachedStatus is the status of a sink or a Relay in the informer's cache.
type cachedStatus struct {
	meta         *metav1.ObjectMeta
	status       *v1alpha1.Status
	otherManager string
}

// writeState is the write history of one resource's status since this replica became the leader.
type writeState struct {
	unknownSince    time.Time
	lastWritten     *v1alpha1.Status
	lastWriteAt     time.Time
	replacedVersion string // the resourceVersion that the last write replaced
	// unwrittenBacklog is the latest backlog, if minBacklogWriteInterval has postponed its write.
	unwrittenBacklog *int64
	overwriteCount   int
	lastOverwriteAt  time.Time
}

func (w *Writer) updateStatus(
	ctx context.Context, resource *resolve.Resource, health *replicaHealth, cached cachedStatus,
) error {
	stored, _ := w.writeStates.LoadOrStore(cached.meta.UID, new(writeState))
	state := stored.(*writeState)
	if cached.meta.UID != resource.Meta.UID || cached.meta.Generation != resource.Meta.Generation ||
		cached.meta.ResourceVersion == state.replacedVersion {
		w.hasPendingWrite.Store(true) // the resolved resource or the cache is stale
		return nil
	}
	w.recordOverwrite(resource, state, cached)
	if state.overwriteCount >= maxOverwriteCount {
		return nil
	}
	// If the Relay's topics change, the orphaned backlog must be the latest one, even if it is unwritten.
	previous := *cached.status
	previous.Backlog = cmp.Or(state.unwrittenBacklog, previous.Backlog)
	desired := buildStatus(resource, health, ensureIdentity(ctx, resource), &previous)
	isPostponed := w.postponeUnknownStatus(state, &desired)
	if isPostponed {
		return nil
	}
	if equality.Semantic.DeepEqual(desired, *cached.status) {
		state.lastWritten, state.unwrittenBacklog = cached.status, nil
		return nil
	}
	if time.Since(state.lastWriteAt) < minBacklogWriteInterval && differsOnlyInBacklog(desired, *cached.status) {
		state.unwrittenBacklog = desired.Backlog
		return nil
	}
	version, err := patchStatus(ctx, w.options.Client, resource.Kind, cached.meta, desired)
	if apierrors.IsConflict(err) {
		w.hasPendingWrite.Store(true)
	}
	if err != nil || version == cached.meta.ResourceVersion {
		return err
	}
	state.lastWritten, state.lastWriteAt = &desired, time.Now()
	state.replacedVersion, state.unwrittenBacklog = cached.meta.ResourceVersion, nil
	w.recordReadyTransition(resource, cached.status, &desired)
	return nil
}

func differsOnlyInBacklog(a, b v1alpha1.Status) bool {
	a.Backlog = b.Backlog
	return equality.Semantic.DeepEqual(a, b)
}

// postponeUnknownStatus tracks how long Ready has been Unknown, and reports whether the write is postponed.
func (w *Writer) postponeUnknownStatus(state *writeState, desired *v1alpha1.Status) bool {
	if !desired.GetCondition(knative.ConditionReady).IsUnknown() {
		state.unknownSince = time.Time{}
		return false
	}
	state.unknownSince = cmp.Or(state.unknownSince, time.Now())
	elapsed := time.Since(state.unknownSince)
	if elapsed < fastPollTimeout {
		w.hasPendingWrite.Store(true)
	}
	return elapsed < unknownStatusDelay
}

// recordOverwrite counts an overwrite, and emits an Event, if another manager has replaced the last written status.
func (w *Writer) recordOverwrite(resource *resolve.Resource, state *writeState, cached cachedStatus) {
	if time.Since(state.lastOverwriteAt) > conflictResetInterval {
		state.overwriteCount = 0
	}
	if state.lastWritten == nil || cached.otherManager == "" ||
		equality.Semantic.DeepEqual(state.lastWritten, cached.status) {
		return
	}
	state.lastWritten, state.lastOverwriteAt = nil, time.Now()
	state.overwriteCount++
	w.options.Recorder.Eventf(resource.NewObjectReference(), corev1.EventTypeWarning, "StatusConflict",
		"%q also writes this status. If that is Knative's Kafka controller, "+
			"start it with --disable-controllers=sink-controller", cached.otherManager)
}

func (w *Writer) recordReadyTransition(resource *resolve.Resource, previous, current *v1alpha1.Status) {
	before, after := previous.GetCondition(knative.ConditionReady), current.GetCondition(knative.ConditionReady)
	if after.IsFalse() && (!before.IsFalse() || before.Reason != after.Reason) {
		w.options.Recorder.Event(resource.NewObjectReference(), corev1.EventTypeWarning, after.Reason, after.Message)
	} else if after.IsTrue() && before.IsFalse() {
		w.options.Recorder.Event(resource.NewObjectReference(), corev1.EventTypeNormal, "Ready", "it is ready again")
	}
}

// ensureIdentity creates the resource's ServiceAccount if it requires one, and returns OIDCIdentityCreated.
func ensureIdentity(ctx context.Context, resource *resolve.Resource) knative.Condition {
	if resource.Identity != nil {
		if err := resource.Identity.EnsureCreated(ctx); err != nil {
			return condition.NewFalse(v1alpha1.ConditionIdentityCreated, "ServiceAccountNotCreated", "%v", err)
		}
	}
	return condition.NewTrue(v1alpha1.ConditionIdentityCreated)
}
