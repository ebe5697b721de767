package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kafkasink-dev/sink/internal/terminal"
)

// maxBufferedRows bounds the rows that a table buffers to align its columns.
const maxBufferedRows = 1000

type table struct {
	out      *tabwriter.Writer
	location *time.Location
	rowCount int
}

func (p Printer) newTable(out io.Writer, headings ...any) *table {
	t := &table{out: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), location: p.Location}
	if headings != nil {
		t.addRow(headings...)
	}
	return t
}

func (t *table) addRow(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if timestamp, isTime := cell.(time.Time); isTime {
			cell = timestamp.In(t.location).Format(time.DateTime)
		}
		texts[i] = cmp.Or(terminal.EscapeControlCharacters(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
	t.rowCount++
	if t.rowCount%maxBufferedRows == 0 {
		_ = t.flush() // the final flush returns a write error
	}
}

func (t *table) flush() error { return t.out.Flush() }

func truncateText(text string, maxRuneCount int) string {
	if runes := []rune(strings.TrimSpace(text)); len(runes) > maxRuneCount {
		return string(runes[:maxRuneCount-1]) + "…"
	}
	return strings.TrimSpace(text)
}

func formatStatusCode(status int) string {
	if status == 0 {
		return ""
	}
	return fmt.Sprint(status)
}
