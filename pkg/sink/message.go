package sink

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// Message is what a Producer sends. Create one with [Event] or [Record], and
// chain its methods, each of which returns a modified copy.
type Message struct {
	event   cloudevents.Event
	isEvent bool // false for a plain record
	value   []byte
	err     error // returned when the Message is sent

	topic        string
	key          []byte
	hasKey       bool
	partition    int
	hasPartition bool
	timestamp    time.Time
	headers      []cloudevent.Header
}

// Event returns a Message with a CloudEvent.
func Event(e cloudevents.Event) Message { return Message{event: e, isEvent: true} }

// Record returns a Message with a plain record. A nil key means no key, and a nil value is a tombstone.
func Record(key, value []byte) Message { return Message{key: key, hasKey: true, value: value} }

// Topic overrides the Producer's topic.
func (m Message) Topic(name string) Message {
	m.topic = name
	return m
}

// Key replaces the key, which for an event is otherwise its key attribute.
func (m Message) Key(key string) Message {
	m.key, m.hasKey = []byte(key), true
	return m
}

// Partition overrides the Partitioner.
func (m Message) Partition(partition int) Message {
	m.partition, m.hasPartition = partition, true
	return m
}

// Timestamp sets the record's timestamp, which is otherwise the send time. Kafka stores milliseconds.
func (m Message) Timestamp(t time.Time) Message {
	m.timestamp = t
	if t.Before(time.UnixMilli(0)) && !t.IsZero() {
		m.err = errors.Join(m.err, fmt.Errorf("Message.Timestamp is %s: must not be before 1970", t))
	}
	return m
}

// Header adds a record header. For an event, name must not be content-type or start with ce_.
func (m Message) Header(name, value string) Message {
	if lower := strings.ToLower(name); m.isEvent && (strings.HasPrefix(lower, "ce_") || lower == "content-type") {
		m.err = errors.Join(m.err,
			fmt.Errorf("header %q would change the event: set the attribute on the event instead", name))
	}
	m.headers = append(slices.Clip(m.headers), cloudevent.Header{Key: []byte(name), Value: []byte(value)})
	return m
}
