package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/relay/retrystore"
	"github.com/kafkasink-dev/sink/internal/relay/source"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// upgradeTimeout is how long members with another assignor count as a rolling upgrade, and not as an error.
const upgradeTimeout = 10 * time.Minute

// Run joins the Relay's consumer group, and delivers while this process is the owner, until
// ctx is cancelled. It returns once the requests in flight are completed and committed.
func (r *Relay) Run(ctx context.Context) {
	go r.runBacklogPoller(ctx)
	var incompatibleSince time.Time
	callbacks := consumer.MemberCallbacks{RunAsOwner: r.runAsOwner, OnError: func(err error) {
		switch {
		case !errors.Is(err, consumer.ErrIncompatibleMembers):
			incompatibleSince = time.Time{}
			r.errors.recordError(err)
		case incompatibleSince.IsZero():
			incompatibleSince = time.Now()
			r.log.Info("replicas of another release deliver; this one joins after they have left",
				"reason", "IncompatibleGroupMembers")
		case time.Since(incompatibleSince) > upgradeTimeout:
			r.errors.recordError(err)
		}
	}}
	for retryBackoff := kafka.NewBackoff(); ctx.Err() == nil; wait.SleepContext(ctx, retryBackoff.NextBackOff()) {
		// CheckHealth creates missing topics, and reports them.
		if len(r.queue.WaitForInitialMetadata(ctx).Leaders) == 0 || len(r.retry.WaitForInitialMetadata(ctx).Leaders) == 0 {
			continue
		}
		if err := r.Group().Join(ctx, []string{r.Names.Queue, r.Names.Retry}, callbacks); err != nil {
			callbacks.OnError(err)
		}
	}
}

func (r *Relay) runAsOwner(ctx context.Context, session *consumer.Session) {
	r.IsOwner.Store(true)
	defer r.IsOwner.Store(false)
	defer r.deliveryErr.Store(nil)
	defer r.store.oversizedDeadLetter.Store(nil)
	r.log.Info("this replica is now the owner", "reason", "OwnershipAcquired")
	defer r.log.Info("this replica is no longer the owner", "reason", "OwnershipReleased")
	var lastMessage string
	for retryBackoff := kafka.NewBackoff(); ctx.Err() == nil; wait.SleepContext(ctx, retryBackoff.NextBackOff()) {
		startedAt := time.Now()
		err := r.deliverFromCommits(ctx, session)
		if time.Since(startedAt) > watchInterval {
			retryBackoff.Reset()
		}
		if err == nil || ctx.Err() != nil {
			return
		} else if errors.Is(err, dispatch.ErrOrderingChanged) {
			continue
		}
		r.deliveryErr.Store(&err)
		if err.Error() != lastMessage || errors.Is(err, offsets.ErrTopicChanged) {
			lastMessage = err.Error()
			r.log.Error("delivery stopped", "reason", getStopReason(err), "error", err)
		}
		if errors.Is(err, format.ErrPaused) || errors.Is(err, consumer.ErrFenced) {
			select {
			case <-r.configChanged:
			case <-ctx.Done():
			}
		}
	}
}

func getStopReason(err error) string {
	switch {
	case errors.Is(err, offsets.ErrTopicChanged):
		return "TopicChanged"
	case errors.Is(err, format.ErrPaused):
		return "DeliveryPaused"
	}
	return "DeliveryFailed"
}

// deliverFromCommits delivers until ctx is cancelled, or until its offsets become invalid.
func (r *Relay) deliverFromCommits(ctx context.Context, session *consumer.Session) error {
	ctx, closeConnections := context.WithCancel(ctx)
	defer closeConnections()
	manager, err := r.loadOffsets(ctx, offsets.LoadOptions{Previous: r.lastOffsets})
	if err != nil {
		return err
	}
	r.lastOffsets = manager
	manager.LogRecovery(r.log)
	r.Backlog.Store(manager.CountBacklog().EventCount)
	r.deliveryErr.Store(nil)

	commitRequested, drained := make(chan struct{}, 1), make(chan struct{})
	dispatcher := dispatch.New(dispatch.Options{
		Codec: r.codec, Store: &r.store, Counters: &r.Counters, Log: r.log,
		GetSettings:     func() *dispatch.Settings { return &r.config.Load().Settings },
		SettingsChanged: r.settingsChanged,
		RequestCommit:   func() { wait.Notify(commitRequested) },
		StartSpan:       r.telemetry.StartDeliverySpan,
		ObserveLatency:  r.telemetry.ObserveSubscriberLatency,
		OnLocalError:    r.errors.recordError,
	})
	loops, loopsCtx := errgroup.WithContext(ctx)
	r.assignPartitions(loopsCtx, dispatcher, manager, session)
	loops.Go(func() error {
		defer close(drained)
		return dispatcher.Run(loopsCtx)
	})
	loops.Go(func() error {
		commitCtx := context.WithoutCancel(ctx) // the last commit follows the drain
		return manager.RunCommitLoop(commitCtx, session, commitRequested, drained, r.log, r.errors.recordError)
	})
	loops.Go(func() error { return r.runWatchLoop(loopsCtx, manager, session) })
	return loops.Wait()
}

// assignPartitions assigns all partitions, because one replica owns the whole Relay.
func (r *Relay) assignPartitions(
	ctx context.Context, dispatcher *dispatch.Dispatcher, manager *offsets.Manager, lease dispatch.Lease,
) {
	for _, topic := range manager.Topics() {
		for i, tracked := range topic.Partitions {
			index := int32(i)
			p := dispatch.Partition{
				ID: fmt.Sprintf("%s/%s/%d", topic.Name, topic.LoadedState.ID, i), Tracker: tracked.Tracker, Lease: lease,
			}
			if topic == manager.Retry {
				p.Kind, p.Delay = dispatch.RetryPartition, retrystore.GetTierDelay(index)
				p.Reader = r.store.NewTierReader(index, tracked.EndOffset(), source.NewReader(topic, index, r.errors.recordError))
			} else {
				p.Reader, p.StoresBreakerState = source.NewLongPollReader(ctx, topic, index, r.errors.recordError), i == 0
				if i < replayPartitionCount {
					p.Kind = dispatch.ReplayPartition
				}
			}
			dispatcher.AssignPartition(ctx, p)
		}
	}
}
