package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/kafkasink-dev/sink/internal/dlq/replay"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

// PrintPreview prints the effect of a plan as text.
func PrintPreview(out io.Writer, p replay.Preview) {
	noun := "dead letter"
	if p.Action == replay.Replay {
		noun = "event"
	}
	fmt.Fprintf(out, "Would %s %s.\n", p.Action, humanize.FormatCount(p.Count, noun))
	for _, r := range p.Routes {
		line := fmt.Sprintf("  %d to %s", r.Count, r.Target)
		if r.SkipReason != "" {
			line = fmt.Sprintf("  %d skipped, because %s", r.Count, r.SkipReason)
		}
		if r.Destination != r.Target {
			line += " (failed at " + cmp.Or(r.Destination, "an unknown destination") + ")"
		}
		fmt.Fprintln(out, terminal.EscapeControlCharacters(line))
	}
	if p.HasMultipleOrigins {
		fmt.Fprintln(out, "Warning: events that failed at different destinations would all be sent to that URL.")
	}
	if p.DuplicateCount > 0 {
		fmt.Fprintf(out, "Copies of these, to be marked as duplicates: %d.\n", p.DuplicateCount)
	}
	if p.PossiblyDeliveredCount > 0 {
		fmt.Fprintf(out, "%d timed out or have no error recorded, and so may have been delivered already.\n",
			p.PossiblyDeliveredCount)
	}
}

// PrintResult prints the counts of result, which is nil for a dry run. The JSON format also includes preview.
func (p Printer) PrintResult(preview replay.Preview, result *replay.Result) error {
	if p.IsJSON {
		return printJSON(p, struct {
			Preview replay.Preview `json:"preview"`
			Result  *replay.Result `json:"result,omitempty"`
		}{preview, result})
	}
	if result != nil {
		fmt.Fprintln(p.Out, formatResult(preview.Action, result))
	}
	return nil
}

func formatResult(action replay.Action, r *replay.Result) string {
	verbs := map[replay.Action]string{replay.Replay: "Delivered", replay.Discard: "Discarded", replay.Restore: "Restored"}
	parts := []string{fmt.Sprintf("%s %d of %d", verbs[action], r.CompletedCount, r.PlannedCount)}
	for _, part := range []struct {
		count int64
		label string
	}{
		{r.QueuedCount, "queued in their Relay"},
		{r.FailedCount, "failed again"},
		{r.AlreadyResolvedCount, "already processed by another operator"},
		{r.SkippedCount + r.PlannedCount - r.CountProcessed(), "skipped"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.label))
		}
	}
	return strings.Join(parts, "; ") + "."
}
