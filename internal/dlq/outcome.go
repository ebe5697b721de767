package dlq

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// This file defines stored data, which every later release must read. docs/stored-formats.md describes it.
const (
	// OutcomesSuffix turns a dead-letter topic's name into that of its outcomes topic, and of the group that locks it.
	OutcomesSuffix = ".outcomes"
	formatVersion  = 1
	// relayKeySuffix gives the Relay's outcome a separate key. The operator's "queued"
	// record can be written later, and compaction would otherwise keep only that one.
	relayKeySuffix = "/relay"
	maxReasonBytes = 1024
)

// State is a dead letter's state.
type State string

// The states. All but the first count as resolved.
const (
	Unresolved State = "unresolved"
	Queued     State = "queued"
	Retrying   State = "retrying"
	Delivered  State = "delivered"
	// FailedAgain means that a newer dead letter represents the event.
	FailedAgain State = "died-again"
	// Duplicate means that it was not sent, because an identical dead letter was.
	Duplicate State = "duplicate"
	Discarded State = "discarded"
)

// States lists every State.
var States = []State{Unresolved, Queued, Retrying, Delivered, FailedAgain, Duplicate, Discarded}

// isOpen reports whether the event has not reached a final state, so that its dead letter may be needed.
func (s State) isOpen() bool { return s == Unresolved || s == Queued || s == Retrying }

// Outcome is one change of a dead letter's state. A failed replay and a restore make it Unresolved.
type Outcome struct {
	// Version is 0 for a tombstone.
	Version   int       `json:"v"`
	State     State     `json:"state"`
	Actor     string    `json:"who"`
	Timestamp time.Time `json:"when"`
	Reason    string    `json:"why,omitempty"`
	// LeaderEpoch is that of the dead letter's record. Without it, the outcome applies to any record at its position.
	LeaderEpoch *int32 `json:"epoch,omitzero"`
}

func (o Outcome) appliesTo(id RecordID) bool {
	return o.LeaderEpoch == nil || *o.LeaderEpoch == id.LeaderEpoch
}

// parseOutcome rejects an unknown state, because a dead letter that is treated as unresolved is sent again.
func parseOutcome(value []byte) (o Outcome, err error) {
	if value == nil {
		return Outcome{State: Unresolved}, nil
	}
	// A newer format may fail to decode, but only after its version, which is the first member.
	err = json.Unmarshal(value, &o)
	switch {
	case o.Version > formatVersion:
		err = newVersionError(o.Version)
	case err == nil && (o.Version < 1 || !slices.Contains(States, o.State)):
		err = fmt.Errorf("%.100q is not a valid outcome", value)
	}
	return o, err
}

func newVersionError(version int) error {
	return fmt.Errorf("it has format version %d, and this release reads up to %d; run the newer release",
		version, formatVersion)
}

// firstPartition is the only one that the outcomes topic and the archive use, which keeps their records in order.
var firstPartition = producer.Target{Partition: 0}

// AddOutcome adds o to batch, with the current time.
func AddOutcome(batch *producer.Batch, writer *producer.Writer, key string, o Outcome) error {
	o.Version, o.Timestamp = formatVersion, time.Now().UTC().Truncate(time.Millisecond)
	o.Reason = o.Reason[:min(len(o.Reason), maxReasonBytes)]
	value, err := json.Marshal(o, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return batch.Add(writer, &cloudevent.Message{Key: []byte(key), Body: value}, firstPartition)
}

// AddRelayTombstone adds a record to batch that deletes the Relay's outcome for key.
func AddRelayTombstone(batch *producer.Batch, writer *producer.Writer, key string) error {
	return batch.Add(writer, &cloudevent.Message{Key: []byte(key + relayKeySuffix)}, firstPartition)
}

// RelayOutcomeWriter records the results of a Relay's replayed events.
type RelayOutcomeWriter struct {
	writer *producer.Writer
	actor  string
}

// NewRelayOutcomeWriter returns a writer that connects on first use.
func NewRelayOutcomeWriter(deadLetters *admin.Topic, actor string, writeTimeout time.Duration) *RelayOutcomeWriter {
	topic := deadLetters.Client().NewTopic(deadLetters.Name+OutcomesSuffix, nil)
	return &RelayOutcomeWriter{producer.NewWriter(topic, producer.WriterOptions{WriteTimeout: writeTimeout}), actor}
}

// RecordOutcome calls done once, after the topic lookup and at most the write timeout. It never blocks.
func (w *RelayOutcomeWriter) RecordOutcome(
	key string, leaderEpoch *int32, state State, reason string, done func(error),
) {
	writeOutcome := func() {
		var batch producer.Batch
		outcome := Outcome{State: state, Actor: w.actor, Reason: reason, LeaderEpoch: leaderEpoch}
		if err := AddOutcome(&batch, w.writer, key+relayKeySuffix, outcome); err != nil {
			done(err)
			return
		}
		batch.Submit(func(_ producer.Position, err error) { done(err) })
	}
	if topic := w.writer.Topic(); len(topic.State().Leaders) > 0 {
		writeOutcome()
	} else {
		go func() {
			topic.WaitForTopic(context.Background())
			writeOutcome()
		}()
	}
}
