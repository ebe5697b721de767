package dlq

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/kafka"
)

// These are stored data: every later release must read them like this.
var storedOutcomes = []struct{ key, value, expected string }{
	{
		"a/b+c/3/17", `{"v":1,"state":"discarded","who":"ops","when":"2027-01-04T12:00:00.5Z","why":"discard: tests"}`,
		"a/b+c 3/17 false discarded ops 1799064000500 discard: tests",
	},
	{
		"a/b+c/0/0/relay", `{"v":1,"state":"died-again","who":"Relay default/orders","when":"2027-01-04T12:00:00Z"}`,
		"a/b+c 0/0 true died-again Relay default/orders 1799064000000 ",
	},
	{
		"id/1/2", `{"v":1,"state":"delivered","who":"ops","when":"2027-01-04T12:00:00Z","epoch":0}`,
		"id 1/2 false delivered ops 1799064000000 ",
	},
}

func TestStoredOutcomesAreRead(t *testing.T) {
	for _, stored := range storedOutcomes {
		key, ok := parseKey([]byte(stored.key))
		o, err := parseOutcome([]byte(stored.value))
		actual := fmt.Sprintf("%s %s %t %s %s %d %s",
			key.topicID, key.Position, key.isFromRelay, o.State, o.Actor, o.Timestamp.UnixMilli(), o.Reason)
		if !ok || err != nil || actual != stored.expected {
			t.Errorf("actual %q (error %v), expected %q", actual, err, stored.expected)
		}
		if written, _ := json.Marshal(o); string(written) != stored.value {
			t.Errorf("written as %s, expected %s", written, stored.value)
		}
	}
	actual, expected := FormatKey(kafka.TopicID{0xfb, 0xff}, Position{3, 17}), "-_8AAAAAAAAAAAAAAAAAAA/3/17"
	if actual != expected {
		t.Errorf("key: actual %s, expected %s", actual, expected)
	}
	if o, err := parseOutcome(nil); err != nil || o.State != Unresolved {
		t.Errorf("tombstone: actual %v (error %v), expected unresolved", o, err)
	}
	actual, expected = fmt.Sprint(States), "[unresolved queued retrying delivered died-again duplicate discarded]"
	if actual != expected {
		t.Errorf("states: actual %s, expected %s", actual, expected)
	}
	for value, expected := range map[string]string{
		`{"v":2,"state":7}`: "newer release", `{"v":1,"state":"lost"}`: "not a valid outcome",
		"{}": "not a valid outcome",
	} {
		if _, err := parseOutcome([]byte(value)); !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%s: actual error %v, expected %q", value, err, expected)
		}
	}
}

func TestOutcomeAppliesOnlyToTheRecordWithItsLeaderEpoch(t *testing.T) {
	for _, state := range States {
		withEpoch := packOutcome(Outcome{Version: 1, State: state, LeaderEpoch: new(int32(0))})
		withoutEpoch := packOutcome(Outcome{Version: 1, State: state})
		actual := [3]State{withEpoch.getState(0), withEpoch.getState(1), withoutEpoch.getState(1)}
		expected := [3]State{state, "", state}
		if actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}

func FuzzOutcome(f *testing.F) {
	for _, stored := range storedOutcomes {
		f.Add([]byte(stored.key), []byte(stored.value))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if parsed, ok := parseKey(key); ok && (parsed.Partition < 0 || parsed.Offset < 0) {
			t.Errorf("%q parses as %v", key, parsed)
		}
		if o, err := parseOutcome(value); err == nil && !slices.Contains(States, o.State) {
			t.Errorf("%q parses as %v", value, o)
		}
	})
}
