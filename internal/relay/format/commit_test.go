package format

import (
	"errors"
	"reflect"
	"slices"
	"testing"
)

// These are stored data: every later release must decode them to these values.
func TestStoredCommits(t *testing.T) {
	noStates := map[int64]RetryState{}
	for metadata, expected := range map[string]Commit{
		"v1 id ":       {"id", nil, 7, noStates, 0},
		"v1 id AsgBAQ": {"id", []int64{7, 9, 209}, 210, noStates, 0},
		"v1 id AsgBAQ tries=AQPoB9AP hold=1799064000000": {
			"id", []int64{7, 9, 209}, 210, map[int64]RetryState{9: {3, 1000, 2000}}, 1799064000000,
		},
	} {
		if actual, err := DecodeCommit("id", 7, metadata); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%q: actual %+v and error %v, expected %+v", metadata, actual, err, expected)
		}
		if offset, actual := expected.Encode(); offset != 7 || actual != metadata {
			t.Errorf("encoded: actual %d %q, expected 7 %q", offset, actual, metadata)
		}
	}
}

func TestOnlyANewerCommitPausesDelivery(t *testing.T) {
	for _, metadata := range []string{"", "v1 other-id ", "v1 id !", "v1 id AA", "v1 id gA", "v0 id ", "vendor data"} {
		if _, err := DecodeCommit("id", 7, metadata); err == nil || errors.Is(err, ErrPaused) {
			t.Errorf("%q: actual error %v, expected one other than ErrPaused", metadata, err)
		}
	}
	if _, err := DecodeCommit("id", 7, "v2"); !errors.Is(err, ErrPaused) {
		t.Errorf("version 2: actual error %v, expected ErrPaused", err)
	}
}

func FuzzDecodeCommit(f *testing.F) {
	f.Add(int64(7), "v1 id AsgBAQ tries=AQPoB9AP hold=1799064000000")
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		expected, err := DecodeCommit("id", offset, metadata)
		if err != nil {
			return
		}
		encodedOffset, encoded := expected.Encode()
		actual, err := DecodeCommit("id", encodedOffset, encoded)
		if err != nil || encodedOffset != offset || actual.NextOffset != expected.NextOffset || actual.NextOffset < offset ||
			!slices.Equal(actual.PendingOffsets, expected.PendingOffsets) {
			t.Fatalf("round trip: actual %d %q and error %v, expected %d %q", encodedOffset, encoded, err, offset, metadata)
		}
	})
}
