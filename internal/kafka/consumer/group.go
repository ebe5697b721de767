package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

const (
	// preferredSessionTimeout is the minimum that brokers allow by default. A failed owner is replaced after it.
	preferredSessionTimeout = 6 * time.Second
	maxSessionTimeout       = 5 * time.Minute
)

// Commit is a group's stored position in a partition.
type Commit struct {
	kafka.LogPosition
	Metadata string
}

// Group is a consumer group.
type Group struct {
	Name   string
	client *admin.Client
}

// NewGroup returns a handle that has no connections of its own until it joins the group.
func NewGroup(client *admin.Client, name string) *Group { return &Group{Name: name, client: client} }

// FetchCommits returns the group's commits.
func (g *Group) FetchCommits(ctx context.Context) (map[kafka.TopicPartition]Commit, error) {
	client, err := g.client.Admin()
	if err != nil {
		return nil, err
	}
	offsets, err := client.FetchOffsets(ctx, g.Name)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, g.wrapError("fetching the commits of", err)
	}
	commits := map[kafka.TopicPartition]Commit{}
	for _, o := range offsets.Sorted() {
		if o.Err != nil {
			return nil, g.wrapError("fetching the commits of", o.Err)
		} else if o.At >= 0 {
			position := kafka.LogPosition{Offset: o.At, LeaderEpoch: o.LeaderEpoch}
			commits[kafka.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = Commit{position, o.Metadata}
		}
	}
	return commits, nil
}

// CountMembers returns the number of members, which is 0 for a group that does not exist.
func (g *Group) CountMembers(ctx context.Context) (int, error) {
	client, err := g.client.Admin()
	if err != nil {
		return 0, err
	}
	groups, err := client.DescribeGroups(ctx, g.Name)
	if err == nil {
		err = groups[g.Name].Err
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, g.wrapError("describing", err)
	}
	return len(groups[g.Name].Members), nil
}

// FindSessionTimeout returns the lowest session timeout, in seconds from 6 up, that the coordinator allows.
//
// Reading group.min.session.timeout.ms would need an ACL on the cluster. Instead it tries to join with an unknown
// member ID: the coordinator validates the timeout first and then rejects the ID, so the group does not change.
func (g *Group) FindSessionTimeout(ctx context.Context) (time.Duration, error) {
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.ProtocolType = g.Name, kafka.ClientID+"-session-timeout-probe", "consumer"
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: singleOwnerProtocol}}
	for timeout := preferredSessionTimeout; timeout <= maxSessionTimeout; timeout += time.Second {
		request.SessionTimeoutMillis = int32(timeout.Milliseconds())
		request.RebalanceTimeoutMillis = request.SessionTimeoutMillis
		response, err := request.RequestWith(ctx, g.client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		switch {
		case errors.Is(err, kerr.InvalidSessionTimeout):
		case err == nil, errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.InconsistentGroupProtocol),
			errors.Is(err, kerr.GroupIDNotFound):
			return timeout, nil
		default:
			return 0, g.wrapError("joining", err)
		}
	}
	return 0, fmt.Errorf("consumer group %q: Kafka allows no session timeout from %s to %s: "+
		"check group.min.session.timeout.ms and group.max.session.timeout.ms",
		g.Name, preferredSessionTimeout, maxSessionTimeout)
}

func (g *Group) wrapError(operation string, err error) error {
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		err = fmt.Errorf("%w (Describe, Read): grant those ACLs on the group", kafka.ErrDenied)
	}
	return fmt.Errorf("%s consumer group %q: %w", operation, g.Name, err)
}
