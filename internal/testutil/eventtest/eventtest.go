// Package eventtest provides random events, and a reference codec on encoding/json that shares no code with
// internal/cloudevent.
package eventtest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Event is a decoded event, independent of its content mode.
type Event struct {
	Attributes map[string]string
	IsUnquoted map[string]bool // attributes that are a number or a boolean in an envelope
	Data       []byte
}

// Message is an HTTP request or a Kafka record, with lower-case header names.
type Message struct {
	Headers map[string]string
	Body    []byte
}

const envelopeType = "application/cloudevents+json"

var (
	jsonTypePattern   = regexp.MustCompile(`(?i)^[^;]*[/+]json\s*(;|$)`)
	headerSafePattern = regexp.MustCompile(`^([^\x00-\x20\x7f]([^\x00-\x08\x0a-\x1f\x7f]*[^\x00-\x20\x7f])?)?$`)
)

// IsStructured reports whether m is in structured mode.
func (m Message) IsStructured() bool { return m.Headers["content-type"] == envelopeType }

// FitsHeaders reports whether e can be sent in HTTP's binary mode.
func (e Event) FitsHeaders() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(e.Attributes)), func(v string) bool {
		return !headerSafePattern.MatchString(v)
	})
}

// EncodeBinary returns e as an HTTP request in binary mode.
func (e Event) EncodeBinary() Message {
	m := Message{map[string]string{}, e.Data}
	for name, value := range e.Attributes {
		m.Headers[strings.Replace("ce-"+name, "ce-datacontenttype", "content-type", 1)] = value
	}
	return m
}

// EncodeStructured returns e in structured mode, with a lossless encoding of its data.
func (e Event) EncodeStructured() Message {
	var members []string
	for name, value := range e.Attributes {
		if !e.IsUnquoted[name] {
			value = quoteJSON(value)
		}
		members = append(members, fmt.Sprintf("%q: %s", name, value))
	}
	switch contentType, hasContentType := e.Attributes["datacontenttype"]; {
	case len(e.Data) == 0:
	case jsonTypePattern.MatchString(contentType) && isJSON(e.Data) && bytes.Equal(e.Data, trimSpace(e.Data)):
		members = append(members, `"data": `+string(e.Data))
	case hasContentType && !jsonTypePattern.MatchString(contentType) && utf8.Valid(e.Data):
		members = append(members, `"data": `+quoteJSON(string(e.Data)))
	default:
		members = append(members, `"data_base64": `+quoteJSON(base64.StdEncoding.EncodeToString(e.Data)))
	}
	slices.Sort(members) // places data between the attributes
	return Message{map[string]string{"content-type": envelopeType}, []byte("{" + strings.Join(members, ", ") + "}")}
}

// Decode reads a message whose attribute headers start with prefix.
func Decode(m Message, prefix string) (Event, error) {
	e := Event{Attributes: map[string]string{}, IsUnquoted: map[string]bool{}}
	if !m.IsStructured() {
		for key, value := range m.Headers {
			if name, ok := strings.CutPrefix(strings.Replace(key, "content-type", prefix+"datacontenttype", 1), prefix); ok {
				e.Attributes[name] = value
			}
		}
		e.Data = m.Body
		return e, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(m.Body, &members); err != nil || !utf8.Valid(m.Body) {
		return e, fmt.Errorf("the envelope %q is not valid JSON: %w", m.Body, err)
	}
	for name, raw := range members {
		var text string
		switch isText := json.Unmarshal(raw, &text) == nil; {
		case name == "data": // always JSON, because the product writes text as base64
			e.Data = raw
		case name == "data_base64":
			if err := json.Unmarshal(raw, &e.Data); err != nil {
				return e, err
			}
		case isText:
			e.Attributes[name] = text
		default:
			e.Attributes[name], e.IsUnquoted[name] = string(raw), true
		}
	}
	return e, nil
}

// DescribeDifference describes the difference between sent and actual, or returns "" if there is none. Each element of
// structured
// is the content mode of one hop. It ignores changes that the formats require: binary mode has only strings, and a body
// that an envelope embeds as JSON loses its surrounding white space and gets the implied JSON content type.
func DescribeDifference(sent, actual Event, structured ...bool) string {
	expected := Event{maps.Clone(sent.Attributes), sent.IsUnquoted, sent.Data}
	if slices.Contains(structured, false) {
		expected.IsUnquoted = nil
	}
	contentType, hasContentType := sent.Attributes["datacontenttype"]
	isEmbedded := false
	for i := 1; i < len(structured); i++ {
		if !structured[i-1] && structured[i] && (!hasContentType || jsonTypePattern.MatchString(contentType)) &&
			isJSON(sent.Data) {
			isEmbedded, expected.Data = true, trimSpace(sent.Data)
		}
		if isEmbedded && !structured[i] && !hasContentType {
			expected.Attributes["datacontenttype"] = "application/json"
		}
	}
	if !maps.Equal(expected.Attributes, actual.Attributes) || !maps.Equal(expected.IsUnquoted, actual.IsUnquoted) ||
		!bytes.Equal(expected.Data, actual.Data) {
		return fmt.Sprintf("with structured=%v\nexpected %q %v %q\nactual   %q %v %q",
			structured, expected.Attributes, expected.IsUnquoted, expected.Data, actual.Attributes,
			actual.IsUnquoted, actual.Data)
	}
	return ""
}

func isJSON(data []byte) bool      { return json.Valid(data) && utf8.Valid(data) }
func trimSpace(data []byte) []byte { return bytes.Trim(data, " \t\r\n") }

func quoteJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
