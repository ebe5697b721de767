package cloudevent

import (
	"errors"
	"fmt"
)

// Mode is a content mode: how an event is encoded in a message.
type Mode string

const (
	// Binary puts attributes in headers, and data in the body.
	Binary Mode = "binary"
	// Structured puts the entire event in the body, as a JSON envelope.
	Structured Mode = "structured"
)

// Binding is a CloudEvents protocol binding.
type Binding uint8

// The bindings.
const (
	HTTP Binding = iota
	Kafka
	// PercentHTTP is HTTP with the percent-encoding of headers that its
	// specification requires, and that Knative's senders do not apply.
	PercentHTTP
	// KafkaVerbatim is Kafka, but writes a header that arrived in Latin-1 with its original
	// bytes instead of UTF-8. It is for records that are delivered over HTTP later.
	KafkaVerbatim
)

func (b Binding) isKafka() bool { return b == Kafka || b == KafkaVerbatim }

var (
	contentTypeHeader = []byte("content-type")
	envelopeType      = []byte("application/cloudevents+json")
	jsonType          = []byte("application/json")
)

// ErrNoEvent means that a message has neither a specversion header nor the content type of an envelope.
var ErrNoEvent = errors.New(`not a CloudEvent: the required attribute "specversion" is missing; ` +
	`send it as a header (ce-specversion: 1.0), or send an envelope as application/cloudevents+json`)

// getHeaderPrefix returns the prefix of the header names of attributes.
func (b Binding) getHeaderPrefix() string {
	if b.isKafka() {
		return "ce_"
	}
	return "ce-"
}

// HasEventHeaders reports whether m has a specversion header or the content type of an envelope. m may be invalid.
func (b Binding) HasEventHeaders(m *Message) bool {
	for _, h := range m.Headers {
		if hasPrefixFold(h.Key, b.getHeaderPrefix()) && equalFold(h.Key[len(b.getHeaderPrefix()):], "specversion") {
			return true
		}
	}
	return isEnvelope(getContentType(m))
}

// Decode replaces e with the event in m. An error names the attribute and the
// rule that it violates.
func (b Binding) Decode(e *Event, m *Message) error {
	e.reset()
	var err error
	switch t := getContentType(m); {
	case !isEnvelope(t):
		e.mode = Binary
		err = b.decodeBinary(e, m)
	case equalFold(getMediaType(t), string(envelopeType)):
		e.mode, e.isText = Structured, true
		err = e.decodeEnvelope(m.Body)
	default:
		err = fmt.Errorf("content type %.80q is not supported: send an event in binary mode or as %s", t, envelopeType)
	}
	if err != nil {
		return err
	}
	e.readTrace(m.Headers)
	return e.validate()
}

// Encode replaces m with e in the given mode, or in structured mode where
// binary mode would change the event. m refers to e's bytes.
func (b Binding) Encode(m *Message, e *Event, mode Mode) {
	m.Reset()
	m.Headers = append(m.Headers, e.traceHeaders...)
	if b.isKafka() {
		m.Key = e.Get("partitionkey")
	}
	if mode == Binary && b.canEncodeBinary(e) {
		b.encodeBinary(m, e)
		return
	}
	m.Headers = append(m.Headers, Header{contentTypeHeader, envelopeType})
	m.buffer = e.appendEnvelope(m.buffer)
	m.Body = m.buffer.sliceFrom(0)
}

func getContentType(m *Message) []byte { return m.Header("content-type") }
