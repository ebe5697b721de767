package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
)

// chunk is a decoded range of a partition.
type chunk struct {
	deadLetters []DeadLetter
	offsetCount int64
	skipped     Totals
	err         error
	// isLastOfPage makes the cursor release the page after this chunk.
	isLastOfPage bool
}

// scanCursor is a scan's position in one partition. A goroutine reads and decodes ahead of it.
type scanCursor struct {
	partition                 int32
	decodedChunks, freeChunks chan *chunk
	pageSlots                 chan struct{}
	chunk                     *chunk
	index                     int
}

const (
	// pagesPerCursor bounds a partition's fetches in memory: one that is being visited, and one that is being read.
	pagesPerCursor = 2
	// chunksPerCursor lets the next fetch start while the rest of a page is being visited.
	chunksPerCursor = 4
)

func newScanCursor(partition int32) *scanCursor {
	c := &scanCursor{
		partition: partition, pageSlots: make(chan struct{}, pagesPerCursor),
		decodedChunks: make(chan *chunk, chunksPerCursor), freeChunks: make(chan *chunk, chunksPerCursor),
	}
	for range chunksPerCursor {
		c.freeChunks <- new(chunk)
	}
	return c
}

func (c *scanCursor) current() *DeadLetter { return &c.chunk.deadLetters[c.index] }

// advance moves to the next dead letter. It adds the skipped records
// of each new chunk to totals, and returns the number of offsets in those chunks.
func (c *scanCursor) advance(ctx context.Context, totals *Totals) (hasNext bool, offsetCount int64, err error) {
	c.index++
	for c.chunk == nil || c.index >= len(c.chunk.deadLetters) {
		if c.chunk != nil {
			c.releaseChunk(c.chunk)
		}
		c.chunk, hasNext = <-c.decodedChunks
		if !hasNext || ctx.Err() != nil {
			return false, offsetCount, ctx.Err()
		} else if c.chunk.err != nil {
			return false, offsetCount, c.chunk.err
		}
		totals.addSkipped(&c.chunk.skipped)
		offsetCount += c.chunk.offsetCount
		c.index = 0
	}
	return true, offsetCount, nil
}

// releaseChunk returns a visited chunk to the reader, which reuses the buffers of its dead letters.
func (c *scanCursor) releaseChunk(visited *chunk) {
	if visited.isLastOfPage {
		// A few dead letters can retain a large page in memory.
		for i, all := 0, visited.deadLetters[:cap(visited.deadLetters)]; i < len(all); i++ {
			all[i].Record, all[i].Key = nil, nil
			all[i].Raw.ReleaseMessage()
		}
		<-c.pageSlots
	}
	c.freeChunks <- visited
}

func (c *scanCursor) readPartition(ctx context.Context, log *Log, fromOffset, end int64) {
	defer close(c.decodedChunks)
	var causes causeCache
	var page Page
	fetchBytes := min(1<<20, max(smallFetchBytes, scanFetchBytes/len(log.Ends)))
	for fromOffset < end {
		var ch *chunk
		select {
		case ch = <-c.freeChunks:
		case <-ctx.Done():
			return
		}
		*ch = chunk{deadLetters: ch.deadLetters[:0]}
		if len(page.Records) == 0 {
			select {
			case c.pageSlots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			page, ch.err = log.Fetch(ctx, c.partition, fromOffset, end, fetchBytes)
		}
		records := page.Records
		recordCount, nextOffset := min(len(records), maxChunkRecords), page.NextOffset
		if recordCount < len(records) {
			nextOffset = records[recordCount].Offset
		}
		for i := range records[:recordCount] {
			ch.addRecord(c.partition, &records[i], &causes)
		}
		ch.isLastOfPage = recordCount == len(records)
		ch.offsetCount = nextOffset - fromOffset
		if !page.IsFromArchive {
			ch.skipped.GapCount = ch.offsetCount - int64(recordCount)
		}
		hasFailed := ch.err != nil
		c.decodedChunks <- ch
		if hasFailed {
			return
		}
		fromOffset, page.Records = nextOffset, records[recordCount:]
	}
}

func (ch *chunk) addRecord(partition int32, record *kafka.Record, causes *causeCache) {
	n := len(ch.deadLetters)
	if n == cap(ch.deadLetters) {
		ch.deadLetters = append(ch.deadLetters, DeadLetter{})
	}
	ch.deadLetters = ch.deadLetters[:n+1]
	err := ch.deadLetters[n].decode(partition, record, causes)
	if err == nil {
		return
	}
	ch.deadLetters = ch.deadLetters[:n]
	if record.Body == nil && !cloudevent.Kafka.HasEventHeaders(&record.Message) {
		ch.skipped.TombstoneCount++
		return
	}
	ch.skipped.InvalidRecordCount++
	if ch.skipped.FirstInvalidRecord == "" {
		if errors.Is(err, cloudevent.ErrNoEvent) {
			err = errors.New("it has neither a ce_specversion header nor a structured-mode content-type")
		}
		ch.skipped.FirstInvalidRecord = fmt.Sprintf("partition %d, offset %d: %v", partition, record.Offset, err)
	}
}

// cursorHeap orders cursors by the time of their current dead letter.
type cursorHeap []*scanCursor

func (h cursorHeap) Len() int      { return len(h) }
func (h cursorHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)   { *h = append(*h, c.(*scanCursor)) }

func (h cursorHeap) Less(i, j int) bool {
	order := h[i].current().Time.Compare(h[j].current().Time)
	return order < 0 || order == 0 && h[i].partition < h[j].partition
}

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
