package admin

import (
	"errors"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// TopicConfig has topic settings by their Kafka names.
type TopicConfig map[string]string

// TopicSpec describes a topic to create. A count of -1 selects the cluster's default.
type TopicSpec struct {
	PartitionCount    int32
	ReplicationFactor int16
	Config            TopicConfig
	// OptionalConfig is omitted if the cluster rejects it, as some managed services do.
	OptionalConfig TopicConfig
}

// DeriveTopicSpec returns the spec of a topic with this topic's durability and the given config.
func (s *TopicState) DeriveTopicSpec(partitionCount int32, config TopicConfig) TopicSpec {
	if !s.UsesDefaults {
		config["min.insync.replicas"] = strconv.Itoa(s.MinInSyncReplicas)
	}
	return TopicSpec{PartitionCount: partitionCount, ReplicationFactor: s.ReplicationFactor, Config: config}
}

// createError is a broker's rejection. Its message is more specific than its code.
type createError struct {
	code    error
	message string
}

func (e createError) Error() string { return e.message }
func (e createError) Unwrap() error { return e.code }

// createTopic also succeeds if the topic exists.
func (c *Client) createTopic(name string, getSpec SpecFunc) error {
	spec, err := getSpec()
	if err != nil {
		return err
	}
	rejection, err := c.creations.sendRequest(name, spec)
	isConfigRejected := errors.Is(rejection, kerr.InvalidConfig) || errors.Is(rejection, kerr.PolicyViolation)
	if spec.OptionalConfig != nil && isConfigRejected {
		spec.OptionalConfig = nil
		rejection, err = c.creations.sendRequest(name, spec)
	}
	return errors.Join(err, rejection)
}

func (c *Client) createTopics(specs map[string]TopicSpec) (map[string]error, error) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = int32(kafka.BrokerTimeout.Milliseconds())
	for name, spec := range specs {
		topic := kmsg.CreateTopicsRequestTopic{
			Topic: name, NumPartitions: spec.PartitionCount, ReplicationFactor: spec.ReplicationFactor,
		}
		config := TopicConfig{}
		maps.Copy(config, spec.OptionalConfig)
		maps.Copy(config, spec.Config)
		for key, value := range config {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(c.Context(), c)
	if err != nil {
		return nil, err
	}
	rejections := map[string]error{}
	for _, topic := range response.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		switch {
		case errors.Is(err, kerr.TopicAlreadyExists):
			err = nil
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			err = NewDeniedError(topic.Topic, "Create")
		case err != nil && topic.ErrorMessage != nil && *topic.ErrorMessage != "":
			err = createError{err, *topic.ErrorMessage}
		}
		rejections[topic.Topic] = err
	}
	return rejections, nil
}
