package report

import (
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/operations"
)

// PrintStatus prints one row for each Relay, and for each orphaned backlog.
func (p Printer) PrintStatus(status *operations.Status) error {
	if p.IsJSON {
		return printJSON(p, status)
	}
	out := p.Out
	if len(status.Relays)+len(status.OrphanedBacklogs) == 0 {
		_, err := fmt.Fprintln(out, "There are no Relays and no orphaned backlogs.")
		return err
	}
	t := p.newTable(out, "RELAY", "BACKLOG", "WAITING", "OLDEST", "DEAD", "DEAD-LETTER SINK", "STATE")
	for _, r := range status.Relays {
		t.addRow(r.Name, r.EventCount, r.WaitingCount, formatAge(r.Oldest), r.DeadLetterCount, r.Sink, formatState(r))
	}
	if err := t.flush(); err != nil || len(status.OrphanedBacklogs) == 0 {
		return err
	}
	fmt.Fprintln(out, "\nOrphaned backlogs: no Relay reads these topics. To resume delivery, create a Relay "+
		"with that topicPrefix, and with the old name or the annotation kafkasink.dev/adopt.")
	t = p.newTable(out, "TOPIC PREFIX", "BACKLOG", "WAITING", "OLDEST", "STATE")
	for _, r := range status.OrphanedBacklogs {
		t.addRow(r.Name, r.EventCount, r.WaitingCount, formatAge(r.Oldest), r.Error)
	}
	return t.flush()
}

func formatState(r *operations.RelayStatus) string {
	switch {
	case r.Error != "":
		return r.Error
	case r.HasNoOwner:
		return "no owner replica"
	case r.Paused:
		return "paused"
	case !r.BreakerOpenedAt.IsZero():
		return "subscriber down for " + formatAge(r.BreakerOpenedAt)
	}
	return ""
}

func formatAge(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return humanize.FormatDuration(time.Since(since).Round(time.Second))
}
