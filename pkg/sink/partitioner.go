package sink

import "sync/atomic"

// Partitioner returns a record's partition, from 0 to partitionCount-1. The key is
// nil if the record has none. It may be called concurrently.
type Partitioner func(topic string, key []byte, partitionCount int) int

// RoundRobin returns a Partitioner that cycles through the partitions and ignores the key.
func RoundRobin() Partitioner {
	var callCount atomic.Uint64
	return func(_ string, _ []byte, partitionCount int) int {
		return int((callCount.Add(1) - 1) % uint64(partitionCount))
	}
}

// Fixed returns a Partitioner that always returns the given partition.
func Fixed(partition int) Partitioner { return func(string, []byte, int) int { return partition } }
