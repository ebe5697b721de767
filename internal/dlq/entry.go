package dlq

import (
	"bytes"
	"context"
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// maxDetails bounds the result of FetchDetails.
const maxDetails = 100

// Entry summarizes a DeadLetter. It may be retained, and marshalled as JSON.
type Entry struct {
	Position    `json:",inline"`
	Time        time.Time `json:"time"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	State       State     `json:"state"`
	Cause       string    `json:"cause"`
	Destination string    `json:"destination"`
	Code        int       `json:"code"`
	Error       string    `json:"error"`
	Relay       string    `json:"relay,omitempty"`
}

// Entry returns the summary of l.
func (l *DeadLetter) Entry() Entry {
	return Entry{
		l.Position, l.Time, string(l.Raw.Get("id")), string(l.Raw.Get("source")), string(l.Raw.Get("type")),
		l.State, l.Cause.ID, l.Cause.Destination, l.Cause.Code, string(l.Error), l.Relay(),
	}
}

// Detail is a dead letter with its attributes, data and outcomes.
type Detail struct {
	Entry      `json:",inline"`
	Attributes []Attribute `json:"attributes"`
	// Data is set if the data is UTF-8, and DataBase64 if it is not.
	Data       string    `json:"data,omitempty"`
	DataBase64 []byte    `json:"dataBase64,omitempty"`
	History    []Outcome `json:"history"`

	id RecordID
}

// Attribute is an event's attribute, as text.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// FetchDetails returns the last 100 dead letters that match filter, in any state.
func (s *Snapshot) FetchDetails(ctx context.Context, filter Filter) (details []Detail, totals Totals, err error) {
	filter.States = States
	totals, err = s.Scan(ctx, filter, func(l *DeadLetter) error {
		d := Detail{Entry: l.Entry(), id: l.RecordID()}
		for a := range l.Raw.Attributes() {
			d.Attributes = append(d.Attributes, Attribute{string(a.Name), l.getRedactedValue(a)})
		}
		if data := l.getRedactedData(); utf8.Valid(data) {
			d.Data = string(data)
		} else {
			d.DataBase64 = bytes.Clone(data)
		}
		details = append(details[max(0, len(details)+1-maxDetails):], d)
		return nil
	})
	if err != nil || details == nil {
		return nil, totals, err
	}
	ids := make([]RecordID, len(details))
	for i, d := range details {
		ids[i] = d.id
	}
	history, err := s.Log.Outcomes.FetchHistory(ctx, ids)
	for i, d := range details {
		details[i].History = history[d.Position]
	}
	return details, totals, err
}

// getRedactedValue returns an attribute's text without the credentials that Knative copies from a subscriber's URL.
func (l *DeadLetter) getRedactedValue(a cloudevent.Attribute) string {
	switch string(a.Name) {
	case format.ErrorDestinationExtension:
		return l.Cause.Destination
	case format.ErrorDataExtension:
		return base64.StdEncoding.EncodeToString(l.Error)
	}
	return string(a.Value)
}

// getRedactedData differs from the event's data only for an undecodable
// request, whose body can have the failure extensions.
func (l *DeadLetter) getRedactedData() []byte {
	data := l.Raw.Data()
	if string(l.Raw.Get("type")) != cloudevent.UndecodableType {
		return data
	}
	secrets := redact.FindSecrets(string(l.Raw.Get(format.ErrorDestinationExtension)))
	errorData := l.Raw.Get(format.ErrorDataExtension)
	if string(errorData) != base64.StdEncoding.EncodeToString(l.Error) {
		secrets = secrets.WithSecret(string(errorData))
	}
	return secrets.Redact(data, len(data))
}
