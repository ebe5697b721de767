package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
)

// ErrRecordTooLarge means that a record exceeds the size limit of the retry topic.
var ErrRecordTooLarge = errors.New("the record is too large")

// Sender makes single attempts at one destination. *httpsender.Sender implements it.
type Sender interface {
	// Send requests a reply if maxReplyBytes is above 0.
	Send(e *cloudevent.Event, maxReplyBytes int) httpsender.Result
	// String returns the destination's redacted URL.
	String() string
}

// ReplayOutcome is the state of a replayed dead letter. The values are stored in outcome records.
type ReplayOutcome string

// The replay outcomes. Retrying is recorded after the first attempt, and is followed by one of the others.
const (
	Retrying    ReplayOutcome = "retrying"
	Delivered   ReplayOutcome = "delivered"
	FailedAgain ReplayOutcome = "died-again"
)

// Store persists failed events. Its methods copy their arguments, do not block,
// and call done once. A nil error means that the record is durable.
type Store interface {
	// WriteRetryRecord stores a record that must be read again within delay. It can fail with ErrRecordTooLarge.
	WriteRetryRecord(record *cloudevent.Message, delay time.Duration, done func(error))
	WriteDeadLetter(deadLetter *cloudevent.Event, done func(error))
	// RecordOutcome is best effort: a missing outcome loses no event.
	RecordOutcome(replay format.Replay, outcome ReplayOutcome, reason string, done func())
	// MaxRecordBytes returns the size limit of a dead letter, which also applies to replies.
	MaxRecordBytes() int
}

// Reader reads one partition.
type Reader interface {
	// Read waits for records from offset on, calls visit with each until it returns false, and returns the next offset.
	Read(ctx context.Context, offset int64, visit func(int64, *cloudevent.Message) bool) (nextOffset int64, err error)
	// FetchNewest returns the last record, or nil if its offset is below minOffset or the fetch fails.
	FetchNewest(ctx context.Context, minOffset int64) (offset int64, record *cloudevent.Message)
}

// Lease is the proof that this replica still owns a partition. It is checked before every request and every write.
type Lease interface {
	HasValidLease() bool
	// WaitForValidLease returns false if ctx is cancelled first.
	WaitForValidLease(ctx context.Context) bool
}

// PartitionKind determines the priority and ordering of a partition's events.
type PartitionKind uint8

// The kinds of partition.
const (
	// PrimaryPartition has new events, which have priority over replays and retries.
	PrimaryPartition PartitionKind = iota
	ReplayPartition
	// RetryPartition is a delay tier. Its events are never ordered by key.
	RetryPartition
)

// Partition is the unit of assignment.
type Partition struct {
	// ID is unique. It is also the prefix of an undecodable record's event ID.
	ID      string
	Kind    PartitionKind
	Reader  Reader
	Tracker *offsets.Tracker
	Lease   Lease
	// Delay is how long after its EnqueuedAt a record is admitted.
	Delay time.Duration
	// StoresBreakerState marks the partition whose commits persist the circuit breaker. Assign it first.
	StoresBreakerState bool
}

// Settings may change while a Dispatcher runs. They apply from each event's next attempt.
type Settings struct {
	Subscriber Sender
	// Reply is nil if replies are not requested.
	Reply       Sender
	Policy      httpsender.RetryPolicy
	MaxInFlight int
	// RateLimiter is nil for no limit.
	RateLimiter *rate.Limiter
	IsPaused    bool
	// BreakerTimeout is spec.holdOnOutage: how long the circuit breaker may stay open. 0 disables the breaker.
	BreakerTimeout time.Duration
	// IsOrdered delivers the events of each key in order.
	IsOrdered bool
	// AdoptedRelays are the namespace/name of other Relays whose records this one delivers.
	AdoptedRelays []string
}

// Counters are totals and gauges. They outlive a Dispatcher.
type Counters struct {
	Attempts, Delivered, Retried, DeadLettered atomic.Int64
	// BreakerOpenedAt is a format.UnixMillis. It is 0 unless the circuit breaker is open.
	BreakerOpenedAt atomic.Int64
	// InFlight counts the occupied slots of each TaskClass.
	InFlight [TaskClassCount]atomic.Int64
	// ThrottleRate is the requests per second while the subscriber is throttled, and otherwise nil.
	ThrottleRate atomic.Pointer[float64]
}

// Options are a Dispatcher's dependencies. All are required.
type Options struct {
	Codec       format.Codec
	Store       Store
	GetSettings func() *Settings
	// SettingsChanged is signalled after the result of GetSettings has changed.
	SettingsChanged <-chan struct{}
	// RequestCommit must not block. It is called when a crash before the next commit would leave two copies of an event.
	RequestCommit func()
	// StartSpan returns the function that ends the span, or nil. It may change e's trace headers.
	StartSpan func(name string, e *cloudevent.Event, attemptNumber int) (endSpan func(status int))
	// ObserveLatency receives each response of the subscriber. The status is 0 if there was none.
	ObserveLatency func(status int, latency time.Duration)
	// OnLocalError receives each error that pauses delivery because no request can be sent.
	OnLocalError func(error)
	Counters     *Counters
	Log          *slog.Logger
}
