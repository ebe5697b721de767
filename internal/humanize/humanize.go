// Package humanize formats values for messages.
package humanize

import (
	"fmt"
	"strings"
	"time"
)

// FormatCount returns "1 noun" or "n nouns".
func FormatCount[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// FormatDuration is Duration.String without zero minutes and seconds.
func FormatDuration(d time.Duration) string {
	text := d.Round(time.Microsecond).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
