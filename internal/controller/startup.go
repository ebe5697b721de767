package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
	"k8s.io/client-go/kubernetes"
)

const (
	// initialSyncTimeout limits the time until the informers have synced.
	initialSyncTimeout = 30 * time.Second
	// initialHealthCheckTimeout limits how long readiness waits for the first Kafka health checks.
	initialHealthCheckTimeout = 3 * time.Second
	startupPollInterval       = 20 * time.Millisecond
)

// waitForInitialConfig delays readiness until all resources are applied, because the
// replica would respond with 404 for the others. It returns nil if ctx ends.
func (r *configReconciler) waitForInitialConfig(ctx context.Context, kube kubernetes.Interface) error {
	pollUntil(ctx, initialSyncTimeout, func() bool {
		result := r.result.Load()
		return result != nil && !result.IsIncomplete
	})
	if ctx.Err() != nil {
		return nil
	}
	if r.result.Load() == nil {
		return diagnoseSyncError(ctx, kube, r.checkSynced())
	}
	pollUntil(ctx, initialHealthCheckTimeout, func() bool {
		for _, health := range r.server.GetHealth() {
			if !health.IsChecked {
				return false
			}
		}
		return true
	})
	return nil
}

// pollUntil returns when isDone returns true, timeout elapses, or ctx ends.
func pollUntil(ctx context.Context, timeout time.Duration, isDone func() bool) {
	errNotDone := errors.New("not done")
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // the caller inspects the state that it has polled
		if isDone() {
			return struct{}{}, nil
		}
		return struct{}{}, errNotDone
	}, backoff.WithBackOff(backoff.NewConstantBackOff(startupPollInterval)), backoff.WithMaxElapsedTime(timeout))
}

// diagnoseSyncError sends a request to the API server, because informers do not report refused connections.
func diagnoseSyncError(ctx context.Context, kube kubernetes.Interface, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := kube.Discovery().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); err != nil {
		return fmt.Errorf("cannot use the cluster's API server: %w", err)
	}
	return fmt.Errorf("cannot read the cluster's resources; are the CRDs and the RBAC of config/ applied? %w", cause)
}
