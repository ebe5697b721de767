package replay

import "github.com/kafkasink-dev/sink/internal/dlq"

// originalOrderIndex finds the first dead letter of each event that failed again. The event is replayed at
// that position. Otherwise a premature replay would move the oldest event of a key after the others.
type originalOrderIndex struct {
	firstPositions map[eventHash]dlq.Position
	// latestRecords are the unresolved dead letters, by the position of their event's first dead letter.
	latestRecords map[dlq.Position]latestRecord
}

type latestRecord struct {
	id    dlq.RecordID
	route *route
}

// addFailedAgain adds a dead letter that a later one represents.
func (o *originalOrderIndex) addFailedAgain(l *dlq.DeadLetter) {
	hash := hashEvent(l)
	if _, found := o.firstPositions[hash]; !found {
		o.firstPositions[hash] = l.Position
	}
}

// addSelected adds a dead letter that is to be replayed to target.
func (o *originalOrderIndex) addSelected(l *dlq.DeadLetter, target *route) {
	if len(o.firstPositions) == 0 {
		return
	}
	hash := hashEvent(l)
	if first, hasFailedBefore := o.firstPositions[hash]; hasFailedBefore {
		delete(o.firstPositions, hash)
		o.latestRecords[first] = latestRecord{l.RecordID(), target}
	}
}
