package cloudevent

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"unicode/utf8"
)

// contentEncodingName is the version 0.3 attribute that marks "data" as base64.
const contentEncodingName = "datacontentencoding"

// lenientJSONOptions accept all of JSON's grammar. The stricter defaults
// would reject data that existing clients send.
var lenientJSONOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// tokenizer reads JSON text without copying it.
type tokenizer struct {
	jsontext.Decoder
	text  []byte
	input bytes.Buffer
}

var tokenizerPool = sync.Pool{New: func() any { return new(tokenizer) }}

func newTokenizer(body []byte) *tokenizer {
	t := tokenizerPool.Get().(*tokenizer)
	t.text = bytes.TrimPrefix(body, []byte("\ufeff"))
	t.input = *bytes.NewBuffer(t.text)
	t.Reset(&t.input, lenientJSONOptions...)
	return t
}

func (t *tokenizer) readRawValue() (jsontext.Value, error) {
	value, err := t.ReadValue()
	if err != nil {
		return nil, newSyntaxError(err)
	}
	// The decoder's slice is valid only until its next read.
	end := int(t.InputOffset())
	return t.text[end-len(value) : end : end], nil
}

// consumeToken reads a token, and reports whether it is of the given kind.
func (t *tokenizer) consumeToken(kind jsontext.Kind) bool {
	token, err := t.ReadToken()
	return err == nil && token.Kind() == kind
}

func (t *tokenizer) isAtEnd() bool {
	_, err := t.ReadToken()
	return errors.Is(err, io.EOF)
}

func (e *Event) decodeEnvelope(body []byte) error {
	t := newTokenizer(bytes.TrimSuffix(body, []byte{0})) // the terminator of a C string
	defer tokenizerPool.Put(t)
	if err := e.readEnvelope(t); err != nil {
		return err
	}
	if !t.isAtEnd() {
		return errors.New("unexpected data after the event's closing brace: send one event, or a batch")
	}
	return nil
}

func (e *Event) readEnvelope(t *tokenizer) error {
	if !t.consumeToken('{') {
		return errors.New("a structured event must be a JSON object")
	}
	var data, dataBase64 jsontext.Value
	for t.PeekKind() != '}' {
		quoted, err := t.readRawValue()
		if err != nil {
			return err
		}
		value, err := t.readRawValue()
		if err != nil {
			return err
		}
		switch name := e.buffer.unquoteString(quoted); {
		case string(name) == "data":
			err = setMemberOnce(&data, name, value)
		case value.Kind() == 'n': // null means unset
		case string(name) == "data_base64":
			err = setMemberOnce(&dataBase64, name, value)
		default:
			err = e.addMember(name, value)
		}
		if err != nil {
			return err
		}
	}
	if _, err := t.ReadToken(); err != nil {
		return newSyntaxError(err)
	}
	return e.decodeData(data, dataBase64)
}

// newSyntaxError omits the decoder's JSON pointer, which can be as long as the input.
func newSyntaxError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return fmt.Errorf("not valid JSON: %w", err)
}

func setMemberOnce(member *jsontext.Value, name []byte, value jsontext.Value) error {
	if *member != nil && !bytes.Equal(*member, value) {
		return newDuplicateError(name)
	}
	*member = value
	return nil
}

func (e *Event) addMember(name []byte, value jsontext.Value) error {
	a := Attribute{Name: name, Value: value}
	switch kind := value.Kind(); {
	case kind == '"':
		a.Value = e.buffer.toUTF8(e.buffer.unquoteString(value))
	case findCoreIndex(name) >= 0:
		return fmt.Errorf("attribute %q must be a string", name)
	case kind == 't' || kind == 'f':
		a.Kind = Boolean
	case kind == '0':
		if _, err := strconv.ParseInt(string(value), 10, 32); err != nil {
			return fmt.Errorf("attribute %.64q is %.32s: a number must be a 32-bit integer; send other numbers as strings",
				name, []byte(value))
		}
		a.Kind = Integer
	default: // an object or an array becomes its JSON text, as in upstream
		text := value.Clone()
		if err := text.Compact(); err != nil {
			return newSyntaxError(err)
		}
		a.Value = e.buffer.toUTF8(text)
	}
	return e.addAttribute(a)
}

func (e *Event) decodeData(data, dataBase64 jsontext.Value) error {
	if dataBase64 != nil {
		if data != nil && data.Kind() != 'n' {
			return errors.New(`the event has both "data" and "data_base64": send one of them`)
		}
		data = nil
	}
	base64Member := "data_base64"
	if encoding := e.Get(contentEncodingName); encoding != nil && e.isV03() {
		isIdentity := equalFold(encoding, "7bit") || equalFold(encoding, "8bit") || equalFold(encoding, "binary")
		if !isIdentity && !equalFold(encoding, "base64") {
			return fmt.Errorf(`attribute %q is %.32q: it must be base64, 7bit, 8bit or binary`, contentEncodingName, encoding)
		}
		e.Delete(contentEncodingName)
		if !isIdentity && data != nil && data.Kind() != 'n' {
			base64Member, dataBase64 = "data", data
		}
	}

	var err error
	switch t := e.core[dataContentType]; {
	case dataBase64 != nil:
		e.dataEncoding = encodingString
		e.data, err = e.buffer.decodeBase64(dataBase64)
		if err != nil {
			return fmt.Errorf("%q must be a string in base64: %w", base64Member, err)
		}
	case data == nil:
	case t == nil || isJSON(t):
		e.data, e.dataEncoding = data, encodingJSON
		if !utf8.Valid(data) {
			e.dataEncoding = encodingString
			if t == nil {
				e.core[dataContentType] = jsonType // data_base64 does not imply this type
			}
		}
	case data.Kind() == 'n':
		e.dataEncoding = encodingNull
	case data.Kind() == '"':
		e.data, e.dataEncoding = e.buffer.unquoteString(data), encodingString
	default: // Java's SDK embeds a JSON value under any content type
		e.data, e.dataEncoding = data, encodingString
	}
	return nil
}

func (a *arena) decodeBase64(value jsontext.Value) ([]byte, error) {
	if value.Kind() != '"' {
		return nil, errors.New("it is not a string")
	}
	text := bytes.TrimSpace(a.unquoteString(value))
	start := len(*a)
	for len(text) > 0 { // like the Java SDK, it accepts concatenated padded segments
		var segment []byte
		var err error
		segment, text, _ = bytes.Cut(text, []byte("="))
		*a, err = base64.RawStdEncoding.AppendDecode(*a, segment)
		if err != nil {
			return nil, err
		}
	}
	return a.sliceFrom(start), nil
}
