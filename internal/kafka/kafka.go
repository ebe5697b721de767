// Package kafka has the connection settings, record types and errors that its
// subpackages share. Only this tree imports a Kafka client.
//
//	auth      Secrets, TLS, SASL and tokens
//	admin     topic metadata, creation and offsets (franz-go)
//	consumer  fetching, consumer groups and locks (franz-go)
//	producer  every write (Sarama's idempotent producer)
package kafka

import (
	"encoding/base64"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

var (
	// ErrUnreachable means that no broker responded.
	ErrUnreachable = errors.New("cannot reach Kafka")
	// ErrCredentials means that the TLS or SASL handshake failed.
	ErrCredentials = errors.New("the credentials are not accepted")
	// ErrDenied means that an ACL is missing.
	ErrDenied = errors.New("Kafka denies access") //nolint:staticcheck // a proper noun
	// ErrTopicMissing means that Kafka reports no topic with that name.
	ErrTopicMissing = errors.New("does not exist")
)

// TopicID distinguishes a topic from an earlier one with the same name. It is zero before Kafka 2.8.
type TopicID [16]byte

// String returns the form that Kafka's tools print, and that stored formats use.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// NoEpoch is an unknown leader epoch.
const NoEpoch int32 = -1

// LogPosition is an offset with the leader epoch under which the log before it
// was observed. An offset alone is ambiguous, because a new leader can truncate
// the log and assign the same offsets to other records (KIP-320).
type LogPosition struct {
	Offset      int64
	LeaderEpoch int32
}

// Record is a fetched record.
type Record struct {
	Offset      int64
	LeaderEpoch int32
	Timestamp   time.Time
	cloudevent.Message
}

// NewBackoff returns the delays between attempts at a request that keeps
// failing. The maximum is low because it also delays recovery.
func NewBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 25 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.2,
	}
}
