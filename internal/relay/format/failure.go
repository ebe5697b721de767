package format

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// FailureReason is why an event became a dead letter.
type FailureReason string

// The failure reasons.
const (
	Exhausted   FailureReason = "exhausted"   // no retries remain
	Rejected    FailureReason = "rejected"    // the response is not retryable
	Undecodable FailureReason = "undecodable" // the record is not a valid event of this Relay
)

// Failure describes the last attempt at an event that will be dead-lettered.
type Failure struct {
	Reason      FailureReason `json:"reason"`
	Destination string        `json:"destination,omitempty"`
	Status      int           `json:"status,omitzero"`
	Detail      []byte        `json:"detail,omitempty"`
	// IsReply means that the subscriber accepted the event, and that Destination is the reply's.
	IsReply bool `json:"reply,omitzero"`
}

const (
	// MaxFailureOverhead is the most that a failure adds to an event's record, in the retry
	// topic or as a dead letter, in addition to the length of the destination's URL.
	MaxFailureOverhead = 3 << 10
	// MaxDetailBytes is the size limit of Failure.Detail.
	MaxDetailBytes = 1024
	// reservedDestinationBytes is the minimum reserved for a destination's URL, which may change while an event waits.
	reservedDestinationBytes = 256
)

// TruncateDetail returns the first MaxDetailBytes of detail.
func TruncateDetail(detail []byte) []byte { return detail[:min(len(detail), MaxDetailBytes)] }

// SetLargestFailureExtensions turns e into the largest dead letter that it could become.
func (c Codec) SetLargestFailureExtensions(e *cloudevent.Event, destinationLength int) {
	now := NewUnixMillis(time.Now())
	largest := State{Relay: c.relay, AttemptCount: math.MaxInt32, FirstAttemptAt: now, LastAttemptAt: now}
	largest.Failure = &Failure{
		Reason: Undecodable, Destination: strings.Repeat("x", max(destinationLength, reservedDestinationBytes)),
		IsReply: true, Status: 500, Detail: make([]byte, MaxDetailBytes),
	}
	largest.SetFailureExtensions(e)
}

// WrapUndecodable returns a permanently failed record whose event contains all of stored.
func (c Codec) WrapUndecodable(stored *cloudevent.Message, eventID string, cause error) Record {
	var e cloudevent.Event
	e.WrapUndecodable(stored, eventID, "/relay/"+c.relay)
	failure := &Failure{Reason: Undecodable, Detail: TruncateDetail(fmt.Append(nil, "undecodable record: ", cause))}
	record := Record{Version: Version, Relay: c.relay, Failure: failure}
	cloudevent.Kafka.Encode(&record.Event, &e, cloudevent.Binary)
	return record
}

// EncodeUndecodable is EncodeEvent for an event of cloudevent.UndecodableType, which is dead-lettered
// without an attempt. The dead letter keeps e's failure extensions.
func (c Codec) EncodeUndecodable(stored *cloudevent.Message, e *cloudevent.Event) {
	status, _ := strconv.Atoi(string(e.Get(ErrorCodeExtension)))                 // 0 if it is missing
	detail, _ := base64.StdEncoding.AppendDecode(nil, e.Get(ErrorDataExtension)) // the event has the original too
	failure := &Failure{
		Reason: Undecodable, Destination: fmt.Sprintf("%.*s", reservedDestinationBytes, e.Get(ErrorDestinationExtension)),
		Status: status, Detail: TruncateDetail(detail),
	}
	cloudevent.Kafka.Encode(stored, e, cloudevent.Binary)
	stored.Headers = append(stored.Headers, State{Version: Version, Relay: c.relay, Failure: failure}.encodeHeader())
}
