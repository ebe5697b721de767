package format

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxRetryStateBytes is the largest size of one RetryState in a commit, before base64.
	MaxRetryStateBytes = 19
	// maxMetadataBytes leaves a margin below Kafka's default limit of 4,096.
	maxMetadataBytes = 4000
	// retryStateFieldCount counts an index into PendingOffsets, and the fields of RetryState.
	retryStateFieldCount = 4
)

var errInvalidMetadata = errors.New("the commit metadata was not written by a Relay")

// Commit is the consumer group commit of one partition. Records complete in any order, so it lists the pending ones.
type Commit struct {
	TopicID string
	// PendingOffsets were read and are not acknowledged. They are ascending, and below NextOffset.
	PendingOffsets []int64
	// NextOffset is the first offset that was never read.
	NextOffset int64
	// RetryStates has the pending offsets that wait in their partition for a retry.
	RetryStates     map[int64]RetryState
	BreakerOpenedAt UnixMillis
}

// RetryState replaces State for a failed record that is not rewritten to the retry topic.
type RetryState struct {
	AttemptCount          int
	FirstAttemptAt, DueAt UnixMillis
}

// Encode returns the lowest unacknowledged offset, and the metadata that describes the later ones.
func (c Commit) Encode() (offset int64, metadata string) {
	offsets := append(slices.Clip(c.PendingOffsets), c.NextOffset)
	var deltas, retryFields []int64
	for i, next := range offsets[1:] {
		deltas = append(deltas, next-offsets[i])
	}
	metadata = fmt.Sprintf("v%d %s %s", Version, c.TopicID, encodeVarints(deltas))
	for i, pendingOffset := range c.PendingOffsets {
		// The tracker reserves space for each state, except right after ordering was enabled.
		// A restart then resets the attempt count of those that do not fit.
		stateCount := len(retryFields)/retryStateFieldCount + 1
		if s, ok := c.RetryStates[pendingOffset]; ok && len(metadata)+stateCount*MaxRetryStateBytes*4/3 < maxMetadataBytes {
			retryFields = append(retryFields, int64(i), int64(s.AttemptCount), int64(s.FirstAttemptAt), int64(s.DueAt))
		}
	}
	if retryFields != nil {
		metadata += " tries=" + encodeVarints(retryFields)
	}
	if c.BreakerOpenedAt != 0 {
		metadata += fmt.Sprint(" hold=", c.BreakerOpenedAt)
	}
	return offsets[0], metadata
}

// DecodeCommit is the inverse of Commit.Encode. An error other than ErrPaused means that
// the commit is invalid, and that reading must start at the oldest record.
func DecodeCommit(topicID string, offset int64, metadata string) (Commit, error) {
	fields := strings.Split(metadata, " ")
	digits, hasPrefix := strings.CutPrefix(fields[0], "v")
	version, err := strconv.Atoi(digits)
	switch {
	case hasPrefix && err == nil && version > Version:
		return Commit{}, newVersionError("a commit", version)
	case !hasPrefix || version != Version || len(fields) < 3 || offset < 0:
		return Commit{}, errInvalidMetadata
	case fields[1] != topicID:
		return Commit{}, fmt.Errorf("commit metadata has topic ID %.64q, expected %q: the topic was recreated",
			fields[1], topicID)
	}
	c := Commit{TopicID: topicID, NextOffset: offset, RetryStates: map[int64]RetryState{}}
	deltas, isValid := decodeVarints(fields[2])
	for _, delta := range deltas {
		if delta == 0 || delta > math.MaxInt64-c.NextOffset {
			return Commit{}, errInvalidMetadata
		}
		c.PendingOffsets, c.NextOffset = append(c.PendingOffsets, c.NextOffset), c.NextOffset+delta
	}
	for _, field := range fields[3:] {
		isValid = isValid && c.decodeField(field)
	}
	if !isValid {
		return Commit{}, errInvalidMetadata
	}
	return c, nil
}

func (c *Commit) decodeField(field string) (isValid bool) {
	switch name, value, _ := strings.Cut(field, "="); name {
	case "hold":
		openedAt, err := strconv.ParseUint(value, 10, 63)
		c.BreakerOpenedAt = UnixMillis(openedAt)
		return err == nil
	case "tries":
		numbers, isValid := decodeVarints(value)
		for n := range slices.Chunk(numbers, retryStateFieldCount) {
			if len(n) < retryStateFieldCount || n[0] >= int64(len(c.PendingOffsets)) || n[1] > math.MaxInt32 {
				return false
			}
			c.RetryStates[c.PendingOffsets[n[0]]] = RetryState{int(n[1]), UnixMillis(n[2]), UnixMillis(n[3])}
		}
		return isValid
	}
	return false
}

func encodeVarints(numbers []int64) string {
	var encoded []byte
	for _, n := range numbers {
		encoded = binary.AppendUvarint(encoded, uint64(n))
	}
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func decodeVarints(text string) (numbers []int64, isValid bool) {
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	for len(encoded) > 0 {
		n, size := binary.Uvarint(encoded)
		if size <= 0 || n > math.MaxInt64 {
			return nil, false
		}
		numbers, encoded = append(numbers, int64(n)), encoded[size:]
	}
	return numbers, err == nil
}
