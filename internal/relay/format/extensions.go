package format

import (
	"encoding/base64"
	"slices"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/redact"
)

// The extension attributes that dead-lettering adds to an event. The first three are Knative's.
const (
	ErrorDestinationExtension = "knativeerrordest"
	ErrorCodeExtension        = "knativeerrorcode"
	ErrorDataExtension        = "knativeerrordata"
	RelayExtension            = "deadletterrelay"
	ReasonExtension           = "deadletterreason"
	ReplyExtension            = "deadletterreply"
	AttemptsExtension         = "deadletterattempts"
	FirstAttemptExtension     = "deadletterfirsttry"
	LastAttemptExtension      = "deadletterlasttry"
	// formatExtension is "json" on a dead letter that a replay must deliver in structured mode. A binary-mode
	// dead-letter topic does not record that the event's non-ASCII attributes arrived as JSON text.
	formatExtension = "deadletterformat"
)

var failureExtensions = []string{
	ErrorDestinationExtension, ErrorCodeExtension, ErrorDataExtension, RelayExtension, ReasonExtension,
	ReplyExtension, AttemptsExtension, FirstAttemptExtension, LastAttemptExtension, formatExtension,
}

// IsFailureExtension reports whether dead-lettering adds the attribute with that name.
func IsFailureExtension(name []byte) bool {
	return slices.ContainsFunc(failureExtensions, func(extension string) bool { return extension == string(name) })
}

// RemoveFailureExtensions turns a dead letter back into its event.
// Knative would otherwise keep the old values if the event fails again.
func RemoveFailureExtensions(e *cloudevent.Event) {
	if string(e.Get(formatExtension)) == "json" {
		e.PreferStructured()
	}
	for _, name := range failureExtensions {
		e.Delete(name)
	}
}

// SetFailureExtensions turns e into its dead letter. s.Failure must be set.
func (s *State) SetFailureExtensions(e *cloudevent.Event) {
	needsStructured := e.NeedsStructuredHTTP() || e.HasLatin1Headers() // the dead letter has those in UTF-8
	RemoveFailureExtensions(e)
	if needsStructured {
		e.Set(formatExtension, "json")
	}
	if s.Failure.Destination != "" {
		e.Set(ErrorDestinationExtension, redact.URL(s.Failure.Destination))
	}
	if s.Failure.Status != 0 {
		e.SetInt(ErrorCodeExtension, s.Failure.Status)
	}
	if len(s.Failure.Detail) > 0 {
		e.Set(ErrorDataExtension, base64.StdEncoding.EncodeToString(s.Failure.Detail))
	}
	e.Set(RelayExtension, s.Relay)
	e.Set(ReasonExtension, string(s.Failure.Reason))
	if s.Failure.IsReply {
		e.Set(ReplyExtension, "true")
	}
	e.SetInt(AttemptsExtension, s.AttemptCount)
	if s.FirstAttemptAt != 0 {
		const layout = "2006-01-02T15:04:05.000Z"
		e.Set(FirstAttemptExtension, s.FirstAttemptAt.Time().UTC().Format(layout))
		e.Set(LastAttemptExtension, s.LastAttemptAt.Time().UTC().Format(layout))
	}
}
