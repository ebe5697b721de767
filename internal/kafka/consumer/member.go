package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

const (
	heartbeatInterval = time.Second
	// rebalanceTimeout is how long an owner may take to finish after its partitions are revoked.
	rebalanceTimeout = time.Minute
	leaveTimeout     = 2 * time.Second
)

// ErrIncompatibleMembers means that the group's members use another assignor, as during a rolling upgrade.
var ErrIncompatibleMembers = kerr.InconsistentGroupProtocol

// MemberCallbacks are called for the events of a group member.
type MemberCallbacks struct {
	// RunAsOwner is called each time this process becomes the owner. When its ctx is
	// cancelled, it must finish its work, commit and return. Only then does ownership move.
	RunAsOwner func(ctx context.Context, session *Session)
	// OnStandby, if set, is called after a rebalance that leaves this process without partitions.
	OnStandby func()
	// OnError receives the errors after which the member retries.
	OnError func(error)
}

// Join joins the group, in which one member owns all partitions of topics. It returns
// nil after ctx is cancelled and the member has left, or an error if the caller must join again.
func (g *Group) Join(ctx context.Context, topics []string, callbacks MemberCallbacks) error {
	return g.join(ctx, topics, kafka.ClientID, newSingleOwnerAssignor(g.Name), callbacks)
}

func (g *Group) join(
	ctx context.Context, topics []string, clientID string, assignor exclusiveAssignor, callbacks MemberCallbacks,
) error {
	sessionTimeout, err := g.FindSessionTimeout(ctx)
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	// The connections outlive ctx, so that heartbeats continue while the owner finishes.
	connectionCtx, closeConnections := context.WithCancel(context.WithoutCancel(ctx))
	defer closeConnections()
	memberCtx, stopMember := context.WithCancel(ctx)
	defer stopMember()
	m := &member{MemberCallbacks: callbacks, ctx: memberCtx, group: g, sessionTimeout: sessionTimeout}
	client, err := g.client.NewClient(connectionCtx,
		kgo.ClientID(clientID), kgo.ConsumerGroup(g.Name), kgo.Balancers(assignor), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.OnPartitionsAssigned(m.onAssigned), kgo.OnPartitionsRevoked(m.onRevoked), kgo.OnPartitionsLost(m.onLost),
		kgo.AdjustFetchOffsetsFn(discardOffsets))
	if err != nil {
		return err
	}
	client.AddConsumeTopics(topics...)
	err = m.pollErrors(client)

	stopMember()
	m.onLost(ctx, client, nil)
	leaveCtx, cancel := context.WithTimeout(connectionCtx, leaveTimeout)
	defer cancel()
	_ = client.LeaveGroupContext(leaveCtx) // otherwise the coordinator removes the member after its session timeout
	return err
}

// discardOffsets prevents the group's client from fetching, because records are read with a Fetcher.
func discardOffsets(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	return map[string]map[int32]kgo.Offset{}, nil
}

// member translates franz-go's rebalance callbacks into calls of RunAsOwner.
type member struct {
	MemberCallbacks
	ctx            context.Context
	group          *Group
	sessionTimeout time.Duration

	mu             sync.Mutex
	partitionCount int
	session        *Session // nil unless RunAsOwner was called
	stopOwner      func()   // waits until RunAsOwner has returned
}

// pollErrors returns nil when m.ctx is cancelled, or an error that franz-go's retries cannot resolve.
func (m *member) pollErrors(client *kgo.Client) error {
	for m.ctx.Err() == nil {
		for _, polled := range client.PollFetches(m.ctx).Errors() {
			sessionErr, isGroupErr := errors.AsType[*kgo.ErrGroupSession](polled.Err)
			switch {
			case m.ctx.Err() != nil:
			case errors.Is(polled.Err, kgo.ErrClientClosed), errors.Is(polled.Err, kerr.InvalidSessionTimeout):
				return m.group.wrapError("joining", polled.Err)
			case isGroupErr:
				m.OnError(m.group.wrapError("joining", sessionErr.Err))
			}
		}
	}
	return nil
}

// onAssigned is called after every rebalance, with the partitions that it added.
func (m *member) onAssigned(_ context.Context, client *kgo.Client, added map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitionCount += countPartitions(added)
	memberID, _ := client.GroupMetadata()
	if m.session != nil && m.session.memberID != memberID {
		m.endSession() // the coordinator had removed this member, so another one may have been the owner
	}
	switch {
	case m.ctx.Err() != nil || m.session != nil:
	case m.partitionCount > 0:
		m.startSession(client, memberID)
	case m.OnStandby != nil:
		m.OnStandby()
	}
}

func (m *member) onRevoked(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitionCount -= countPartitions(revoked)
	if m.partitionCount <= 0 {
		m.partitionCount = 0
		m.endSession()
	}
}

func (m *member) onLost(context.Context, *kgo.Client, map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitionCount = 0
	m.endSession()
}

func (m *member) startSession(client *kgo.Client, memberID string) {
	session := newSession(m.group, client, memberID, m.sessionTimeout)
	ownerCtx, cancelOwner := context.WithCancel(m.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		leaseCtx, stopRenewal := context.WithCancel(context.WithoutCancel(ownerCtx))
		defer stopRenewal()
		go session.runLeaseLoop(leaseCtx)
		m.RunAsOwner(ownerCtx, session)
	})
	m.session, m.stopOwner = session, func() {
		cancelOwner()
		running.Wait()
	}
}

func (m *member) endSession() {
	if m.session != nil {
		m.stopOwner()
		m.session = nil
	}
}

func countPartitions(byTopic map[string][]int32) (count int) {
	for _, partitions := range byTopic {
		count += len(partitions)
	}
	return count
}
