package cloudevent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding/spec"
	sdk "github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
)

// SetFromSDK replaces e with sdkEvent, and refers to its data. It validates
// the event with the same rules as Decode.
func (e *Event) SetFromSDK(sdkEvent *sdk.Event) error {
	e.reset()
	e.mode, e.data, e.isText = Binary, sdkEvent.DataEncoded, true
	if sdkEvent.DataBase64 {
		e.dataEncoding = encodingString
	}
	if len(sdkEvent.FieldErrors) > 0 { // a setter rejected its value
		return sdkEvent.Validate()
	}
	if sdkEvent.Context == nil {
		return errors.New("the event is empty: create it with cloudevents.NewEvent")
	}
	schema := dataSchema
	if sdkEvent.SpecVersion() == sdk.CloudEventsVersionV03 {
		schema = schemaURL
	}
	setCore := func(i int, text string) {
		if text != "" {
			start := len(e.buffer)
			e.buffer = append(e.buffer, text...)
			e.core[i] = e.buffer.toUTF8(e.buffer.sliceFrom(start))
		}
	}
	setCore(specVersion, sdkEvent.SpecVersion())
	setCore(id, sdkEvent.ID())
	setCore(source, sdkEvent.Source())
	setCore(eventType, sdkEvent.Type())
	setCore(dataContentType, sdkEvent.DataContentType())
	setCore(schema, sdkEvent.DataSchema())
	setCore(subject, sdkEvent.Subject())
	if t := sdkEvent.Time(); !t.IsZero() {
		start := len(e.buffer)
		e.buffer = t.AppendFormat(e.buffer, time.RFC3339Nano)
		e.core[eventTime] = e.buffer.sliceFrom(start)
	}
	for name, value := range sdkEvent.Extensions() {
		if err := e.addExtension(name, value); err != nil {
			return err
		}
	}
	slices.SortFunc(e.extensions, func(a, b Attribute) int { return bytes.Compare(a.Name, b.Name) })
	e.extensionIndexes = nil
	return e.validate()
}

func (e *Event) addExtension(name string, value any) error {
	text, isText := value.(string)
	kind := String
	if !isText {
		value, err := types.Validate(value)
		if err != nil {
			return fmt.Errorf("attribute %.64q: %w", name, err)
		}
		text, _ = types.Format(value)
		switch value.(type) {
		case int32:
			kind = Integer
		case bool:
			kind = Boolean
		}
	}
	nameBytes, valueBytes := e.buffer.copyBytes([]byte(name)), e.buffer.copyBytes([]byte(text))
	return e.addAttribute(Attribute{nameBytes, e.buffer.toUTF8(valueBytes), kind})
}

// ToSDK returns e as one of sdk-go's events, which refers to e's data. sdk-go
// normalises source and time, and an attribute that it rejects stays unset.
func (e *Event) ToSDK() sdk.Event {
	version := cmp.Or(string(e.core[specVersion]), sdk.CloudEventsVersionV1)
	out, versionSpec := sdk.New(version), spec.VS.Version(version)
	for a := range e.Attributes() {
		name, text := string(a.Name), string(a.Value)
		switch attribute := versionSpec.Attribute(name); {
		case attribute != nil:
			_ = attribute.Set(out.Context, text)
		case a.Kind == Integer:
			number, _ := strconv.ParseInt(text, 10, 32) // the codec has validated it
			_ = out.Context.SetExtension(name, int32(number))
		case a.Kind == Boolean:
			_ = out.Context.SetExtension(name, text == "true")
		default:
			_ = out.Context.SetExtension(name, text)
		}
	}
	out.DataEncoded, out.DataBase64 = e.data, e.data != nil && e.getDataAsJSON() == nil
	return out
}
