package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// ErrNoLeader means that a partition has had no leader since its topic was first described.
var ErrNoLeader = errors.New("the partition has no leader")

// Leader is a partition's leader.
type Leader struct {
	ID      int32
	Address string
	Epoch   int32
}

// TopicState is the result of one metadata refresh. It is immutable.
type TopicState struct {
	// MetadataErr is nil if the refresh found the topic. If Kafka was
	// unreachable, the other fields are those of the previous refresh.
	MetadataErr error

	ClusterID string
	ID        kafka.TopicID
	// Leaders has each partition's leader, or the last known one during an
	// election. It is empty if the topic is missing or was never described.
	Leaders           []Leader
	ReplicationFactor int16
	Settings
	// WriteErr is why Kafka would reject some writes to an existing topic.
	WriteErr error
}

// WasDescribed reports whether any refresh has found the topic, so that its Settings are known.
func (s *TopicState) WasDescribed() bool { return s.ReplicationFactor > 0 }

// GetWriteError returns why a write to the topic may fail, or nil.
func (s *TopicState) GetWriteError() error { return cmp.Or(s.MetadataErr, s.WriteErr) }

// RequireTopicID returns an error if the topic has no ID.
func (s *TopicState) RequireTopicID() error {
	if s.ID != (kafka.TopicID{}) {
		return nil
	}
	return errors.New("the topic has no ID: the Kafka version and " +
		"inter.broker.protocol.version must be 2.8 or later")
}

// GetLeader returns the partition's leader.
func (s *TopicState) GetLeader(partition int32) (Leader, error) {
	switch {
	case len(s.Leaders) == 0:
		return Leader{}, s.MetadataErr
	case int(partition) >= len(s.Leaders):
		return Leader{}, fmt.Errorf("partition %d %w", partition, kafka.ErrTopicMissing)
	case s.Leaders[partition].Address == "":
		return Leader{}, ErrNoLeader
	}
	return s.Leaders[partition], nil
}

// describeTopic returns previous, updated with as much as Kafka reports.
func (c *Client) describeTopic(name string, previous *TopicState) *TopicState {
	state := *previous
	metadata, err := c.metadata.sendRequest(name, struct{}{})
	if err != nil {
		state.MetadataErr = err
		return &state
	}
	state.ClusterID = metadata.clusterID
	err = kerr.ErrorForCode(metadata.ErrorCode)
	if err == nil && len(metadata.Partitions) == 0 {
		err = kerr.UnknownTopicOrPartition
	}
	if err == nil {
		state.Settings, err = c.fetchSettings(name, previous.Settings)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		state.Leaders, state.MetadataErr = nil, fmt.Errorf("topic %q %w", name, kafka.ErrTopicMissing)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		state.Leaders, state.MetadataErr = nil, NewDeniedError(name, "Describe")
	case err != nil:
		state.MetadataErr = fmt.Errorf("topic %q: %w", name, err)
	default:
		state.MetadataErr, state.ID = nil, metadata.TopicID
		state.ReplicationFactor = int16(len(metadata.Partitions[0].Replicas))
		state.Leaders = mergeLeaders(previous.Leaders, metadata)
		state.WriteErr = c.checkWritable(name, metadata, state.MinInSyncReplicas)
	}
	return &state
}

// NewDeniedError returns a kafka.ErrDenied that names the missing ACL.
func NewDeniedError(topic, operation string) error {
	return fmt.Errorf("topic %q: %w (%s): grant that ACL on the topic", topic, kafka.ErrDenied, operation)
}

func mergeLeaders(previous []Leader, metadata topicMetadata) []Leader {
	addresses := map[int32]string{}
	for _, broker := range metadata.brokers {
		addresses[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
	}
	leaders := make([]Leader, len(metadata.Partitions))
	copy(leaders, previous)
	for _, p := range metadata.Partitions {
		if address := addresses[p.Leader]; address != "" && p.Partition >= 0 && int(p.Partition) < len(leaders) {
			leaders[p.Partition] = Leader{p.Leader, address, p.LeaderEpoch}
		}
	}
	return leaders
}

func (c *Client) checkWritable(name string, metadata topicMetadata, minInSyncReplicas int) error {
	// The value is negative if the broker did not report the allowed operations.
	if allowed := metadata.AuthorizedOperations; allowed > 0 && allowed&(1<<kmsg.ACLOperationWrite) == 0 {
		return NewDeniedError(name, "Write")
	}
	if err := c.checkProducerID(); err != nil {
		return err
	}
	for _, p := range metadata.Partitions {
		if p.Leader < 0 || len(p.ISR) < min(minInSyncReplicas, len(p.Replicas)) {
			return fmt.Errorf("topic %q has a partition with no leader, or with fewer in-sync replicas "+
				"than min.insync.replicas: restart its brokers", name)
		}
	}
	return nil
}

// RequirePartitions returns an error if the topic has fewer than minimum partitions.
func (s *TopicState) RequirePartitions(topic string, minimum int) error {
	if len(s.Leaders) < minimum {
		return fmt.Errorf("topic %q needs at least %d partitions, and has %d: add partitions", topic, minimum, len(s.Leaders))
	}
	return nil
}
