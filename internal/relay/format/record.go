package format

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

const (
	stateHeader       = "relay-state"
	replyBodyHeader   = "relay-reply"
	replyHeaderPrefix = "relay-reply:"
)

// State is the delivery state that a queue or retry record stores with its event.
type State struct {
	Version int    `json:"v"`
	Relay   string `json:"relay"`

	AttemptCount   int        `json:"attempts,omitzero"`
	FirstAttemptAt UnixMillis `json:"firstTry,omitzero"`
	LastAttemptAt  UnixMillis `json:"lastTry,omitzero"`
	// WasSlow and WasThrottled describe the last attempt. They affect only scheduling, so a reader may ignore them.
	WasSlow      bool `json:"slow,omitzero"`
	WasThrottled bool `json:"throttled,omitzero"`
	// EnqueuedAt is when the record was written to its delay tier.
	EnqueuedAt UnixMillis `json:"parked,omitzero"`
	DueAt      UnixMillis `json:"due,omitzero"`
	// Failure is set once the event has failed permanently or exhausted its retries.
	Failure *Failure `json:"dead,omitzero"`
	// ExhaustedAt is when the retries ran out. While it is set, dead-lettering is deferred.
	ExhaustedAt UnixMillis `json:"held,omitzero"`
	// ExtraAttemptGranted means that the event has had its one additional attempt after an outage.
	ExtraAttemptGranted bool    `json:"spared,omitzero"`
	Replay              *Replay `json:"replay,omitzero"`
}

// Replay marks a queued event as a replayed dead letter.
type Replay struct {
	// DeadLetterKey is the key of the dead letter's outcome records.
	DeadLetterKey string `json:"letter"`
	// LeaderEpoch is that of the dead letter's record, if it is known.
	LeaderEpoch *int32 `json:"letterEpoch,omitzero"`
	// IsCanary limits the event to one attempt.
	IsCanary bool `json:"canary,omitzero"`
}

func (s State) encodeHeader() cloudevent.Header {
	value, err := json.Marshal(s, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // numbers and strings always encode
	}
	return cloudevent.Header{Key: []byte(stateHeader), Value: value}
}

// GetFirstAttemptTime returns the time of the first attempt at a stored record's event, or zero.
func GetFirstAttemptTime(stored *cloudevent.Message) time.Time {
	var state State
	_ = json.Unmarshal(stored.Header(stateHeader), &state) // an error leaves zero
	return state.FirstAttemptAt.Time()
}

// Record is a decoded queue or retry record.
type Record struct {
	State
	Event cloudevent.Message
	// Reply is set if the subscriber has accepted the event, and its reply is not delivered yet.
	Reply *cloudevent.Message
}

// Encode returns the stored form of r, which refers to r's memory.
func (r *Record) Encode() *cloudevent.Message {
	headers := append(slices.Clip(r.Event.Headers), r.encodeHeader())
	if r.Reply != nil {
		for _, h := range r.Reply.Headers {
			headers = append(headers, cloudevent.Header{Key: append([]byte(replyHeaderPrefix), h.Key...), Value: h.Value})
		}
		headers = append(headers, cloudevent.Header{Key: []byte(replyBodyHeader), Value: r.Reply.Body})
	}
	return &cloudevent.Message{Key: r.Event.Key, Headers: headers, Body: r.Event.Body}
}

// segmentMarkerState names no valid Relay, so a release that does not know the marker pauses at it.
var segmentMarkerState = []byte(`{"v":1,"relay":"segment-marker"}`)

// ErrSegmentMarker is Decode's result for a record of NewSegmentMarker.
var ErrSegmentMarker = errors.New("the record is a segment marker")

// NewSegmentMarker returns a record without an event. Appending it makes Kafka start a new log segment.
func NewSegmentMarker() *cloudevent.Message {
	return &cloudevent.Message{Headers: []cloudevent.Header{{Key: []byte(stateHeader), Value: segmentMarkerState}}}
}

// Codec encodes and decodes the records of one Relay.
type Codec struct {
	relay string
	// initialHeader is the state of an event that has had no attempt.
	initialHeader cloudevent.Header
}

// NewCodec returns the Codec of the Relay with the given namespace/name.
func NewCodec(relay string) Codec {
	return Codec{relay, State{Version: Version, Relay: relay}.encodeHeader()}
}

// EncodeEvent replaces stored with e's queue record. It keeps e's content mode, because a conversion can be lossy.
func (c Codec) EncodeEvent(stored *cloudevent.Message, e *cloudevent.Event) {
	cloudevent.KafkaVerbatim.Encode(stored, e, e.Mode())
	stored.Headers = append(stored.Headers, c.initialHeader)
}

// EncodeReplay is EncodeEvent for a replayed dead letter.
func (c Codec) EncodeReplay(stored *cloudevent.Message, e *cloudevent.Event, replay Replay) {
	cloudevent.KafkaVerbatim.Encode(stored, e, e.Mode())
	stored.Headers = append(stored.Headers, State{Version: Version, Relay: c.relay, Replay: &replay}.encodeHeader())
}

// Decode makes record refer to the parts of stored. It also accepts the records of adoptedRelays.
func (c Codec) Decode(record *Record, stored *cloudevent.Message, adoptedRelays []string) error {
	*record = Record{Event: cloudevent.Message{Key: stored.Key, Headers: record.Event.Headers[:0], Body: stored.Body}}
	var state []byte
	var reply cloudevent.Message
	for _, h := range stored.Headers {
		if string(h.Key) == stateHeader {
			state = h.Value
		} else if string(h.Key) == replyBodyHeader {
			reply.Body = h.Value
		} else if key, ok := bytes.CutPrefix(h.Key, []byte(replyHeaderPrefix)); ok {
			reply.Headers = append(reply.Headers, cloudevent.Header{Key: key, Value: h.Value})
		} else {
			record.Event.Headers = append(record.Event.Headers, h)
		}
	}
	if reply.Headers != nil {
		record.Reply = new(reply)
	}
	switch {
	case bytes.Equal(state, c.initialHeader.Value):
		record.State = State{Version: Version, Relay: c.relay}
		return nil
	case bytes.Equal(state, segmentMarkerState):
		return ErrSegmentMarker
	}
	return c.decodeState(&record.State, state, adoptedRelays)
}

func (c Codec) decodeState(s *State, header []byte, adoptedRelays []string) error {
	if header == nil {
		return fmt.Errorf("the record has no %s header", stateHeader)
	}
	// A newer format may fail to decode, but only after its version, which is the first member.
	err := json.Unmarshal(header, s)
	switch {
	case s.Version > Version:
		return newVersionError("a record", s.Version)
	case err != nil:
		return fmt.Errorf("the %s header: %w", stateHeader, err)
	case s.Version < 1 || s.Relay == "" || s.AttemptCount < 0 || s.ExhaustedAt != 0 && s.Failure == nil:
		return fmt.Errorf("the %s header is incomplete", stateHeader)
	case s.Relay != c.relay && !slices.Contains(adoptedRelays, s.Relay):
		return fmt.Errorf("%w: a record belongs to Relay %.320q; if this Relay replaces it, "+
			"name it in the annotation kafkasink.dev/adopt", ErrPaused, s.Relay)
	}
	s.Relay = c.relay
	return nil
}
