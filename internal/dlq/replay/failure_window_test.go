package replay

import (
	"errors"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

func TestFailureLimits(t *testing.T) {
	const maxFailures = 2
	for name, test := range map[string]struct {
		results             string // s is a success, f is a failure, and c is a failed canary
		expectedAbortReason string
	}{
		"below the limit":       {"sfs", ""},
		"at the limit":          {"sfsf", "2 of the last 4 events failed"},
		"aborted only once":     {"fff", "2 of the last 2 events failed"},
		"failed canary":         {"c", "a canary failed"},
		"at the window's start": {"f" + strings.Repeat("s", 98) + "f", "2 of the last 100 events failed"},
		"older than the window": {"f" + strings.Repeat("s", 99) + "f", ""},
	} {
		window, actual := newFailureWindow(), ""
		for _, result := range test.results {
			state, failure := dlq.Unresolved, errors.New("500")
			if result == 's' {
				state, failure = dlq.Delivered, nil
			}
			actual += window.recordResult(&replayTask{isCanary: result == 'c'}, state, failure, maxFailures)
		}
		assertEqual(t, name, actual, test.expectedAbortReason)
		assertEqual(t, name+": allowsKey", window.allowsKey(""), test.expectedAbortReason == "")
	}
}

func TestOnlyAnUnresolvedFailureBlocksItsKey(t *testing.T) {
	for state, expected := range map[dlq.State]bool{dlq.Unresolved: false, dlq.Retrying: true, dlq.FailedAgain: true} {
		window := newFailureWindow()
		window.recordResult(&replayTask{key: "a"}, state, errors.New("500"), DefaultLimits.MaxFailures)
		assertEqual(t, string(state)+": same key", window.allowsKey("a"), expected)
		assertEqual(t, string(state)+": other key", window.allowsKey("b"), true)
	}
}
