//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Each case corrupts a valid history that has two batches for each stream.
func TestCheckerReportsViolations(t *testing.T) {
	sinkEvent := eventID{0, 3}
	unorderedEvent, orderedEvent := eventID{sendersPerStream, 3}, eventID{2 * sendersPerStream, 3}
	recordStored := func(h *eventHistory) { incrementCount(&h.storedCount) }
	for _, c := range []struct {
		expected string
		skipped  eventID
		corrupt  func(*historyChecker)
	}{
		{"<nil>", unorderedEvent, func(checker *historyChecker) { checker.recordDelivery(unorderedEvent) }},
		{"<nil>", unorderedEvent, func(checker *historyChecker) {
			checker.updateHistory(unorderedEvent, func(h *eventHistory) { h.isDeadLettered = true })
		}},
		{"1 events were lost, such as plain", sinkEvent, func(*historyChecker) {}},
		{"1 events were lost, such as unordered", unorderedEvent, func(checker *historyChecker) {
			checker.expectedLosses = []expectedLoss{{orderedStream, 0, checker.getElapsedMillis()}}
		}},
		{"1 events were out of order", orderedEvent, func(checker *historyChecker) { checker.recordDelivery(orderedEvent) }},
		{"1 events were duplicated", eventID{-1, 0}, func(checker *historyChecker) {
			checker.updateHistory(sinkEvent, recordStored)
		}},
		{"never sent", eventID{-1, 0}, func(checker *historyChecker) { checker.recordDelivery(eventID{9, 999}) }},
		{"duplicate deliveries", eventID{-1, 0}, func(checker *historyChecker) { checker.recordDelivery(orderedEvent) }},
		{"ms before", eventID{-1, 0}, func(checker *historyChecker) {
			checker.startedAt = checker.startedAt.Add(-2 * time.Second)
			checker.beginFault(&fault{name: killReplicaName})
			checker.recordDelivery(orderedEvent)
		}},
	} {
		checker := newHistoryChecker()
		for _, sender := range []int{sinkEvent.sender, unorderedEvent.sender, orderedEvent.sender} {
			for n := range 2 * keysPerSender {
				id := eventID{sender, n}
				if n%keysPerSender == 0 {
					checker.recordSend(id)
					checker.recordAcknowledgement(id)
				}
				if id != c.skipped && id.getStream() == sinkStream {
					checker.updateHistory(id, recordStored)
				} else if id != c.skipped {
					checker.recordDelivery(id)
				}
			}
		}
		c.corrupt(checker)
		if actual := fmt.Sprint(checker.checkInvariants()); !strings.Contains(actual, c.expected) {
			t.Errorf("actual %s, expected %s", actual, c.expected)
		}
	}
}
