package relay

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/relay/offsets"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// watchInterval is how often the owner checks its topics for changes, and trims them.
const watchInterval = 2 * time.Second

// runWatchLoop updates the backlog and frees disk space. It returns offsets.ErrTopicChanged
// if a topic was recreated, extended or truncated, and nil when ctx is cancelled.
func (r *Relay) runWatchLoop(ctx context.Context, manager *offsets.Manager, session *consumer.Session) error {
	trimErrorLog := rate.Sometimes{Interval: time.Hour}
	for wait.SleepContext(ctx, watchInterval) {
		hasAllEndOffsets := true
		for _, topic := range manager.Topics() {
			state, err := topic.UpdateEndOffsets(ctx)
			if errors.Is(err, offsets.ErrTopicChanged) {
				return err
			} else if err != nil {
				hasAllEndOffsets = false
				continue
			}
			writer := r.config.Load().queueWriter
			if topic == manager.Retry {
				writer = r.store.Writer()
				r.advanceTierEnds(topic)
			}
			if err := topic.TrimAcknowledgedRecords(ctx, state, session); err != nil && ctx.Err() == nil {
				trimErrorLog.Do(func() {
					r.log.Warn("cannot delete acknowledged records, so the topic keeps growing", "reason", "TrimFailed", "error", err)
				})
			}
			if session.HasValidLease() {
				writeSegmentMarkers(writer, topic.ClaimSegmentMarkers(state))
			}
		}
		if hasAllEndOffsets {
			r.Backlog.Store(manager.CountBacklog().EventCount)
			r.OldestEventTime.Store(new(manager.FindOldestTime(ctx)))
		}
	}
	return nil
}

// advanceTierEnds reveals the records of writes whose response was lost, and those of a previous owner.
func (r *Relay) advanceTierEnds(retry *offsets.Topic) {
	for i, partition := range retry.Partitions {
		r.store.AdvanceEndOffset(int32(i), partition.EndOffset())
	}
}

// writeSegmentMarkers ignores errors, because the next events also close the segments.
func writeSegmentMarkers(writer *producer.Writer, partitions []int32) {
	for _, partition := range partitions {
		writer.Submit(format.NewSegmentMarker(), producer.Target{Partition: partition}, func(producer.Position, error) {})
	}
}
