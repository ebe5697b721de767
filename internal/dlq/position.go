// Package dlq stores, scans and groups dead letters. They are stored in three topics:
//
//	<topic>                       dead letters, until Kafka's retention deletes them
//	<topic>.dead-letter-archive   copies of the unresolved ones, keyed by position
//	<topic>.outcomes              the state changes of each, keyed by position
//
// A Log reads the three as one, and an Archiver maintains the last two. A Snapshot scans a Log.
package dlq

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// Position is a dead letter's partition and offset in its topic.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

func (p Position) String() string { return fmt.Sprintf("%d/%d", p.Partition, p.Offset) }

// RecordID identifies a dead letter. After a log truncation,
// a record with a later leader epoch can have the same Position.
type RecordID struct {
	Position
	LeaderEpoch int32
}

// FormatKey returns a dead letter's key in the outcomes topic and in the archive.
func FormatKey(topicID kafka.TopicID, position Position) string {
	return topicID.String() + "/" + position.String()
}

// parsedKey is a key of the outcomes topic or the archive.
type parsedKey struct {
	topicID string
	Position
	isFromRelay bool
}

func parseKey(key []byte) (parsed parsedKey, ok bool) {
	text, isFromRelay := strings.CutSuffix(string(key), relayKeySuffix)
	rest, offsetText, _ := strings.CutLast(text, "/") // from the end, because a topic ID may have any character
	topicID, partitionText, _ := strings.CutLast(rest, "/")
	partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
	offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
	parsed = parsedKey{topicID, Position{int32(partition), int64(offset)}, isFromRelay}
	return parsed, partitionErr == nil && offsetErr == nil
}

// pageSize is the number of consecutive offsets that share an allocation.
const pageSize = 256

// PositionMap maps positions to small values, in little memory if the offsets are dense. The zero T means absent.
type PositionMap[T comparable] map[Position]*[pageSize]T

func getPageKey(position Position) Position {
	return Position{position.Partition, position.Offset / pageSize}
}

// Get returns the value at a position.
func (m PositionMap[T]) Get(position Position) (value T) {
	if page := m[getPageKey(position)]; page != nil {
		value = page[position.Offset%pageSize]
	}
	return value
}

// Set replaces the value at a position.
func (m PositionMap[T]) Set(position Position, value T) {
	var absent T
	page := m[getPageKey(position)]
	if page == nil {
		page = new([pageSize]T)
		m[getPageKey(position)] = page
	}
	page[position.Offset%pageSize] = value
	if value == absent && *page == [pageSize]T{} {
		delete(m, getPageKey(position))
	}
}

// All yields the entries in order of partition and offset. The caller may call Set meanwhile.
func (m PositionMap[T]) All() iter.Seq2[Position, T] {
	return func(yield func(Position, T) bool) {
		var absent T
		for _, key := range slices.SortedFunc(maps.Keys(m), comparePositions) {
			page := m[key]
			for i := 0; page != nil && i < pageSize; i++ {
				if page[i] != absent && !yield(Position{key.Partition, key.Offset*pageSize + int64(i)}, page[i]) {
					return
				}
			}
		}
	}
}

func comparePositions(a, b Position) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}
