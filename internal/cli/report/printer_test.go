package report

import (
	"strings"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/dlq"
)

func TestTimesArePrintedInTheUsersZone(t *testing.T) {
	timestamp := time.Unix(1799064000, 0)
	details := []dlq.Detail{{Time: timestamp, History: []dlq.Outcome{{Timestamp: timestamp.UTC()}}}}
	for isJSON, expectedParts := range map[bool][]string{
		false: {"(JST)", "  2027-01-04 21:00:00\n", "\n  2027-01-04 21:00:00  "},
		true:  {`"time": "2027-01-04T21:00:00+09:00"`, `"when": "2027-01-04T12:00:00Z"`},
	} {
		var actual strings.Builder
		printer := Printer{Out: &actual, IsJSON: isJSON, Location: time.FixedZone("JST", 9*3600)}
		if err := printer.PrintDetails(details); err != nil {
			t.Fatal(err)
		}
		for _, expected := range expectedParts {
			if !strings.Contains(actual.String(), expected) {
				t.Errorf("actual %q, expected %q in it", &actual, expected)
			}
		}
	}
}
