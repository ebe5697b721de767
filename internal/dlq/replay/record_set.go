package replay

import (
	"iter"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka"
)

// recordSet is a set of dead letters. Each value is a leader epoch plus epochOffset, and therefore never 0.
type recordSet dlq.PositionMap[int32]

const epochOffset = 1 - kafka.NoEpoch

func (s recordSet) add(id dlq.RecordID) {
	dlq.PositionMap[int32](s).Set(id.Position, id.LeaderEpoch+epochOffset)
}

func (s recordSet) remove(id dlq.RecordID) { dlq.PositionMap[int32](s).Set(id.Position, 0) }

func (s recordSet) contains(id dlq.RecordID) bool {
	return dlq.PositionMap[int32](s).Get(id.Position) == id.LeaderEpoch+epochOffset
}

func (s recordSet) all() iter.Seq[dlq.RecordID] {
	return func(yield func(dlq.RecordID) bool) {
		for position, value := range dlq.PositionMap[int32](s).All() {
			if !yield(dlq.RecordID{Position: position, LeaderEpoch: value - epochOffset}) {
				return
			}
		}
	}
}
