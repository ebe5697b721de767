// Package admin caches topic metadata, creates topics, and lists, validates and deletes offsets.
package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// Client administers one cluster. It connects on first use.
type Client struct {
	*kafka.Cluster
	getClient func() (*kgo.Client, error)

	metadata  coalescer[struct{}, topicMetadata]
	configs   coalescer[struct{}, kmsg.DescribeConfigsResponseResource]
	creations coalescer[TopicSpec, error]

	// These are used only by fetchMetadata, which the coalescer serialises.
	reconnectBackoff *backoff.ExponentialBackOff
	reconnectAt      time.Time
	connectErr       error

	producerIDMu        sync.Mutex
	producerIDAllowed   bool
	producerIDErr       error
	producerIDCheckedAt time.Time
}

// NewClient returns a Client whose connections close when ctx is cancelled.
func NewClient(ctx context.Context, bootstrapServers []string, credentials auth.Credentials) *Client {
	c := &Client{Cluster: kafka.NewCluster(ctx, bootstrapServers, credentials), reconnectBackoff: kafka.NewBackoff()}
	c.getClient = sync.OnceValues(func() (*kgo.Client, error) { return c.NewClient(ctx) })
	c.metadata.send, c.configs.send, c.creations.send = c.fetchMetadata, c.describeConfigs, c.createTopics
	return c
}

// Request implements kmsg.Requestor on the connections that all topics and groups share.
func (c *Client) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	client, err := c.getClient()
	if err != nil {
		return nil, err
	}
	return client.Request(ctx, request)
}

// Admin returns franz-go's admin client on the same connections.
func (c *Client) Admin() (*kadm.Client, error) {
	client, err := c.getClient()
	if err != nil {
		return nil, err
	}
	return kadm.NewClient(client), nil
}

type topicMetadata struct {
	kmsg.MetadataResponseTopic
	clusterID string
	brokers   []kmsg.MetadataResponseBroker
}

// fetchMetadata repeats the last connection error until its backoff has elapsed.
// Every rejected write requests a refresh, and must not cause a new connection.
func (c *Client) fetchMetadata(topics map[string]struct{}) (map[string]topicMetadata, error) {
	if time.Now().Before(c.reconnectAt) {
		return nil, c.connectErr
	}
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(c.Context(), c)
	if err == nil && len(response.Brokers) == 0 {
		err = errors.New("the metadata lists no broker")
	}
	if err != nil {
		c.connectErr, c.reconnectAt = c.ClassifyError(err), time.Now().Add(c.reconnectBackoff.NextBackOff())
		return nil, c.connectErr
	}
	c.reconnectBackoff.Reset()
	metadata, byName := topicMetadata{brokers: response.Brokers}, map[string]topicMetadata{}
	if response.ClusterID != nil {
		metadata.clusterID = *response.ClusterID
	}
	for _, metadata.MetadataResponseTopic = range response.Topics {
		if metadata.Topic != nil {
			byName[*metadata.Topic] = metadata
		}
	}
	return byName, nil
}

// ListTopicNames returns the sorted names of the topics that the credentials may describe.
func (c *Client) ListTopicNames(ctx context.Context) (names []string, err error) {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c)
	if err != nil {
		return nil, c.ClassifyError(err)
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return names, nil
}

// checkProducerID returns an error if Kafka denies InitProducerId, without which
// no idempotent write is possible. Success is cached until RecheckProducerID.
func (c *Client) checkProducerID() error {
	c.producerIDMu.Lock()
	defer c.producerIDMu.Unlock()
	if c.producerIDAllowed || time.Since(c.producerIDCheckedAt) < time.Second {
		return c.producerIDErr
	}
	response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(c.Context(), c)
	c.producerIDCheckedAt = time.Now()
	switch {
	case err != nil: // inconclusive, so the previous result is returned
	case response.ErrorCode == 0:
		c.producerIDAllowed, c.producerIDErr = true, nil
	case response.ErrorCode == kerr.ClusterAuthorizationFailed.Code:
		c.producerIDErr = fmt.Errorf("%w for idempotent writes (InitProducerId): allow IdempotentWrite on the cluster, "+
			"or with Amazon MSK's IAM, kafka-cluster:WriteDataIdempotently", kafka.ErrDenied)
	}
	return c.producerIDErr
}

// RecheckProducerID makes a later refresh check again that Kafka allows idempotent writes.
func (c *Client) RecheckProducerID() {
	c.producerIDMu.Lock()
	defer c.producerIDMu.Unlock()
	c.producerIDAllowed = false
}
