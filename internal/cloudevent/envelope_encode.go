package cloudevent

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxDepth is the decoder's limit on the nesting depth of JSON.
const maxDepth = 10000

// AppendLine appends e's envelope and a newline. It uses base64 for data that one line of JSON cannot preserve.
func (e *Event) AppendLine(dst []byte) []byte {
	line := *e
	line.preserveDataBytes()
	if bytes.ContainsAny(line.getDataAsJSON(), "\r\n") {
		line.dataEncoding = encodingBase64
		if e.dataEncoding == encodingJSON && e.core[dataContentType] == nil {
			line.core[dataContentType] = jsonType // data_base64 does not imply this type
		}
	}
	return append(line.appendEnvelope(dst), '\n')
}

// preserveDataBytes selects base64 for a body that, as "data", would lose its
// surrounding white space or gain a content type. It marks any other body as JSON, so that it is validated only once.
func (e *Event) preserveDataBytes() {
	switch {
	case e.dataEncoding != encodingBody:
	case e.core[dataContentType] == nil || len(e.getDataAsJSON()) != len(e.data):
		e.dataEncoding = encodingBase64
	case len(e.data) > 0:
		e.dataEncoding = encodingJSON
	}
}

func (e *Event) appendEnvelope(dst []byte) []byte {
	separator := byte('{')
	for a := range e.Attributes() {
		dst = append(append(append(dst, separator, '"'), a.Name...), '"', ':')
		separator = ','
		if a.Kind == String {
			dst, _ = jsontext.AppendQuote(dst, a.Value) // it fails only on text that is not UTF-8
		} else {
			dst = append(dst, a.Value...)
		}
	}
	if value := e.getDataAsJSON(); value != nil {
		dst = append(append(dst, `,"data":`...), value...)
	} else if e.data != nil {
		member := `,"data_base64":"`
		if e.isV03() {
			member = `,"` + contentEncodingName + `":"base64","data":"`
		}
		dst = append(base64.StdEncoding.AppendEncode(append(dst, member...), e.data), '"')
	}
	return append(dst, '}')
}

// getDataAsJSON returns the value of the envelope's "data", or nil if the data requires base64.
func (e *Event) getDataAsJSON() []byte {
	t := e.core[dataContentType]
	value := bytes.Trim(e.data, " \t\r\n")
	switch e.dataEncoding {
	case encodingJSON:
		return e.data
	case encodingNull:
		return []byte("null")
	case encodingString:
		// The string's JSON is embedded as in upstream, but only if that is lossless.
		if isJSON(t) && len(value) == len(e.data) && isEmbeddable(value) {
			return value
		}
	case encodingBody:
		if (t == nil || isJSON(t)) && isEmbeddable(value) {
			return value
		}
	}
	return nil
}

// isEmbeddable reports whether an envelope with value in it is still valid JSON.
func isEmbeddable(value jsontext.Value) bool {
	if !utf8.Valid(value) {
		return false
	}
	if len(value) < maxDepth || bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) < maxDepth {
		return gjson.ValidBytes(value) // faster than the tokenizer, but with no limit on depth
	}
	// The envelope adds one level, which may exceed maxDepth.
	t := newTokenizer(slices.Concat([]byte("["), value, []byte("]")))
	defer tokenizerPool.Put(t)
	if !t.consumeToken('[') {
		return false
	}
	_, err := t.readRawValue()
	return err == nil && t.consumeToken(']') && t.isAtEnd()
}
