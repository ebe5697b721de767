package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestOwnersAreDistributedOverMembers(t *testing.T) {
	groupCounts := map[string]int{}
	for i := range 300 {
		groupCounts[newSingleOwnerAssignor(fmt.Sprint("group-", i)).selectOwner([]string{"a", "b", "c"})]++
	}
	if min(groupCounts["a"], groupCounts["b"], groupCounts["c"]) < 70 {
		t.Errorf("actual groups of each member %v, expected about 100", groupCounts)
	}
}

func TestFormerOwnerHasNoLeaseAndCannotCommit(t *testing.T) {
	topic := openTopic(t, kafkatest.StartFake(t, 1, topicName, 1))
	group, topicPartition := NewGroup(topic.Client(), "group"), kafka.TopicPartition{Topic: topicName}
	commit := func(session *Session, metadata string) error {
		return session.Commit(t.Context(), map[string]kafka.TopicID{topicName: topic.State().ID},
			map[kafka.TopicPartition]Commit{topicPartition: {kafka.LogPosition{LeaderEpoch: 7}, metadata}})
	}
	ctx, leaveGroup := context.WithCancel(t.Context())
	err := group.Join(ctx, []string{topicName}, MemberCallbacks{
		OnError: func(err error) { t.Error(err) },
		RunAsOwner: func(ctx context.Context, session *Session) {
			defer leaveGroup()
			if !session.WaitForValidLease(ctx) {
				t.Error("the owner's lease: actual invalid, expected valid")
			}
			if err := commit(session, "current"); err != nil {
				t.Error(err)
			}
			// The session of a process that was suspended until the coordinator had removed it.
			removed := newSession(group, session.client, "removed-member", session.sessionTimeout)
			if removed.renewLease(ctx) || removed.HasValidLease() {
				t.Error("a removed member's lease: actual valid, expected invalid")
			}
			if err := commit(removed, "late"); !errors.Is(err, ErrFenced) {
				t.Errorf("a removed member's commit: actual error %v, expected ErrFenced", err)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	expected := Commit{kafka.LogPosition{LeaderEpoch: 7}, "current"}
	if commits, err := group.FetchCommits(t.Context()); err != nil || commits[topicPartition] != expected {
		t.Errorf("actual commits %v (error %v), expected %v", commits, err, expected)
	}
	if count, err := group.CountMembers(t.Context()); count != 0 || err != nil {
		t.Errorf("members after Join has returned: actual %d (error %v), expected 0", count, err)
	}
}

func TestOwnershipIsExclusiveWhileMembersJoinAndLeave(t *testing.T) {
	const memberCount = 4
	fake := kafkatest.StartFake(t, 1, topicName, 3)
	group := NewGroup(openTopic(t, fake).Client(), "group")
	var ownerCount atomic.Int64
	var members sync.WaitGroup
	owners, leaveFuncs := make(chan int, 100), make([]context.CancelFunc, memberCount)
	for i := range memberCount {
		var ctx context.Context
		ctx, leaveFuncs[i] = context.WithCancel(t.Context())
		members.Go(func() {
			runAsOwner := func(ctx context.Context, _ *Session) {
				if actual := ownerCount.Add(1); actual != 1 {
					t.Errorf("owners: actual %d, expected 1", actual)
				}
				defer ownerCount.Add(-1)
				owners <- i
				<-ctx.Done()
			}
			err := group.Join(ctx, []string{topicName}, MemberCallbacks{OnError: func(error) {}, RunAsOwner: runAsOwner})
			if err != nil {
				t.Error(err)
			}
		})
		if _, err := fake.WaitGroupStable(t.Context(), group.Name, i+1); err != nil {
			t.Fatal(err)
		}
	}
	for departed := []int{}; len(departed) < memberCount; { // each remaining member eventually becomes the owner
		if owner := <-owners; !slices.Contains(departed, owner) {
			leaveFuncs[owner]()
			departed = append(departed, owner)
		}
	}
	members.Wait()
}

func TestSessionTimeoutIsTheLowestThatTheBrokerAllows(t *testing.T) {
	for minimum, expected := range map[time.Duration]time.Duration{
		time.Second: 6 * time.Second, 10 * time.Second: 10 * time.Second,
	} {
		fake := kafkatest.StartFake(t, 1, topicName, 1, kfake.GroupMinSessionTimeout(minimum))
		ctx, leaveGroup := context.WithCancel(t.Context())
		var actual time.Duration
		err := NewGroup(openTopic(t, fake).Client(), "group").Join(ctx, []string{topicName}, MemberCallbacks{
			OnError:    func(err error) { t.Error(err); leaveGroup() },
			RunAsOwner: func(_ context.Context, session *Session) { actual = session.sessionTimeout; leaveGroup() },
		})
		if err != nil || actual != expected {
			t.Errorf("with a minimum of %s: actual %s (error %v), expected %s", minimum, actual, err, expected)
		}
	}
}

func TestGroupRequestsWaitForANewCoordinator(t *testing.T) {
	fake := kafkatest.StartFake(t, 1, topicName, 1)
	group := NewGroup(openTopic(t, fake).Client(), "group")
	for _, code := range []*kerr.Error{kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotCoordinator} {
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: code, Count: 4})
		if _, err := group.FetchCommits(t.Context()); err != nil {
			t.Errorf("commits after %s: actual error %v, expected none", code.Message, err)
		}
		fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeGroups}, Err: code, Count: 4})
		if count, err := group.CountMembers(t.Context()); count != 0 || err != nil {
			t.Errorf("members after %s: actual %d (error %v), expected 0", code.Message, count, err)
		}
	}
}
