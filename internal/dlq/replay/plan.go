package replay

import (
	"context"
	"fmt"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

// Plan is a Request with a fixed set of dead letters. They do not change until Execute.
type Plan struct {
	Preview Preview

	request Request
	filter  dlq.Filter
	pending recordSet
	// duplicates are the dead letters that need not be sent, by the position of the identical one that is.
	duplicates    map[dlq.Position][]dlq.RecordID
	latestRecords map[dlq.Position]latestRecord // see originalOrderIndex
	routes        routeTable
}

// Preview describes the effect of a Plan.
type Preview struct {
	Action Action `json:"action"`
	// Count is the number of events to send, or of dead letters to mark.
	Count int64 `json:"count"`
	// DuplicateCount is the number of other dead letters with the attributes, data and destination of one that is sent.
	DuplicateCount int64 `json:"duplicates"`
	// PossiblyDeliveredCount is the number of events that the subscriber may have processed already.
	PossiblyDeliveredCount int64 `json:"timedOut"`
	// HasMultipleOrigins means that Targets.URL would receive events that failed at different destinations.
	HasMultipleOrigins bool `json:"mixed"`
	// Routes has the target or the skip reason of every selected dead letter.
	Routes []Route    `json:"routes"`
	Totals dlq.Totals `json:"totals"`
}

// Scanner is the source of a plan's dead letters. dlq.Snapshot implements it.
type Scanner interface {
	Scan(ctx context.Context, filter dlq.Filter, visit func(*dlq.DeadLetter) error) (dlq.Totals, error)
}

// NewPlan applies request to the dead letters that match filter. The request determines filter.States.
func NewPlan(ctx context.Context, scanner Scanner, filter dlq.Filter, request Request) (*Plan, error) {
	filter.States = request.getSourceStates()
	p := &Plan{
		Preview: Preview{Action: request.Action, Routes: []Route{}}, request: request, filter: filter, pending: recordSet{},
	}
	var err error
	switch request.Action {
	case Replay:
		err = planReplay(ctx, scanner, p)
	case Discard, Restore:
		p.Preview.Totals, err = scanner.Scan(ctx, filter, func(l *dlq.DeadLetter) error {
			p.addPending(l.RecordID())
			return nil
		})
	default:
		err = fmt.Errorf("action is %q: must be replay, discard or restore", request.Action)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plan) addPending(id dlq.RecordID) {
	p.pending.add(id)
	p.Preview.Count++
}
