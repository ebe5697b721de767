// Package replay plans and executes an operator's changes to dead letters: replay, discard and restore.
// NewPlan selects the dead letters and their targets, and only reads. Execute sends them, and records their outcomes.
//
//	unresolved → queued → retrying → delivered | died-again    through a Relay
//	unresolved → delivered | duplicate                         to a URL
//	unresolved ⇄ discarded
package replay

import "github.com/kafkasink-dev/sink/internal/dlq"

// Action is an operator's change to dead letters.
type Action string

// The actions.
const (
	Replay Action = "replay"
	// Discard marks dead letters as resolved, and deletes nothing.
	Discard Action = "discard"
	// Restore makes discarded dead letters unresolved again.
	Restore Action = "restore"
)

// Request is an Action, and its options.
type Request struct {
	Action Action
	// Reason is stored in the outcome records.
	Reason string
	// RestoresQueued makes a Restore select queued and retrying dead letters, for when their Relay's topics are lost.
	RestoresQueued bool
	// RestoresDuplicates makes a Restore select the dead letters that were not sent because an identical one was.
	RestoresDuplicates bool
	// Targets and Limits apply only to a Replay.
	Targets Targets
	Limits  Limits
}

// Limits bound the load that a replay puts on its targets.
type Limits struct {
	// Rate is in events per second, or 0 for no limit.
	Rate        float64
	Concurrency int
	// CanaryCount events are sent to each target first, sequentially. If one fails, that target is aborted.
	CanaryCount int
	// MaxFailures among a target's last 100 results abort it.
	MaxFailures int
}

// DefaultLimits are those of `sink dlq replay`.
var DefaultLimits = Limits{Concurrency: 32, CanaryCount: 3, MaxFailures: 10}

// getSourceStates returns the states of the dead letters that the request applies to.
func (r *Request) getSourceStates() []dlq.State {
	switch {
	case r.Action == Restore && r.RestoresQueued:
		return []dlq.State{dlq.Queued, dlq.Retrying}
	case r.Action == Restore && r.RestoresDuplicates:
		return []dlq.State{dlq.Duplicate}
	case r.Action == Restore:
		return []dlq.State{dlq.Discarded}
	}
	return []dlq.State{dlq.Unresolved}
}

func (r *Request) formatReason() string {
	if r.Reason == "" {
		return string(r.Action)
	}
	return string(r.Action) + ": " + r.Reason
}
