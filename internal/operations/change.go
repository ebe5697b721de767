package operations

import (
	"context"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/dlq/replay"
	"github.com/kafkasink-dev/sink/internal/relay"
)

// Change is a planned replay, discard or restore. Call Close when done.
type Change struct {
	plan             *replay.Plan
	log              *dlq.Log
	closeConnections context.CancelFunc
}

// Preview returns the effect that ExecuteChange will have.
func (c *Change) Preview() replay.Preview { return c.plan.Preview }

// Close closes the connections to Kafka.
func (c *Change) Close() { c.closeConnections() }

// PlanChange applies request to the query's dead letters, and writes nothing. It sets request.Targets.Relays.
// The Change outlives ctx, so that a cancelled execution can record its requests in flight.
func (s *Service) PlanChange(
	ctx context.Context, _ Principal, query Query, request replay.Request,
) (_ *Change, err error) {
	sink, err := s.findSink(ctx, query.SinkName)
	if err != nil {
		return nil, err
	}
	connectionCtx, closeConnections := context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			closeConnections()
		}
	}()
	snapshot, err := sink.openSnapshot(connectionCtx, query.OnProgress)
	if err != nil {
		return nil, err
	}
	if request.Action == replay.Replay {
		if err := sink.resolveTargets(ctx, &request.Targets); err != nil {
			return nil, err
		}
	}
	plan, err := replay.NewPlan(ctx, snapshot, query.Filter, request)
	if err != nil {
		return nil, err
	}
	return &Change{plan, snapshot.Log, closeConnections}, nil
}

// ExecuteChange executes change once, and calls onProgress after each update of the result.
// If ctx is cancelled, it completes and records the requests in flight.
func (s *Service) ExecuteChange(
	ctx context.Context, principal Principal, change *Change, onProgress func(replay.Result),
) (replay.Result, error) {
	return replay.Execute(ctx, change.log, change.plan, principal.Name, onProgress)
}

// resolveTargets sets the parts of targets that the resources determine: the Relays' queues and the sender's options.
func (s *Sink) resolveTargets(ctx context.Context, targets *replay.Targets) error {
	client, err := s.getClient()
	if err != nil {
		return err
	}
	targets.Relays = map[string]replay.RelayQueue{}
	targets.SenderOptions.Binding = s.settings.Binding
	targets.SenderOptions.DenyLocalAddresses = s.isSharedByTenants
	for _, r := range s.Relays {
		storage := relay.NewStorage(client, r.Names)
		queue := replay.RelayQueue{Enqueue: storage.NewReplayEnqueuer(v1alpha1.GetKey(r), s.settings.WriteTimeout)}
		backlog, err := storage.FetchBacklog(ctx)
		switch {
		case err != nil:
			queue.UnavailableReason = "is unavailable: " + err.Error()
		case r.Spec.Paused:
			queue.UnavailableReason = "is paused"
		case r.Spec.MaxBacklog != nil && backlog.EventCount >= *r.Spec.MaxBacklog:
			queue.UnavailableReason = "is at its maxBacklog"
		}
		targets.Relays[v1alpha1.GetKey(r)] = queue
	}
	return nil
}
