package cloudevent

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json/v2"
	"slices"

	"github.com/tidwall/gjson"
)

// UndecodableType is the type of a dead letter that wraps a record or request which is not a valid CloudEvent.
const UndecodableType = "dev.kafkasink.undecodable"

var knativeFailureAttributes = []string{"knativeerrordest", "knativeerrorcode", "knativeerrordata"}

// WrapUndecodable replaces e with an event that contains the key, headers and body of m, and refers to that body.
func (e *Event) WrapUndecodable(m *Message, id, source string) {
	type header struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	headers := make([]header, len(m.Headers))
	for i, h := range m.Headers {
		headers[i] = header(h)
	}
	headersJSON, _ := json.Marshal(headers) // byte strings always encode

	e.reset()
	e.mode = Binary
	e.Set("specversion", "1.0")
	e.Set("id", id)
	e.Set("source", source)
	e.Set("type", UndecodableType)
	e.Set("datacontenttype", "application/octet-stream")
	e.Set("recordheaders", string(headersJSON))
	if m.Key != nil {
		e.Set("recordkey", base64.StdEncoding.EncodeToString(m.Key))
	}
	e.SetData(m.Body)
}

// WrapInvalidDeadLetter reports whether request, which failed to decode with cause, has one of Knative's failure
// attributes. If so, it replaces e with an undecodable event, because Knative discards a rejected dead letter.
func (e *Event) WrapInvalidDeadLetter(request *Message, source string, cause error) bool {
	failure := findFailureAttributes(request)
	if len(failure) == 0 {
		return false
	}
	// The other headers are not part of the event, and can be credentials.
	filtered := Message{Body: request.Body, Headers: slices.DeleteFunc(slices.Clone(request.Headers), func(h Header) bool {
		return !hasPrefixFold(h.Key, HTTP.getHeaderPrefix()) && !equalFold(h.Key, "content-type")
	})}
	hash := sha256.New()
	for _, h := range filtered.Headers {
		hash.Write(slices.Concat(h.Key, []byte(":"), h.Value, []byte("\n")))
	}
	hash.Write(filtered.Body)
	// The failure headers become attributes, in which the dead-letter tools redact URLs.
	filtered.Headers = slices.DeleteFunc(filtered.Headers, func(h Header) bool {
		return slices.ContainsFunc(knativeFailureAttributes, func(name string) bool {
			return equalFold(h.Key, HTTP.getHeaderPrefix()+name)
		})
	})
	e.WrapUndecodable(&filtered, hex.EncodeToString(hash.Sum(nil)[:16]), source)
	for _, a := range failure {
		e.Set(string(a.Name), string(e.buffer.toUTF8(a.Value)))
	}
	e.Set("deadletterreason", "undecodable")
	e.Set("decodeerror", string(bytes.ToValidUTF8([]byte(cause.Error()), nil)))
	e.readTrace(request.Headers)
	return true
}

func findFailureAttributes(request *Message) (found []Attribute) {
	for _, name := range knativeFailureAttributes {
		value := request.Header(HTTP.getHeaderPrefix() + name)
		if value == nil && isEnvelope(getContentType(request)) {
			if member := gjson.GetBytes(request.Body, name); member.Exists() {
				value = []byte(member.String())
			}
		}
		if value != nil {
			found = append(found, Attribute{Name: []byte(name), Value: value})
		}
	}
	return found
}
