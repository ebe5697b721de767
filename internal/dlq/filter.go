package dlq

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/cloudevent/filter"
)

// Filter selects dead letters. All of its fields that are set must match, each with any of its values.
type Filter struct {
	// Causes are IDs, or their first four characters or more.
	Causes []string
	// Relays are namespace/name, or only the name.
	Relays              []string
	Types, Sources, IDs []string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	// SQL is a CloudEvents SQL expression.
	SQL string
	// Text must occur in an attribute, the data or the error, ignoring case.
	Text string
	// States defaults to Unresolved.
	States []State
	// Position, if set, is the only record to read.
	Position *Position
}

// Validate returns an error if a field is invalid.
func (f Filter) Validate() error {
	_, err := f.Compile()
	return err
}

func (f Filter) validateValues() error {
	fields := map[string][]string{"relay": f.Relays, "type": f.Types, "source": f.Sources, "id": f.IDs}
	for name, values := range fields {
		if slices.Contains(values, "") {
			return fmt.Errorf("the %s filter has an empty value", name)
		}
	}
	for _, id := range f.Causes {
		if len(id) < 4 || strings.Trim(id, "0123456789abcdef") != "" {
			return fmt.Errorf("cause ID %q is invalid: must be at least four lowercase hexadecimal digits", id)
		}
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return fmt.Errorf("since, %s, is not before until, %s",
			f.Since.Format(time.RFC3339), f.Until.Format(time.RFC3339))
	}
	return nil
}

// Compile returns the filter's predicate, which ignores At.
func (f Filter) Compile() (func(*DeadLetter) bool, error) {
	if err := f.validateValues(); err != nil {
		return nil, err
	}
	matchesSQL := func(*cloudevent.Event) bool { return true }
	if f.SQL != "" {
		var err error
		if matchesSQL, err = filter.CompileSQL(f.SQL); err != nil {
			return nil, err
		}
	}
	if f.States == nil {
		f.States = []State{Unresolved}
	}
	text := bytes.ToLower([]byte(f.Text))
	return func(l *DeadLetter) bool {
		return f.matchesFields(l) && (len(text) == 0 || l.containsText(text)) && matchesSQL(&l.Raw)
	}, nil
}

func (f *Filter) matchesFields(l *DeadLetter) bool {
	matchesAttribute := func(name string, values []string) bool {
		return matchesAny(values, func(value string) bool { return string(l.Raw.Get(name)) == value })
	}
	matchesCause := func(id string) bool { return strings.HasPrefix(l.Cause.ID, id) }
	matchesRelay := func(name string) bool { return l.Relay() == name || strings.HasSuffix(l.Relay(), "/"+name) }
	return slices.Contains(f.States, l.State) &&
		!l.Time.Before(f.Since) && (f.Until.IsZero() || l.Time.Before(f.Until)) &&
		matchesAny(f.Causes, matchesCause) && matchesAny(f.Relays, matchesRelay) &&
		matchesAttribute("type", f.Types) && matchesAttribute("source", f.Sources) && matchesAttribute("id", f.IDs)
}

// matchesAny is true if values is empty, because an unset field matches every dead letter.
func matchesAny(values []string, matches func(string) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, matches)
}

func (l *DeadLetter) containsText(lowercase []byte) bool {
	isInValue := func(value []byte) bool { return bytes.Contains(bytes.ToLower(value), lowercase) }
	for a := range l.Raw.Attributes() {
		if isInValue(a.Value) {
			return true
		}
	}
	return isInValue(l.Error) || isInValue(l.Raw.Data())
}

// ParseTime parses an age, such as 90m or 7d, or a date or time, which is in the
// zone of now unless it specifies one. It returns the zero time for an empty text.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	dateTime := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	if strings.Index(dateTime, ":") == len("15") {
		dateTime = now.Format("2006-01-02T") + dateTime
	}
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, dateTime, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(
		"%q is not a valid time: use a format such as 90m, 7d, 14:30, 2027-01-04 or 2027-01-04T14:30:00Z", text)
}
