// Package format defines what a Relay stores: the records of its queue and retry topics, its
// commit metadata, and the failure extensions of a dead letter. Every later release must read
// this data. docs/stored-formats.md describes it.
package format

import (
	"errors"
	"fmt"
	"time"
)

// Version is the format version that this release writes, and the highest that it reads.
const Version = 1

// ErrPaused means that stored data belongs to a newer release or another Relay. Delivery stops, and nothing is skipped.
var ErrPaused = errors.New("delivery is paused")

func newVersionError(subject string, version int) error {
	return fmt.Errorf("%w: %s has format version %d, and this release reads up to %d; run the newer release",
		ErrPaused, subject, version, Version)
}

// UnixMillis is a Unix time in milliseconds. 0 is the zero time.Time.
type UnixMillis int64

// NewUnixMillis truncates t to milliseconds.
func NewUnixMillis(t time.Time) UnixMillis {
	if t.IsZero() {
		return 0
	}
	return UnixMillis(t.UnixMilli())
}

// Time is the inverse of NewUnixMillis.
func (m UnixMillis) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m))
}
