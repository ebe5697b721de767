package dlq

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// archiveEntry locates one dead letter in the archive.
type archiveEntry struct {
	offset          int64 // in the dead-letter topic
	archiveOffset   int64 // or deletedOffset
	timestampMillis int64
	leaderEpoch     int32
}

const deletedOffset = -1

// archiveIndex is the archive, indexed by the dead letters' original positions.
type archiveIndex struct {
	topic   compactedTopic
	topicID string // of the dead letters

	mu      sync.Mutex
	entries map[int32][]archiveEntry // by partition, sorted by offset
	// wasReset is set when the archive has to be read from its start again.
	wasReset bool
}

func findEntry(entries []archiveEntry, offset int64) (index int, found bool) {
	return slices.BinarySearchFunc(entries, offset, func(e archiveEntry, offset int64) int {
		return cmp.Compare(e.offset, offset)
	})
}

func (a *archiveIndex) readToEnd(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	err := a.topic.readToEnd(ctx, a.resetEntries, a.applyRecord)
	for partition, entries := range a.entries {
		a.entries[partition] = slices.DeleteFunc(entries, func(e archiveEntry) bool {
			return e.archiveOffset == deletedOffset
		})
	}
	return err
}

func (a *archiveIndex) resetEntries() {
	clear(a.entries)
	a.wasReset = true
}

func (a *archiveIndex) applyRecord(record *kafka.Record) error {
	key, ok := parseKey(record.Key)
	if !ok || key.topicID != a.topicID {
		return nil
	}
	entry := archiveEntry{offset: key.Offset, archiveOffset: deletedOffset}
	if record.Body != nil {
		original, err := decodeArchiveRecord(&record.Message, key.Offset)
		if err != nil {
			return err
		}
		entry = archiveEntry{key.Offset, record.Offset, original.Timestamp.UnixMilli(), original.LeaderEpoch}
	}
	if i, found := findEntry(a.entries[key.Partition], key.Offset); found {
		a.entries[key.Partition][i] = entry
	} else if record.Body != nil {
		a.entries[key.Partition] = slices.Insert(a.entries[key.Partition], i, entry)
	}
	return nil
}

// lookUp returns the archived dead letter at a position.
func (a *archiveIndex) lookUp(position Position) (id RecordID, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	entries := a.entries[position.Partition]
	if i, found := findEntry(entries, position.Offset); found {
		return RecordID{position, entries[i].leaderEpoch}, true
	}
	return RecordID{}, false
}

// listEntries returns up to limit entries of partition, from offset on.
func (a *archiveIndex) listEntries(partition int32, offset int64, limit int) []archiveEntry {
	a.mu.Lock()
	defer a.mu.Unlock()
	i, _ := findEntry(a.entries[partition], offset)
	entries := a.entries[partition][i:]
	return slices.Clone(entries[:min(len(entries), limit)])
}

// findOffsetForTime returns the first archived offset of partition with a timestamp at or after since.
func (a *archiveIndex) findOffsetForTime(partition int32, since time.Time) (offset int64, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, entry := range a.entries[partition] {
		if entry.timestampMillis >= since.UnixMilli() {
			return entry.offset, true
		}
	}
	return 0, false
}

// fetchRecords returns original records of partition in [from, end), and the offset to continue at.
func (a *archiveIndex) fetchRecords(ctx context.Context, partition int32, fromOffset, end int64, maxBytes int) (
	[]kafka.Record, int64, error,
) {
	const maxEntriesPerFetch = 4096
	entries := a.listEntries(partition, fromOffset, maxEntriesPerFetch)
	entryCount, _ := findEntry(entries, end)
	if entryCount == 0 {
		return nil, end, nil
	}
	result, err := a.topic.fetch(ctx, entries[0].archiveOffset, maxBytes)
	if err != nil {
		return nil, fromOffset, err
	}
	var records []kafka.Record
	for _, entry := range entries[:entryCount] {
		i, found := slices.BinarySearchFunc(result.Records, entry.archiveOffset, func(r kafka.Record, offset int64) int {
			return cmp.Compare(r.Offset, offset)
		})
		if !found {
			break
		}
		record, err := decodeArchiveRecord(&result.Records[i].Message, entry.offset)
		if err != nil {
			return nil, fromOffset, err
		}
		records, fromOffset = append(records, record), entry.offset+1
	}
	if len(records) > 0 {
		return records, fromOffset, nil
	}
	// Compaction has removed the record, so a later one replaces or deletes it.
	err = a.readToEnd(ctx)
	if err == nil && slices.Equal(a.listEntries(partition, fromOffset, 1), entries[:1]) {
		err = fmt.Errorf("topic %q has no record at offset %d", a.topic.Name, entries[0].archiveOffset)
	}
	return nil, fromOffset, err
}
