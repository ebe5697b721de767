package deadletter

import (
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Letter is one dead letter. A scan reuses it, so it is valid only until the callback returns.
type Letter struct {
	Position
	// Time is the record's timestamp, which is when the event was dead-lettered.
	Time  time.Time
	Key   []byte
	State State
	Cause *Cause
	// Error is knativeerrordata, decoded and with URLs redacted. The subscriber wrote it, so it is untrusted.
	Error []byte

	source *dlq.DeadLetter
}

// Event returns a copy of the event, which may be retained. sdk-go normalizes its source and time.
func (l *Letter) Event() cloudevents.Event { return l.source.Raw.ToSDK().Clone() }

// Position is a dead letter's partition and offset in its topic.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// String returns partition/offset.
func (p Position) String() string { return dlq.Position(p).String() }

// State is a dead letter's state.
type State string

// The states. All but Unresolved count as resolved.
const (
	Unresolved State = "unresolved"
	Queued     State = "queued"
	Retrying   State = "retrying"
	Delivered  State = "delivered"
	// FailedAgain means that a newer dead letter represents the event.
	FailedAgain State = "died-again"
	// Duplicate means that it was not sent, because an identical dead letter was.
	Duplicate State = "duplicate"
	Discarded State = "discarded"
)

// Cause is the failure that a group of dead letters has in common.
type Cause struct {
	// ID is a hash of the other three fields.
	ID string `json:"id"`
	// Destination is the URL that failed, without its credentials and query values.
	Destination string `json:"destination"`
	// Code is the last HTTP status, or 0 if none is recorded.
	Code int `json:"code"`
	// Pattern is the start of the error text, with a * for each ID, number and time.
	Pattern string `json:"pattern"`
}
