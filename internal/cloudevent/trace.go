package cloudevent

import (
	"bytes"
	"regexp"
	"slices"
)

// The W3C trace headers are not attributes. They are propagated from each message to the next.
var (
	traceHeaderNames   = [...][]byte{[]byte("traceparent"), []byte("tracestate"), []byte("baggage")}
	traceParentPattern = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-|$)`)
)

// readTrace stores the trace headers. Like upstream, it stores none without a valid traceparent.
func (e *Event) readTrace(headers []Header) {
	for i, name := range traceHeaderNames {
		for _, h := range headers {
			if equalFold(h.Key, string(name)) && isValidHeaderValue(h.Value) && (i > 0 || traceParentPattern.Match(h.Value)) {
				e.traceHeaders = append(e.traceHeaders, Header{name, h.Value})
			}
		}
		if len(e.traceHeaders) == 0 {
			return
		}
	}
}

// GetTraceSize returns the size in bytes of the event's trace headers.
func (e *Event) GetTraceSize() int { return (&Message{Headers: e.traceHeaders}).Size() }

// TraceHeader returns one of the event's trace headers, or nil.
func (e *Event) TraceHeader(name string) []byte {
	return (&Message{Headers: e.traceHeaders}).Header(name)
}

// SetTraceParent replaces the event's traceparent header. It does not copy.
func (e *Event) SetTraceParent(value []byte) {
	rest := slices.DeleteFunc(e.traceHeaders, func(h Header) bool { return bytes.Equal(h.Key, traceHeaderNames[0]) })
	e.traceHeaders = slices.Insert(rest, 0, Header{traceHeaderNames[0], value})
}
