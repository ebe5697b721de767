package cloudevent

import (
	"errors"
	"fmt"
)

// BatchType is the content type of a JSON array of events.
const BatchType = "application/cloudevents-batch+json"

// IsBatch reports whether m's content type is BatchType.
func IsBatch(m *Message) bool { return equalFold(getMediaType(getContentType(m)), BatchType) }

// DecodeBatch decodes each event of the batch in m into e, and calls visit. It stops
// at the first error, to which it adds the event's number, counted from 1.
func DecodeBatch(e *Event, m *Message, visit func() error) error {
	t := newTokenizer(m.Body)
	defer tokenizerPool.Put(t)
	if !t.consumeToken('[') {
		return errors.New("a batch must be a JSON array of events")
	}
	for n := 1; t.PeekKind() != ']'; n++ {
		e.reset()
		e.mode, e.isText = Structured, true
		err := e.readEnvelope(t)
		if err == nil {
			e.readTrace(m.Headers)
			err = e.validate()
		}
		if err == nil {
			err = visit()
		}
		if err != nil {
			return fmt.Errorf("%w (event %d of the batch)", err, n)
		}
	}
	if !t.consumeToken(']') || !t.isAtEnd() {
		return errors.New("unexpected data after the batch's closing bracket")
	}
	return nil
}

// UnmarshalEnvelope replaces e with the event in a JSON envelope. e refers to the bytes of envelope.
func (e *Event) UnmarshalEnvelope(envelope []byte) error {
	return HTTP.Decode(e, &Message{Headers: []Header{{contentTypeHeader, envelopeType}}, Body: envelope})
}
