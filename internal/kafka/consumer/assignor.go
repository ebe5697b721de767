package consumer

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Protocol names. Kafka rejects a member that shares none with the group's other members.
const (
	singleOwnerProtocol  = "kafkasink-cooperative"
	oldestMemberProtocol = "kafkasink-first-come"
)

// exclusiveAssignor assigns every partition to one member.
type exclusiveAssignor struct {
	// GroupBalancer is one of franz-go's. It encodes the metadata, and is either eager or cooperative.
	kgo.GroupBalancer
	protocol    string
	selectOwner func(memberIDs []string) string
}

// newSingleOwnerAssignor selects the owner by rendezvous hashing, which distributes groups over replicas. It is
// cooperative: a rebalance that does not change the owner does not interrupt it.
func newSingleOwnerAssignor(group string) exclusiveAssignor {
	return exclusiveAssignor{kgo.CooperativeStickyBalancer(), singleOwnerProtocol, func(memberIDs []string) string {
		return slices.MaxFunc(memberIDs, func(a, b string) int {
			hashA, hashB := sha256.Sum256([]byte(group+a)), sha256.Sum256([]byte(group+b))
			return bytes.Compare(hashA[:], hashB[:])
		})
	}}
}

// newOldestMemberAssignor requires member IDs that start with the time of joining. It is eager.
func newOldestMemberAssignor() exclusiveAssignor {
	return exclusiveAssignor{kgo.RangeBalancer(), oldestMemberProtocol, slices.Min[[]string]}
}

func (a exclusiveAssignor) ProtocolName() string { return a.protocol }

func (a exclusiveAssignor) MemberBalancer(
	members []kmsg.JoinGroupResponseMember,
) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(a, members)
	return balancer, balancer.MemberTopics(), err
}

// Balance assigns nothing while a member other than the selected one owns a partition. That member
// then revokes its partitions and rejoins, and the next rebalance assigns them.
func (a exclusiveAssignor) Balance(
	balancer *kgo.ConsumerBalancer, partitionCounts map[string]int32,
) kgo.IntoSyncAssignment {
	var memberIDs, currentOwners []string
	balancer.EachMember(func(member *kmsg.JoinGroupResponseMember, metadata *kmsg.ConsumerMemberMetadata) {
		memberIDs = append(memberIDs, member.MemberID)
		if a.IsCooperative() && slices.ContainsFunc(metadata.OwnedPartitions, hasPartitions) {
			currentOwners = append(currentOwners, member.MemberID)
		}
	})
	plan, owner := balancer.NewPlan(), a.selectOwner(memberIDs)
	if slices.ContainsFunc(currentOwners, func(id string) bool { return id != owner }) {
		return plan
	}
	member, _ := balancer.MemberAt(slices.Index(memberIDs, owner))
	for topic, count := range partitionCounts {
		for partition := range count {
			plan.AddPartition(member, topic, partition)
		}
	}
	return plan
}

func hasPartitions(topic kmsg.ConsumerMemberMetadataOwnedPartition) bool {
	return len(topic.Partitions) > 0
}
