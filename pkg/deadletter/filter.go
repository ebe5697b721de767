package deadletter

import (
	"time"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Filter selects dead letters. All of its fields that are set must match, each with any of its values.
type Filter struct {
	// Causes are IDs, or their first four characters or more.
	Causes []string
	// Relays are namespace/name, or only the name.
	Relays              []string
	Types, Sources, IDs []string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	// SQL is a CloudEvents SQL expression.
	SQL string
	// Text must occur in an attribute, the data or the error, ignoring case.
	Text string
	// States defaults to Unresolved.
	States []State
	// At, if set, is the only record to read.
	At *Position
}

func (f Filter) toInternal() dlq.Filter {
	converted := dlq.Filter{
		Causes: f.Causes, Relays: f.Relays, Types: f.Types, Sources: f.Sources, IDs: f.IDs,
		Since: f.Since, Until: f.Until, SQL: f.SQL, Text: f.Text, Position: (*dlq.Position)(f.At),
	}
	if f.States != nil { // an empty slice matches nothing
		converted.States = make([]dlq.State, len(f.States))
	}
	for i, state := range f.States {
		converted.States[i] = dlq.State(state)
	}
	return converted
}
