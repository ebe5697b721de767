// Package report prints the results of the operator's commands as tables or as JSON.
// It escapes the control characters in all text from events and subscribers.
package report

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"time"
)

// Printer prints results in one format.
type Printer struct {
	Out    io.Writer
	IsJSON bool
	// Location is the user's time zone. It differs from time.Local if the command runs in a pod.
	Location *time.Location
}

func printJSON[T any](p Printer, value T) error {
	return json.MarshalEncode(p.newEncoder(p.Out), value)
}

// newEncoder converts local times to p.Location. Times in UTC stay in UTC.
func (p Printer) newEncoder(out io.Writer) *jsontext.Encoder {
	options := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.WithIndent("  ")}
	if p.Location != time.Local {
		options = append(options, json.WithMarshalers(json.MarshalFunc(func(t time.Time) ([]byte, error) {
			if t.Location() == time.Local {
				t = t.In(p.Location)
			}
			return t.MarshalJSON()
		})))
	}
	return jsontext.NewEncoder(out, options...)
}

func (p Printer) appendZone(heading string) string {
	return heading + " (" + time.Now().In(p.Location).Format("MST") + ")"
}
