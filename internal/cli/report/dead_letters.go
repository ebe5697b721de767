package report

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

// PrintCauses prints one row for each cause, and no table if there are none.
func (p Printer) PrintCauses(causes []*dlq.CauseGroup) error {
	if p.IsJSON {
		return printJSON(p, causes)
	} else if len(causes) == 0 {
		return nil
	}
	t := p.newTable(p.Out,
		"CAUSE", "COUNT", "CODE", "DESTINATION", "ERROR", p.appendZone("FIRST"), "LAST", "TYPES", "SAMPLE")
	for _, g := range causes {
		pattern := g.Pattern
		if g.Destination == "" && g.Code == 0 {
			pattern = cmp.Or(pattern, "(none recorded, as after a timeout)")
		}
		t.addRow(g.ID, g.Count, formatStatusCode(g.Code), truncateText(g.Destination, 100), truncateText(pattern, 100),
			g.First, g.Last, truncateText(strings.Join(g.Types, ","), 80), truncateText(g.Sample.ID, 60))
	}
	return t.flush()
}

// StartList returns the functions that stream a list of dead letters.
func (p Printer) StartList() (printEntry func(dlq.Entry) error, finishList func() error) {
	buffered := bufio.NewWriter(p.Out)
	if p.IsJSON {
		encoder := p.newEncoder(buffered)
		beginErr := encoder.WriteToken(jsontext.BeginArray)
		return func(e dlq.Entry) error { return json.MarshalEncode(encoder, e) },
			func() error { return cmp.Or(beginErr, encoder.WriteToken(jsontext.EndArray), buffered.Flush()) }
	}
	t := p.newTable(buffered)
	return func(e dlq.Entry) error {
		if t.rowCount == 0 {
			t.addRow(p.appendZone("DEAD-LETTERED"), "ID", "TYPE", "SOURCE", "STATE", "CAUSE", "CODE", "ERROR")
		}
		t.addRow(e.Time, e.ID, truncateText(e.Type, 60), truncateText(e.Source, 60),
			e.State, e.Cause, formatStatusCode(e.Code), truncateText(e.Error, 80))
		return nil
	}, func() error { return cmp.Or(t.flush(), buffered.Flush()) }
}

// PrintDetails prints each dead letter with its attributes, error, data and outcomes.
func (p Printer) PrintDetails(details []dlq.Detail) error {
	if p.IsJSON {
		return printJSON(p, details)
	}
	out := p.Out
	for i, d := range details {
		if i > 0 {
			fmt.Fprintln(out)
		}
		t := p.newTable(out, "Dead letter", fmt.Sprintf("partition %d, offset %d", d.Partition, d.Offset))
		t.addRow("State", d.State)
		t.addRow(p.appendZone("Dead-lettered"), d.Time)
		t.addRow("Cause", d.Cause)
		for _, a := range d.Attributes {
			if a.Name != format.ErrorDataExtension {
				t.addRow("  "+a.Name, a.Value)
			}
		}
		if err := t.flush(); err != nil {
			return err
		}
		printSection(out, "Error", d.Error)
		printSection(out, "Data", d.Data)
		printSection(out, "Data, in base64", base64.StdEncoding.EncodeToString(d.DataBase64))
		if len(d.History) > 0 {
			fmt.Fprintln(out, "Outcome history")
		}
		for _, o := range d.History {
			t.addRow("  "+o.Timestamp.In(p.Location).Format(time.DateTime), o.State, o.Actor, o.Reason)
		}
		if err := t.flush(); err != nil {
			return err
		}
	}
	return nil
}

func printSection(out io.Writer, title, text string) {
	if text != "" {
		fmt.Fprintln(out, title)
	}
	for line := range strings.Lines(text) {
		fmt.Fprintln(out, " ", terminal.EscapeControlCharacters(strings.TrimRight(line, "\r\n")))
	}
}

// FormatSkipNotices returns a notice for each category of records that a scan has skipped.
func FormatSkipNotices(t dlq.Totals) (notices []string) {
	if t.ArchiveError != "" {
		notices = append(notices, "dead letters that only the archive contains are missing: "+t.ArchiveError)
	}
	if t.InvalidRecordCount > 0 {
		notices = append(notices, fmt.Sprintf("skipped %s that are not valid CloudEvents; the first is at %s",
			humanize.FormatCount(t.InvalidRecordCount, "record"), t.FirstInvalidRecord))
	}
	if t.TombstoneCount > 0 {
		notices = append(notices, "skipped "+humanize.FormatCount(t.TombstoneCount, "tombstone"))
	}
	if t.GapCount > 0 {
		notices = append(notices, fmt.Sprintf("skipped %s with no record, as after compaction or a transaction",
			humanize.FormatCount(t.GapCount, "offset")))
	}
	return notices
}
