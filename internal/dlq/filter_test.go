package dlq

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2027, 1, 5, 10, 0, 0, 0, time.FixedZone("", 3600))
	for text, expected := range map[string]string{
		"90m": "01-05 07:30", "2d": "01-03 09:00", "08:15": "01-05 07:15", "2027-01-04": "01-03 23:00",
		"2027-01-04 12:30:00": "01-04 11:30", "2027-01-04t12:30z": "01-04 12:30",
		"2027-01-04T12:30:00.5-02:00": "01-04 14:30", "90": "", "-1h": "", "04/01/2027": "",
	} {
		actual, err := ParseTime(text, now)
		if (err != nil) != (expected == "") || err == nil && actual.UTC().Format("01-02 15:04") != expected {
			t.Errorf("%s: actual %s (error %v), expected %q", text, actual, err, expected)
		}
	}
}
