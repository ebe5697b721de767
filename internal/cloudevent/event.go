// Package cloudevent encodes and decodes the wire formats of a CloudEvent: HTTP and
// Kafka, binary and structured.
//
// It preserves attribute text and data bytes as they were sent, which sdk-go's
// codec does not, and it allocates nothing when Events and Messages are reused.
package cloudevent

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
)

// Kind is an attribute's type in structured mode. Binary mode has only strings.
type Kind uint8

// The kinds of attribute.
const (
	String Kind = iota
	Integer
	Boolean
)

// Attribute is a context attribute. Value is its UTF-8 text, for every Kind.
type Attribute struct {
	Name, Value []byte
	Kind        Kind
}

// Event is one CloudEvent. The zero value is empty and ready to use.
// A decoded Event refers to its Message's bytes and is valid as long as they are.
type Event struct {
	// MaxExtensions, unless it is 0, makes decoding fail with ErrTooManyExtensions above that count.
	MaxExtensions int

	core             [len(coreNames)][]byte // nil: unset
	extensions       []Attribute
	extensionIndexes map[string]int // by name; nil up to maxUnindexedExtensions
	data             []byte         // nil: no data
	dataEncoding     dataEncoding
	mode             Mode
	traceHeaders     []Header
	buffer           arena
	// latin1Headers has the original bytes of the attributes that arrived as headers in Latin-1.
	latin1Headers []Attribute
	// isText is true if the attributes arrived as Unicode text, and not as header bytes.
	isText bool
}

// IngressMaxExtensions limits the events that clients send. Each extension uses about 200 bytes of memory.
const IngressMaxExtensions = 1000

// The specification's own attributes, in the order that upstream writes them.
const (
	specVersion = iota
	id
	source
	eventType
	dataContentType
	dataSchema
	schemaURL // dataschema's name in version 0.3
	subject
	eventTime
)

var coreNames = [...][]byte{
	specVersion: []byte("specversion"), id: []byte("id"), source: []byte("source"), eventType: []byte("type"),
	dataContentType: []byte("datacontenttype"), dataSchema: []byte("dataschema"), schemaURL: []byte("schemaurl"),
	subject: []byte("subject"), eventTime: []byte("time"),
}

// dataEncoding is the encoding in which the data arrived. It determines the encoding in an envelope.
type dataEncoding uint8

const (
	encodingBody   dataEncoding = iota // bytes that may or may not be JSON
	encodingJSON                       // an envelope's JSON value, which is valid JSON
	encodingString                     // an envelope's text or base64
	encodingNull                       // "data":null under a type that is not JSON
	encodingBase64                     // bytes that stay in base64
)

// maxUnindexedExtensions is the largest number of extensions for which a lookup is a linear search.
const maxUnindexedExtensions = 32

// Mode returns the content mode that the event arrived in.
func (e *Event) Mode() Mode { return e.mode }

// Data returns the event's data, or nil if it has none.
func (e *Event) Data() []byte { return e.data }

// SetData replaces the event's data. It does not copy.
func (e *Event) SetData(data []byte) { e.data, e.dataEncoding = data, encodingBody }

// Get returns an attribute's text, or nil if it is unset.
func (e *Event) Get(name string) []byte {
	if i := findCoreIndex(name); i >= 0 {
		return e.core[i]
	}
	if i := findExtensionIndex(e, name); i >= 0 {
		return e.extensions[i].Value
	}
	return nil
}

// Set adds or replaces an attribute. The name must be valid.
func (e *Event) Set(name, value string) { e.setAttribute(name, value, String) }

// SetInt is Set for an extension that is a number in structured mode.
func (e *Event) SetInt(name string, value int) { e.setAttribute(name, strconv.Itoa(value), Integer) }

func (e *Event) setAttribute(name, value string, kind Kind) {
	e.Delete(name)
	e.putAttribute(Attribute{e.buffer.copyBytes([]byte(name)), e.buffer.copyBytes([]byte(value)), kind})
}

// Delete unsets an attribute.
func (e *Event) Delete(name string) {
	e.latin1Headers = slices.DeleteFunc(e.latin1Headers, func(a Attribute) bool { return string(a.Name) == name })
	if i := findCoreIndex(name); i >= 0 {
		e.core[i] = nil
	} else if i := findExtensionIndex(e, name); i >= 0 {
		e.extensions, e.extensionIndexes = slices.Delete(e.extensions, i, i+1), nil
	}
}

// Attributes yields the specification's attributes, then the extensions in
// the order they arrived.
func (e *Event) Attributes() iter.Seq[Attribute] {
	return func(yield func(Attribute) bool) {
		for i, value := range &e.core {
			if value != nil && !yield(Attribute{Name: coreNames[i], Value: value}) {
				return
			}
		}
		for _, a := range e.extensions {
			if !yield(a) {
				return
			}
		}
	}
}

// putAttribute stores a new attribute. It returns false if the name already has a different value.
func (e *Event) putAttribute(a Attribute) bool {
	if i := findCoreIndex(a.Name); i >= 0 {
		old := e.core[i]
		e.core[i] = a.Value
		return old == nil || bytes.Equal(old, a.Value)
	}
	if i := findExtensionIndex(e, a.Name); i >= 0 {
		return e.extensions[i].Kind == a.Kind && bytes.Equal(e.extensions[i].Value, a.Value)
	}
	e.extensions = append(e.extensions, a)
	if len(e.extensions) > maxUnindexedExtensions {
		if e.extensionIndexes == nil {
			e.extensionIndexes = map[string]int{}
		}
		for i := len(e.extensionIndexes); i < len(e.extensions); i++ {
			e.extensionIndexes[string(e.extensions[i].Name)] = i
		}
	}
	return true
}

func (e *Event) reset() {
	if cap(e.extensions) > maxUnindexedExtensions && len(e.extensions) < cap(e.extensions)/4 {
		e.extensions = nil // otherwise a few large events would leave every pooled Event large
	}
	*e = Event{
		MaxExtensions: e.MaxExtensions,
		extensions:    e.extensions[:0],
		traceHeaders:  e.traceHeaders[:0],
		buffer:        e.buffer.resetBuffer(),
	}
}

// ReleaseMessage empties e, and drops its references to the Message that it was decoded from. It keeps its buffers.
func (e *Event) ReleaseMessage() {
	clear(e.extensions[:cap(e.extensions)])
	clear(e.traceHeaders[:cap(e.traceHeaders)])
	e.reset()
}

// ExtensionCount returns the number of extension attributes.
func (e *Event) ExtensionCount() int { return len(e.extensions) }

// PreferStructured sets e's mode to Structured, and preserves its data bytes.
func (e *Event) PreferStructured() {
	e.mode, e.isText = Structured, true
	e.preserveDataBytes()
}

// NeedsStructuredHTTP reports whether e has non-ASCII attributes that arrived as text.
// SDKs disagree about the encoding of non-ASCII header bytes, but all read JSON as UTF-8.
func (e *Event) NeedsStructuredHTTP() bool {
	if !e.isText {
		return false
	}
	for a := range e.Attributes() {
		if !isASCII(a.Value) {
			return true
		}
	}
	return false
}

func (e *Event) isV03() bool { return string(e.core[specVersion]) == "0.3" }

// findCoreIndex is the inverse of coreNames. It is on the hot path, where a switch is faster than a search.
func findCoreIndex[T string | []byte](name T) int {
	switch string(name) {
	case "specversion":
		return specVersion
	case "id":
		return id
	case "source":
		return source
	case "type":
		return eventType
	case "datacontenttype":
		return dataContentType
	case "dataschema":
		return dataSchema
	case "schemaurl":
		return schemaURL
	case "subject":
		return subject
	case "time":
		return eventTime
	}
	return -1
}

func findExtensionIndex[T string | []byte](e *Event, name T) int {
	if e.extensionIndexes != nil {
		if i, ok := e.extensionIndexes[string(name)]; ok {
			return i
		}
		return -1
	}
	for i := range e.extensions {
		if string(e.extensions[i].Name) == string(name) {
			return i
		}
	}
	return -1
}
