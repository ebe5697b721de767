package dlq

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
)

// This file defines stored data, which every later release must read. docs/stored-formats.md describes it.
const (
	// ArchiveSuffix turns a dead-letter topic's name into that of its archive.
	ArchiveSuffix = ".dead-letter-archive"

	archiveStateHeader = "archive-state"
	archiveKeyHeader   = "archive-key"
)

// archiveState is what an archive record needs, besides its key, headers and value, to restore the original record.
type archiveState struct {
	Version         int   `json:"v"`
	TimestampMillis int64 `json:"timestamp"`
	LeaderEpoch     int32 `json:"epoch"`
	HasKey          bool  `json:"hasKey,omitzero"`
	// HasNullValue is needed because a null value in the archive is a tombstone.
	HasNullValue bool `json:"nullValue,omitzero"`
}

// encodeArchiveRecord returns the copy of record. Its two headers come last, so the original headers may have any name.
func encodeArchiveRecord(key string, record *kafka.Record) *cloudevent.Message {
	state, _ := json.Marshal(archiveState{ // numbers and booleans always encode
		formatVersion, record.Timestamp.UnixMilli(), record.LeaderEpoch, record.Key != nil, record.Body == nil,
	})
	headers := append(slices.Clip(record.Headers),
		cloudevent.Header{Key: []byte(archiveKeyHeader), Value: record.Key},
		cloudevent.Header{Key: []byte(archiveStateHeader), Value: state})
	archived := &cloudevent.Message{Key: []byte(key), Body: record.Body, Headers: headers}
	if archived.Body == nil {
		archived.Body = []byte{}
	}
	return archived
}

// decodeArchiveRecord returns the original record, which was at offset.
func decodeArchiveRecord(archived *cloudevent.Message, offset int64) (kafka.Record, error) {
	headerCount := len(archived.Headers) - 2
	if headerCount < 0 || string(archived.Headers[headerCount+1].Key) != archiveStateHeader {
		return kafka.Record{}, errors.New("the record's last header is not " + archiveStateHeader)
	}
	var state archiveState
	// A newer format may fail to decode, but only after its version, which is the first member.
	err := json.Unmarshal(archived.Headers[headerCount+1].Value, &state)
	if state.Version > formatVersion {
		return kafka.Record{}, newVersionError(state.Version)
	} else if err != nil {
		return kafka.Record{}, fmt.Errorf("the %s header: %w", archiveStateHeader, err)
	}
	record := kafka.Record{
		Offset: offset, LeaderEpoch: state.LeaderEpoch, Timestamp: time.UnixMilli(state.TimestampMillis),
		Headers: archived.Headers[:headerCount:headerCount],
	}
	if state.HasKey {
		record.Key = append([]byte{}, archived.Headers[headerCount].Value...)
	}
	if !state.HasNullValue {
		record.Body = archived.Body
	}
	return record, nil
}
