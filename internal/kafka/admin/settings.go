package admin

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Settings are the parts of a topic's configuration that determine whether it accepts and retains a record.
type Settings struct {
	// UsesDefaults is true if DescribeConfigs is denied, and the other fields are Kafka's defaults.
	UsesDefaults      bool
	MaxMessageBytes   int
	MinInSyncReplicas int
	// Compacted and Expiring are the two parts of cleanup.policy.
	Compacted, Expiring bool
	// RetentionMillis and RetentionBytes are negative if unlimited.
	RetentionMillis, RetentionBytes int64
	// RetentionSetOnTopic is true if one of those limits is set on the topic, and is not the broker's default.
	RetentionSetOnTopic bool
	// SegmentMillis is the age after which an append starts a new log segment.
	SegmentMillis int64
	// MaxAheadMillis and MaxBehindMillis limit the difference between a record's timestamp and Kafka's clock.
	MaxAheadMillis, MaxBehindMillis int64
	UncleanLeaderElection           bool
}

const weekMillis = 7 * 24 * 3600 * 1000

var defaultSettings = Settings{
	UsesDefaults: true, Expiring: true, MaxMessageBytes: 1048588, MinInSyncReplicas: 1,
	RetentionMillis: weekMillis, RetentionBytes: -1, SegmentMillis: weekMillis,
	MaxAheadMillis: math.MaxInt64, MaxBehindMillis: math.MaxInt64,
}

var settingNames = []string{
	"max.message.bytes", "min.insync.replicas", "cleanup.policy", "retention.ms", "retention.bytes", "segment.ms",
	"message.timestamp.after.max.ms", "message.timestamp.before.max.ms", "message.timestamp.difference.max.ms",
	"unclean.leader.election.enable",
}

// describeConfigs uses kmsg, because kadm requests all of each topic's settings.
func (c *Client) describeConfigs(topics map[string]struct{}) (map[string]kmsg.DescribeConfigsResponseResource, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for name := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: settingNames,
		})
	}
	response, err := request.RequestWith(c.Context(), c)
	if err != nil {
		return nil, c.ClassifyError(err)
	}
	byName := map[string]kmsg.DescribeConfigsResponseResource{}
	for _, resource := range response.Resources {
		byName[resource.ResourceName] = resource
	}
	return byName, nil
}

// fetchSettings returns previous with any error.
func (c *Client) fetchSettings(topic string, previous Settings) (Settings, error) {
	resource, err := c.configs.sendRequest(topic, struct{}{})
	if err == nil {
		err = kerr.ErrorForCode(resource.ErrorCode)
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return defaultSettings, nil // upstream writes without this ACL, so its users may not have granted it
	} else if err != nil {
		return previous, err
	}
	settings := defaultSettings
	settings.UsesDefaults = false
	for _, config := range resource.Configs {
		if config.Value != nil {
			settings.applyConfig(config.Name, *config.Value, config.Source == kmsg.ConfigSourceDynamicTopicConfig)
		}
	}
	return settings, nil
}

func (s *Settings) applyConfig(name, value string, setOnTopic bool) {
	number, err := strconv.ParseInt(value, 10, 64)
	switch {
	case name == "cleanup.policy":
		s.Compacted, s.Expiring = strings.Contains(value, "compact"), strings.Contains(value, "delete")
	case name == "unclean.leader.election.enable":
		s.UncleanLeaderElection = value == "true"
	case err != nil:
	case name == "max.message.bytes":
		s.MaxMessageBytes = int(number)
	case name == "min.insync.replicas":
		s.MinInSyncReplicas = int(number)
	case name == "segment.ms":
		s.SegmentMillis = number
	case name == "message.timestamp.after.max.ms":
		s.MaxAheadMillis = min(s.MaxAheadMillis, number)
	case name == "message.timestamp.before.max.ms":
		s.MaxBehindMillis = min(s.MaxBehindMillis, number)
	case name == "message.timestamp.difference.max.ms": // both limits, before Kafka 3.6
		s.MaxAheadMillis, s.MaxBehindMillis = min(s.MaxAheadMillis, number), min(s.MaxBehindMillis, number)
	case name == "retention.ms":
		s.RetentionMillis, s.RetentionSetOnTopic = number, s.RetentionSetOnTopic || setOnTopic && number >= 0
	case name == "retention.bytes":
		s.RetentionBytes, s.RetentionSetOnTopic = number, s.RetentionSetOnTopic || setOnTopic && number >= 0
	}
}

// GetRetention returns how long Kafka retains a record, or false if there is no time limit.
func (s Settings) GetRetention() (time.Duration, bool) {
	const centuryMillis = 100 * 365 * 24 * 3600 * 1000 // a Duration overflows at 292 years
	limited := s.Expiring && s.RetentionMillis >= 0 && s.RetentionMillis < centuryMillis
	return time.Duration(s.RetentionMillis) * time.Millisecond, limited
}

// DeletesRecords reports whether a time or size limit deletes the topic's records.
func (s Settings) DeletesRecords() bool {
	_, limited := s.GetRetention()
	return limited || s.Expiring && s.RetentionBytes >= 0
}

// ListReplicationWarnings lists how a broker failure can lose an acknowledged record.
func (s *TopicState) ListReplicationWarnings() (warnings []string) {
	if s.MinInSyncReplicas < 2 || s.ReplicationFactor < 2 {
		warnings = append(warnings, "a record may be on one broker only (min.insync.replicas or the replication factor is 1)")
	}
	if s.MinInSyncReplicas > int(s.ReplicationFactor) {
		warnings = append(warnings,
			"Kafka before 3.7 rejects every write, because min.insync.replicas is above the replication factor")
	}
	if s.UncleanLeaderElection {
		warnings = append(warnings,
			"Kafka may elect a leader that lacks acknowledged records (unclean.leader.election.enable is true)")
	}
	return warnings
}

// ListDurabilityWarnings lists how the topic can lose an acknowledged record.
func (s *TopicState) ListDurabilityWarnings() []string {
	if s.UsesDefaults {
		return []string{"its settings cannot be read without DescribeConfigs, so its size limit is assumed to be 1 MiB"}
	}
	warnings := s.ListReplicationWarnings()
	if s.Compacted {
		warnings = append(warnings,
			"compaction deletes all but the last event of each key, and events without a partitionkey are rejected")
	}
	if retention, limited := s.GetRetention(); limited && retention >= 24*time.Hour {
		warnings = append(warnings, fmt.Sprintf("Kafka deletes records after %.0f days (retention.ms)", retention.Hours()/24))
	} else if limited {
		warnings = append(warnings, fmt.Sprintf("Kafka deletes records after %s (retention.ms)", retention))
	}
	if s.Expiring && s.RetentionBytes >= 0 {
		warnings = append(warnings,
			fmt.Sprintf("Kafka deletes a partition's oldest records above %d bytes (retention.bytes)", s.RetentionBytes))
	}
	return warnings
}
