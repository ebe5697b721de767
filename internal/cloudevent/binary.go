package cloudevent

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// maxAttributeHeaderBytes limits the size of the attributes in an HTTP header block.
// Many servers reject a block that is larger than 8 KiB.
const maxAttributeHeaderBytes = 7 << 10

func (b Binding) decodeBinary(e *Event, m *Message) error {
	if !b.HasEventHeaders(m) {
		return ErrNoEvent
	}
	var bodyType []byte
	for _, h := range m.Headers {
		switch {
		case len(h.Key) > len(b.getHeaderPrefix()) && hasPrefixFold(h.Key, b.getHeaderPrefix()):
			if b == PercentHTTP {
				h.Value = percentDecode(h.Value)
			}
			if err := e.addHeader(e.buffer.toLowerCase(h.Key[len(b.getHeaderPrefix()):]), h.Value); err != nil {
				return err
			}
		case equalFold(h.Key, "content-type") && (b.isKafka() || len(h.Value) > 0):
			if bodyType != nil && !bytes.Equal(bodyType, h.Value) {
				return newDuplicateError(coreNames[dataContentType])
			}
			bodyType = e.buffer.toUTF8(h.Value)
		}
	}
	// As in the Java SDK, ce-datacontenttype overrides Content-Type, which HTTP clients extend or set by default.
	if e.core[dataContentType] == nil {
		e.core[dataContentType] = bodyType
	}
	if e.isV03() && e.Get(contentEncodingName) != nil {
		return errors.New(`attribute "datacontentencoding" is valid only in structured mode: ` +
			`in binary mode the body is the unencoded data`)
	}
	if b.isKafka() || len(m.Body) > 0 {
		e.data = m.Body
	}
	return nil
}

func (e *Event) addHeader(name, value []byte) error {
	text := e.buffer.toUTF8(value)
	// The limit bounds the time of getHeaderBytes.
	if len(text) != len(value) && len(e.latin1Headers) < IngressMaxExtensions {
		e.latin1Headers = append(e.latin1Headers, Attribute{Name: name, Value: value})
	}
	return e.addAttribute(Attribute{Name: name, Value: text})
}

// HasLatin1Headers reports whether an attribute arrived as header bytes that are not UTF-8.
func (e *Event) HasLatin1Headers() bool { return len(e.latin1Headers) > 0 }

// getHeaderBytes returns a's value as it arrived in a header.
func (e *Event) getHeaderBytes(a Attribute) []byte {
	for _, original := range e.latin1Headers {
		if bytes.Equal(original.Name, a.Name) {
			return original.Value
		}
	}
	return a.Value
}

func (b Binding) encodeBinary(m *Message, e *Event) {
	for a := range e.Attributes() {
		key := contentTypeHeader
		if string(a.Name) != "datacontenttype" {
			start := len(m.buffer)
			m.buffer = append(append(m.buffer, b.getHeaderPrefix()...), a.Name...)
			key = m.buffer.sliceFrom(start)
			if b == PercentHTTP {
				a.Value = m.buffer.percentEncode(a.Value)
			} else if b != Kafka {
				a.Value = e.getHeaderBytes(a)
			}
		}
		m.Headers = append(m.Headers, Header{key, a.Value})
	}
	if e.dataEncoding == encodingJSON && e.core[dataContentType] == nil {
		// An envelope implies this content type, but binary mode requires the header.
		m.Headers = append(m.Headers, Header{contentTypeHeader, jsonType})
	}
	m.Body = e.data
}

// canEncodeBinary reports whether e is unchanged by a round trip through binary mode.
func (b Binding) canEncodeBinary(e *Event) bool {
	t := e.core[dataContentType]
	if isEnvelope(t) {
		return false // a decoder would parse the data as an envelope
	}
	if b.isKafka() {
		return true
	}
	if b == HTTP && e.NeedsStructuredHTTP() {
		return false
	}
	size := 0
	for a := range e.Attributes() {
		if b == PercentHTTP && string(a.Name) != "datacontenttype" {
			a.Value = new(arena).percentEncode(a.Value)
		}
		if !isValidHeaderValue(a.Value) {
			return false
		}
		size += len("ce-: \r\n") + len(a.Name) + len(a.Value)
	}
	return size <= maxAttributeHeaderBytes && (t == nil || len(t) > 0)
}

func isASCII(text []byte) bool {
	var allBits byte
	for _, c := range text {
		allBits |= c
	}
	return allBits < utf8.RuneSelf
}

func isValidHeaderValue(value []byte) bool {
	for i, c := range value {
		if c == ' ' || c == '\t' {
			if i == 0 || i == len(value)-1 {
				return false // HTTP trims it
			}
		} else if c < ' ' || c == 0x7f {
			return false
		}
	}
	return true
}
