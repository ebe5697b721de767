// Package retrystore keeps the events that wait for a retry in the delay tiers of the retry topic.
//
// A tier delays every record by the same time, so its first record is always the next one due, and
// waiting needs no memory. A record is requeued through successively shorter tiers until it is due.
package retrystore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// minFlushInterval batches failed events. It delays no retry, because the due time counts from the failure.
const minFlushInterval = 20 * time.Millisecond

// Store writes to the delay tiers, and notifies their readers. Only the owner writes, so no reader has to poll.
type Store struct {
	topic  *admin.Topic
	writer atomic.Pointer[producer.Writer]
	ends   [TierCount]tierEnd
}

// tierEnd is the known end offset of a delay tier.
type tierEnd struct {
	offset   atomic.Int64
	advanced chan struct{}
}

// New returns the Store in topic. Call SetWriteTimeout before the first write.
func New(topic *admin.Topic) *Store {
	s := &Store{topic: topic}
	for i := range s.ends {
		s.ends[i].advanced = make(chan struct{}, 1)
	}
	return s
}

// SetWriteTimeout applies to later writes.
func (s *Store) SetWriteTimeout(timeout time.Duration) {
	s.writer.Store(producer.NewWriter(s.topic, producer.WriterOptions{
		WriteTimeout: timeout, MinFlushInterval: minFlushInterval,
	}))
}

// Writer returns the retry topic's writer.
func (s *Store) Writer() *producer.Writer { return s.writer.Load() }

// WriteRetryRecord implements a part of dispatch.Store.
func (s *Store) WriteRetryRecord(record *cloudevent.Message, delay time.Duration, done func(error)) {
	tier := selectTier(delay)
	s.Writer().Submit(record, producer.Target{Partition: tier}, func(position producer.Position, err error) {
		if err == nil {
			s.AdvanceEndOffset(tier, position.Offset+1)
		} else if _, isTooLarge := errors.AsType[*producer.TooLargeError](err); isTooLarge {
			err = fmt.Errorf("%w: %w", dispatch.ErrRecordTooLarge, err)
		}
		done(err)
	})
}

// AdvanceEndOffset notifies the tier's reader of the records below endOffset.
func (s *Store) AdvanceEndOffset(tier int32, endOffset int64) {
	end := &s.ends[tier]
	for known := end.offset.Load(); known < endOffset; known = end.offset.Load() {
		if end.offset.CompareAndSwap(known, endOffset) {
			wait.Notify(end.advanced)
		}
	}
}

// NewTierReader wraps reader, so that it fetches only when the tier is known to have unread records.
func (s *Store) NewTierReader(tier int32, endOffset int64, reader dispatch.Reader) dispatch.Reader {
	s.ends[tier].offset.Store(endOffset)
	return &tierReader{reader, &s.ends[tier]}
}

type tierReader struct {
	dispatch.Reader
	end *tierEnd
}

func (r *tierReader) Read(
	ctx context.Context, offset int64, visit func(int64, *cloudevent.Message) bool,
) (int64, error) {
	for r.end.offset.Load() <= offset {
		select {
		case <-r.end.advanced:
		case <-ctx.Done():
			return offset, ctx.Err()
		}
	}
	return r.Reader.Read(ctx, offset, visit)
}
