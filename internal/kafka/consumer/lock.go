package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// RunWithLock calls runLocked while only this process holds the group's lock, until runLocked returns true.
// It calls onWait if another process holds the lock. A process that joins the group cancels runLocked's
// context; runLocked must then return, and is called again. topic can be any existing topic.
func (g *Group) RunWithLock(
	ctx context.Context, topic string, onWait func(), runLocked func(context.Context, *Session) (finished bool),
) error {
	memberCtx, leaveGroup := context.WithCancelCause(ctx)
	defer leaveGroup(nil)
	// A member ID starts with the client ID, so the lowest one belongs to the oldest member.
	clientID := fmt.Sprintf("%s-%020d", kafka.ClientID, time.Now().UnixMicro())
	var finished atomic.Bool
	var failingSince atomic.Pointer[time.Time]
	err := g.join(memberCtx, []string{topic}, clientID, newOldestMemberAssignor(), MemberCallbacks{
		RunAsOwner: func(ctx context.Context, session *Session) {
			failingSince.Store(nil)
			if runLocked(ctx, session) {
				finished.Store(true)
				leaveGroup(nil)
			}
		},
		OnStandby: func() {
			failingSince.Store(nil)
			onWait()
		},
		OnError: func(err error) {
			failingSince.CompareAndSwap(nil, new(time.Now()))
			since := failingSince.Load()
			if errors.Is(err, kafka.ErrDenied) || since != nil && time.Since(*since) > kafka.BrokerTimeout {
				leaveGroup(err)
			}
		},
	})
	if finished.Load() {
		return nil
	} else if err != nil {
		return err
	}
	return context.Cause(memberCtx)
}
