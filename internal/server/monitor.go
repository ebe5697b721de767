package server

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/telemetry"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	readyCheckInterval   = 10 * time.Second
	unreadyCheckInterval = time.Second
	// errorLogInterval is the interval at which a persistent error is logged again. Its text may vary between checks.
	errorLogInterval = time.Minute
)

// monitor contains a resource's context, logger, metrics and readiness.
type monitor struct {
	*telemetry.ResourceMetrics

	ctx             context.Context
	stop            context.CancelCauseFunc
	log             *slog.Logger
	lastCheckResult atomic.Pointer[error] // nil before the first check
}

func (m *monitor) isReady() bool {
	result := m.lastCheckResult.Load()
	return result != nil && *result == nil
}

func (s *Server) newMonitor(kind string, resource metav1.Object) *monitor {
	m := &monitor{
		ResourceMetrics: s.Telemetry.NewResourceMetrics(kind, resource.GetNamespace(), resource.GetName()),
		log:             s.options.Log.With("kind", kind, "name", v1alpha1.GetKey(resource)),
	}
	m.ctx, m.stop = context.WithCancelCause(s.connectionCtx)
	return m
}

// runHealthChecks calls check periodically until the resource stops, and logs changes of readiness.
func (m *monitor) runHealthChecks(check func(context.Context) error) {
	var loggedAt time.Time
	var loggedMessage string
	for delay := time.Duration(0); wait.SleepContext(m.ctx, delay); {
		err := check(m.ctx)
		if m.ctx.Err() != nil {
			return
		}
		wasReady := m.isReady()
		m.lastCheckResult.Store(&err)
		if err == nil {
			delay = wait.TimeUntilNextTick(readyCheckInterval)
			if !wasReady {
				m.log.Info("ready", "reason", "Ready", "path", m.Path)
			}
			continue
		}
		delay = wait.TimeUntilNextTick(unreadyCheckInterval)
		if errors.Is(err, admin.ErrCreationPending) && !wasReady {
			continue
		}
		elapsed := time.Since(loggedAt)
		if wasReady || elapsed > errorLogInterval || err.Error() != loggedMessage && elapsed > readyCheckInterval {
			loggedAt, loggedMessage = time.Now(), err.Error()
			m.log.Warn("not ready", "reason", "NotReady", "error", err)
		}
	}
}
