//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// stream identifies the destination of an event: the KafkaSink or one of the Relays.
type stream int

const (
	sinkStream stream = iota
	unorderedStream
	orderedStream
	streamCount
)

func (s stream) String() string { return [...]string{"plain", "unordered", "ordered"}[s] }

const (
	sendersPerStream = 8
	// keysPerSender is also the batch size, so that no key has two events in flight.
	keysPerSender = 25
)

// eventID is one of a sender's events, which are numbered from 0. Its key is number % keysPerSender.
type eventID struct{ sender, number int }

func (id eventID) getStream() stream { return stream(id.sender / sendersPerStream) }
func (id eventID) String() string {
	return fmt.Sprintf("%s event %d-%d", id.getStream(), id.sender, id.number)
}

// eventHistory has the observations of one event. Times are milliseconds since the start, and 0 means never.
type eventHistory struct {
	sendCount, storedCount, deliveryCount uint8
	isAcknowledged, isDeadLettered        bool
	isOutOfOrder                          bool // its first delivery followed that of a later event with the same key
	firstSentAt, lastDeliveredAt          int32
}

// injectedFault is one injection of a fault.
type injectedFault struct {
	*fault
	startedAt      int32
	duplicateCount int
	// maxDuplicateAge is the longest time from a delivery to this fault, among the events that were delivered again.
	maxDuplicateAge int32
}

// historyChecker records the observations of the senders, the subscriber and the topic reader, and checks invariants on
// them.
type historyChecker struct {
	startedAt         time.Time
	acknowledgedCount atomic.Int64

	mu               sync.Mutex
	events           [int(streamCount) * sendersPerStream][]eventHistory
	highestDelivered [int(streamCount) * sendersPerStream][keysPerSender]int // by sender and key
	injectedFaults   []*injectedFault
	// expectedLosses are the intervals in which Kafka itself lost a stream's events.
	expectedLosses    []expectedLoss
	lastDeliveredAt   [streamCount]time.Time // by stream
	maxDeliveryGap    time.Duration          // the longest time without a delivery since the fault began
	unknownEventCount int                    // observations of events that were never sent
}

type expectedLoss struct {
	stream   stream
	from, to int32
}

func newHistoryChecker() *historyChecker {
	return &historyChecker{
		startedAt: time.Now(), injectedFaults: []*injectedFault{{fault: &fault{name: "none", forbidsDuplicates: true}}},
	}
}

func (c *historyChecker) getElapsedMillis() int32 {
	return int32(time.Since(c.startedAt).Milliseconds()) + 1
}

func (c *historyChecker) beginFault(f *fault) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.injectedFaults = append(c.injectedFaults, &injectedFault{fault: f, startedAt: c.getElapsedMillis()})
	c.maxDeliveryGap = 0
	return time.Now()
}

// resetFaultStart sets the current fault's start to now, for a fault that first has to find its target.
func (c *historyChecker) resetFaultStart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.injectedFaults[len(c.injectedFaults)-1].startedAt = c.getElapsedMillis()
}

// recordSend records an attempt to send the batch that starts with first.
func (c *historyChecker) recordSend(first eventID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := first.number; n < first.number+keysPerSender; n++ {
		if n == len(c.events[first.sender]) {
			c.events[first.sender] = append(c.events[first.sender], eventHistory{firstSentAt: c.getElapsedMillis()})
		}
		incrementCount(&c.events[first.sender][n].sendCount)
	}
}

func incrementCount(n *uint8) { *n = min(*n, 254) + 1 }

func (c *historyChecker) recordAcknowledgement(first eventID) {
	for n := range keysPerSender {
		c.updateHistory(eventID{first.sender, first.number + n}, func(h *eventHistory) { h.isAcknowledged = true })
	}
	c.acknowledgedCount.Add(keysPerSender)
}

func (c *historyChecker) updateHistory(id eventID, change func(*eventHistory)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id.sender < 0 || id.sender >= len(c.events) || id.number < 0 || id.number >= len(c.events[id.sender]) {
		c.unknownEventCount++
		return
	}
	change(&c.events[id.sender][id.number])
}

func (c *historyChecker) recordDelivery(id eventID) {
	c.updateHistory(id, func(h *eventHistory) {
		current, highest := c.injectedFaults[len(c.injectedFaults)-1], &c.highestDelivered[id.sender][id.number%keysPerSender]
		if h.deliveryCount == 0 {
			h.isOutOfOrder, *highest = id.getStream() == orderedStream && id.number < *highest, max(*highest, id.number)
		} else if h.sendCount == 1 {
			current.duplicateCount++
			current.maxDuplicateAge = max(current.maxDuplicateAge, current.startedAt-h.lastDeliveredAt)
		}
		incrementCount(&h.deliveryCount)
		h.lastDeliveredAt = c.getElapsedMillis()
		if !c.lastDeliveredAt[id.getStream()].IsZero() {
			c.maxDeliveryGap = max(c.maxDeliveryGap, time.Since(c.lastDeliveredAt[id.getStream()]))
		}
		c.lastDeliveredAt[id.getStream()] = time.Now()
	})
}

// violations summarizes the event histories.
type violations struct {
	acknowledged, lost, duplicated, outOfOrder, lostByKafka, deadLettered int
	examples                                                              map[string]eventID
}

func (c *historyChecker) findViolations() violations {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := violations{examples: map[string]eventID{}}
	for sender, events := range c.events {
		for number, h := range events {
			id := eventID{sender, number}
			countIf := func(description string, total *int, condition bool) {
				if condition {
					*total++
					result.examples[description] = id
				}
			}
			isMissing := h.isAcknowledged && h.storedCount == 0 && h.deliveryCount == 0 && !h.isDeadLettered
			isLostByKafka := isMissing && slices.ContainsFunc(c.expectedLosses, func(loss expectedLoss) bool {
				return loss.stream == id.getStream() && loss.from <= h.firstSentAt && h.firstSentAt <= loss.to
			})
			countIf("acknowledged", &result.acknowledged, h.isAcknowledged)
			countIf("dead-lettered", &result.deadLettered, h.isDeadLettered)
			countIf("lost by Kafka", &result.lostByKafka, isLostByKafka)
			countIf("lost", &result.lost, isMissing && !isLostByKafka)
			countIf("duplicated", &result.duplicated, h.storedCount > 1 && h.sendCount == 1)
			// A dead letter unblocks its key, so a redelivery after a crash is not an ordering violation.
			countIf("out of order", &result.outOfOrder, h.isOutOfOrder && !h.isDeadLettered)
		}
	}
	return result
}

// checkInvariants returns an error for each violated invariant.
func (c *historyChecker) checkInvariants() (err error) {
	result := c.findViolations()
	for description, count := range map[string]int{
		"lost": result.lost, "duplicated": result.duplicated, "out of order": result.outOfOrder,
	} {
		if count > 0 {
			err = errors.Join(err, fmt.Errorf("%d events were %s, such as %s", count, description, result.examples[description]))
		}
	}
	if c.unknownEventCount > 0 || result.acknowledged == 0 {
		err = errors.Join(err, fmt.Errorf(
			"%d observed events were never sent, and %d were acknowledged: expected 0 and at least 1",
			c.unknownEventCount, result.acknowledged))
	}
	for _, injected := range c.injectedFaults {
		if injected.forbidsDuplicates && injected.duplicateCount > 0 {
			err = errors.Join(err, fmt.Errorf("%d duplicate deliveries after %q, expected none", injected.duplicateCount,
				injected.name))
		} else if injected.name == killReplicaName && injected.maxDuplicateAge > 1000 && *checksTimings {
			err = errors.Join(err, fmt.Errorf("%q redelivered an event that was delivered %d ms before the fault, "+
				"expected at most 1000 ms", injected.name, injected.maxDuplicateAge))
		}
	}
	return err
}

func (c *historyChecker) printReport(out io.Writer) {
	result := c.findViolations()
	fmt.Fprintf(out, "\n%d events acknowledged: %d lost, %d duplicated in the KafkaSink's topic, "+
		"%d out of order, %d dead letters, %d lost by Kafka in a topic deletion or an unclean election\n",
		result.acknowledged, result.lost, result.duplicated, result.outOfOrder, result.deadLettered, result.lostByKafka)
	fmt.Fprintln(out, "\n| Fault | Times | Most repeated deliveries | Oldest of them, ms before the fault |")
	fmt.Fprintln(out, "| --- | --- | --- | --- |")
	injectionCounts, maxima := map[string]int{}, map[string]injectedFault{}
	for _, injected := range c.injectedFaults {
		injectionCounts[injected.name]++
		maxima[injected.name] = injectedFault{
			duplicateCount:  max(maxima[injected.name].duplicateCount, injected.duplicateCount),
			maxDuplicateAge: max(maxima[injected.name].maxDuplicateAge, injected.maxDuplicateAge),
		}
	}
	for _, name := range slices.Sorted(maps.Keys(injectionCounts)) {
		fmt.Fprintf(out, "| %s | %d | %d | %d |\n", name, injectionCounts[name], maxima[name].duplicateCount,
			maxima[name].maxDuplicateAge)
	}
}
