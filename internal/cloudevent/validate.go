package cloudevent

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ErrTooManyExtensions means that an event exceeds Event.MaxExtensions.
var ErrTooManyExtensions = errors.New("the event has too many extension attributes")

// addAttribute validates and stores a decoded attribute.
func (e *Event) addAttribute(a Attribute) error {
	if !isValidName(a.Name) {
		return newInvalidNameError(a.Name)
	}
	if string(a.Name) == "data" {
		return errors.New(`an attribute may not be named "data": that name is reserved for the event's data`)
	}
	if !e.putAttribute(a) {
		return newDuplicateError(a.Name)
	}
	if e.MaxExtensions > 0 && len(e.extensions) > e.MaxExtensions {
		return fmt.Errorf("%w: the limit is %d", ErrTooManyExtensions, e.MaxExtensions)
	}
	return nil
}

func newInvalidNameError(name []byte) error {
	return fmt.Errorf("attribute name %.64q is not valid: "+
		"a name is one or more lower-case letters (a-z) and digits (0-9)", name)
}

func newDuplicateError(name []byte) error {
	return fmt.Errorf("%.64q occurs twice, with different values", name)
}

func isValidName(name []byte) bool {
	for _, c := range name {
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			return false
		}
	}
	return len(name) > 0
}

// validate does not check the syntax of source and dataschema, because the SDKs
// have different rules for it and clients discard a rejected event.
func (e *Event) validate() error {
	for i := specVersion; i <= eventType; i++ {
		if len(e.core[i]) == 0 {
			return fmt.Errorf("the required attribute %q is missing or empty", coreNames[i])
		}
	}
	if version := e.core[specVersion]; string(version) != "1.0" && !e.isV03() {
		return fmt.Errorf(`attribute "specversion" is %.32q: it must be 1.0 or 0.3`, version)
	}
	if t := e.core[eventTime]; t != nil && !isValidTime(t) {
		e.core[eventTime] = convertISOTime(t)
		if !isValidTime(e.core[eventTime]) {
			return fmt.Errorf(`attribute "time" is %.64q: it must be an RFC 3339 time, such as 2027-01-04T12:00:00Z`, t)
		}
	}
	return nil
}

// isValidTime is package time's check, corrected where that differs from RFC 3339:
// lower-case t and z and a leap second are valid; a one-digit hour and a decimal comma are not.
func isValidTime(text []byte) bool {
	const afterHour, seconds, afterSeconds = 13, 17, 19
	if len(text) <= afterSeconds || text[afterHour] != ':' || text[afterSeconds] == ',' {
		return false
	}
	var buf [64]byte
	normalized := append(buf[:0], text...)
	for i, c := range normalized {
		if c == 't' || c == 'z' {
			normalized[i] -= 'a' - 'A'
		}
	}
	if string(normalized[seconds:afterSeconds]) == "60" {
		normalized[seconds] = '5'
	}
	return new(time.Time).UnmarshalText(normalized) == nil
}

// isoTimePattern matches what java.time.OffsetDateTime parses: the seconds, their fraction's
// digits and the offset's minutes are optional, and the offset may have seconds.
var isoTimePattern = regexp.MustCompile(
	`(?i)^(\d{4}-\d\d-\d\dT\d\d:\d\d)(?:(:\d\d)(?:(\.\d+)|\.)?)?(Z|[+-]\d\d(?::\d\d){0,2})$`)

// convertISOTime returns the same instant in RFC 3339, which sdk-go requires, or nil.
func convertISOTime(text []byte) []byte {
	match := isoTimePattern.FindStringSubmatch(string(text))
	if match == nil {
		return nil
	}
	local, offset := match[1]+cmp.Or(match[2], ":00")+match[3], match[4]
	switch len(offset) {
	case len("+02"):
		offset += ":00"
	case len("+02:00:30"):
		instant, err := time.Parse("2006-01-02T15:04:05Z07:00:00", strings.ToUpper(local)+offset)
		if err != nil {
			return nil
		}
		return instant.UTC().AppendFormat(nil, time.RFC3339Nano)
	}
	return []byte(local + offset)
}
