// Package terminal escapes untrusted text and draws progress bars.
package terminal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
)

// EscapeControlCharacters replaces characters that can control a terminal or reorder its text with Go escapes.
func EscapeControlCharacters(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return b.String()
}

// progressBarDelay prevents a bar from flickering during a short operation.
const progressBarDelay = 300 * time.Millisecond

// Progress is a bar on standard error, if that is a terminal, with lines above it.
type Progress struct {
	Out        io.Writer
	IsTerminal bool

	mu        sync.Mutex
	label     string
	startedAt time.Time
	bar       *progressbar.ProgressBar
}

// Update shows the progress of the labelled operation. A negative totalCount means that it is unknown.
func (p *Progress) Update(label string, completedCount, totalCount int64) {
	if !p.IsTerminal || totalCount == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if label != p.label {
		p.clearBar()
		p.label, p.startedAt, p.bar = label, time.Now(), nil
	}
	if p.bar == nil && time.Since(p.startedAt) > progressBarDelay {
		p.bar = progressbar.NewOptions64(totalCount,
			progressbar.OptionSetWriter(p.Out), progressbar.OptionSetDescription(label),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetWidth(30),
			progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	if p.bar != nil {
		_ = p.bar.Set64(completedCount) // a failed write to the terminal cannot be reported
	}
}

// Printf prints a line with escaped control characters, and clears the bar first.
func (p *Progress) Printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clearBar()
	fmt.Fprintln(p.Out, EscapeControlCharacters(fmt.Sprintf(format, args...)))
}

// Finish removes the bar.
func (p *Progress) Finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clearBar()
	p.label, p.bar = "", nil
}

func (p *Progress) clearBar() {
	if p.bar != nil {
		_ = p.bar.Clear() // a failed write to the terminal cannot be reported
	}
}
