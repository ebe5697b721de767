package dlq

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// DeadLetter is a decoded record. A scan reuses it, so it is valid only until the visitor returns.
type DeadLetter struct {
	Position
	// Time is the record's timestamp, which is when the event was dead-lettered.
	Time  time.Time
	Key   []byte
	State State
	Cause *Cause
	// Error is knativeerrordata, decoded and with URLs redacted. The subscriber wrote it, so it is untrusted.
	Error []byte
	// Raw is the event exactly as it is stored.
	Raw cloudevent.Event

	Record *kafka.Record
}

// Relay returns the namespace/name in the deadletterrelay extension, or "". Any sender can set it.
func (l *DeadLetter) Relay() string { return string(l.Raw.Get(format.RelayExtension)) }

// RecordID returns the identity of the record.
func (l *DeadLetter) RecordID() RecordID {
	return RecordID{Position: l.Position, LeaderEpoch: l.Record.LeaderEpoch}
}

// decode sets every field of l from record, except State.
func (l *DeadLetter) decode(partition int32, record *kafka.Record, causes *causeCache) error {
	l.Position = Position{Partition: partition, Offset: record.Offset}
	l.Time, l.Key, l.Record = record.Timestamp, record.Key, record
	if err := cloudevent.Kafka.Decode(&l.Raw, &record.Message); err != nil {
		return err
	}
	text := l.Raw.Get(format.ErrorDataExtension)
	var err error
	l.Error, err = base64.StdEncoding.AppendDecode(l.Error[:0], text)
	if err != nil {
		l.Error = append(l.Error[:0], text...) // a sender may not have encoded it
	}
	causes.setDestination(l.Raw.Get(format.ErrorDestinationExtension))
	// The error texts of Knative's dispatchers and of subscribers can contain the URL.
	if len(causes.secrets) > 0 || bytes.Contains(l.Error, []byte("://")) {
		l.Error = append(l.Error[:0], redact.Text(string(causes.secrets.Redact(l.Error, len(l.Error))))...)
	}
	code, _ := strconv.Atoi(string(l.Raw.Get(format.ErrorCodeExtension))) // 0 if there is none
	l.Cause = causes.getCause(l, code)
	return nil
}
