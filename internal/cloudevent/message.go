package cloudevent

import (
	"bytes"
	"slices"
)

// Header is a header of an HTTP message or of a Kafka record.
type Header struct{ Key, Value []byte }

// Message is an HTTP request or response, or a Kafka record. For Kafka, a nil
// Key or Body differs from an empty one.
type Message struct {
	Key     []byte // Kafka only
	Headers []Header
	Body    []byte

	buffer arena
}

// Reset clears m and retains its memory for reuse.
func (m *Message) Reset() { *m = Message{Headers: m.Headers[:0], buffer: m.buffer.resetBuffer()} }

// CopyFrom makes m a copy of src that shares no bytes with it.
func (m *Message) CopyFrom(src *Message) {
	m.Reset()
	if size := src.Size(); cap(m.buffer) < size {
		m.buffer = make(arena, 0, size)
	}
	m.Headers = slices.Grow(m.Headers, len(src.Headers))
	if src.Key != nil {
		m.Key = m.buffer.copyBytes(src.Key)
	}
	for _, h := range src.Headers {
		m.Headers = append(m.Headers, Header{m.buffer.copyBytes(h.Key), m.buffer.copyBytes(h.Value)})
	}
	if src.Body != nil {
		m.Body = m.buffer.copyBytes(src.Body)
	}
}

// SetHeaders resets m, and adds copies of net/http's headers, sorted by name.
func (m *Message) SetHeaders(headers map[string][]string) {
	m.Reset()
	for key, values := range headers {
		for _, value := range values {
			m.Headers = append(m.Headers, Header{m.buffer.copyBytes([]byte(key)), m.buffer.copyBytes([]byte(value))})
		}
	}
	slices.SortStableFunc(m.Headers, func(a, b Header) int { return bytes.Compare(a.Key, b.Key) })
}

// Header returns the first value of a header, or nil. The match is case-insensitive, and name must be lower case.
func (m *Message) Header(name string) []byte {
	for i := range m.Headers {
		if equalFold(m.Headers[i].Key, name) {
			return m.Headers[i].Value
		}
	}
	return nil
}

// Equal reports whether m and other have the same key, headers and body.
func (m *Message) Equal(other *Message) bool {
	return bytes.Equal(m.Key, other.Key) && bytes.Equal(m.Body, other.Body) &&
		slices.EqualFunc(m.Headers, other.Headers, func(a, b Header) bool {
			return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
		})
}

// Size returns the total number of bytes of the key, headers and body.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Body)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// arena stores many byte strings in one reusable buffer. When it grows, the
// slices returned earlier keep the old buffer alive and stay valid.
type arena []byte

// resetBuffer returns an empty arena. It drops a large buffer that was mostly unused,
// so that a few large events do not leave every pooled buffer large.
func (a *arena) resetBuffer() arena {
	if cap(*a) > 16<<10 && len(*a) < cap(*a)/4 {
		return nil
	}
	return (*a)[:0]
}

// sliceFrom returns what was appended after start. It is never nil, which would mean "unset".
func (a *arena) sliceFrom(start int) []byte {
	if *a == nil {
		return []byte{}
	}
	return (*a)[start:len(*a):len(*a)]
}

func (a *arena) copyBytes(b []byte) []byte {
	start := len(*a)
	*a = append(*a, b...)
	return a.sliceFrom(start)
}
