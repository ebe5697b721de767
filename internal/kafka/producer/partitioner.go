package producer

import (
	"math/rand/v2"
	"time"

	"github.com/IBM/sarama"

	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

const (
	// stickyBytes is the size of the keyless records that are assigned to one
	// partition before the next is used, as in Java's producer.
	stickyBytes = 16 << 10
	// maxStickyBytes is the size after which the partition changes even if its queue is never empty.
	maxStickyBytes = 256 << 10
	// stallTimeout is the time without a response after which keyless records avoid a broker.
	stallTimeout = 500 * time.Millisecond
)

type partitioner struct {
	murmur2     sarama.Partitioner
	stickyIndex uint32
	stickyBytes int
}

func newPartitioner() partitioner {
	return partitioner{murmur2: sarama.NewMurmur2Partitioner(""), stickyIndex: rand.Uint32()}
}

// selectPartition requires w.mu.
func (w *Writer) selectPartition(write *write, state *admin.TopicState, now time.Time) int32 {
	p, firstPartition := &w.partitioner, w.options.ReservedPartitionCount
	count := int32(len(state.Leaders)) - firstPartition
	if write.message.Key != nil {
		index, _ := p.murmur2.Partition(&write.message, count) // only the key's encoder could fail
		return firstPartition + index
	}
	getStickyPartition := func() int32 { return firstPartition + int32(p.stickyIndex%uint32(count)) }
	// Switching only between produce requests keeps each request in one record batch.
	if p.stickyBytes >= maxStickyBytes ||
		p.stickyBytes >= stickyBytes && len(w.partitions[getStickyPartition()].waiting) == 0 {
		p.stickyIndex, p.stickyBytes = p.stickyIndex+1, 0
	}
	for range count {
		producer := w.producers[state.Leaders[getStickyPartition()].Address]
		if producer == nil || producer.busySince.IsZero() || now.Sub(producer.busySince) < stallTimeout {
			break
		}
		p.stickyIndex, p.stickyBytes = p.stickyIndex+1, 0
	}
	p.stickyBytes += write.size
	return getStickyPartition()
}
