// Package redact removes credentials from URLs before they reach logs, records, status or a terminal.
package redact

import (
	"log/slog"
	"net/url"
	"regexp"
	"strings"
)

// Placeholder replaces each secret value.
const Placeholder = "REDACTED"

// urlPattern matches a URL up to the delimiters that error messages and markup use.
var urlPattern = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+._-]*://[^\s"<>]+`)

// URL returns address without its user information and fragment, and with each query value replaced.
// It works on the text, so that it also accepts a URL that does not parse.
func URL(address string) string {
	address, _, _ = strings.Cut(address, "#")
	address, query, hasQuery := strings.Cut(address, "?")
	if scheme, rest, ok := strings.Cut(address, "//"); ok {
		authority, _, _ := strings.Cut(rest, "/")
		address = scheme + "//" + rest[strings.LastIndexByte(authority, '@')+1:]
	}
	if !hasQuery {
		return address
	}
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		// A parameter without a value can be a token, and so can base64 text that ends with padding.
		if name, value, _ := strings.Cut(parameter, "="); strings.Trim(value, "=") != "" {
			parameters[i] = name + "=" + Placeholder
		} else if parameter != "" {
			parameters[i] = Placeholder
		}
	}
	return address + "?" + strings.Join(parameters, "&")
}

// IsRedacted reports whether a query value of u was redacted, which makes u unusable.
func IsRedacted(u *url.URL) bool { return strings.Contains(u.RawQuery, Placeholder) }

// Text applies URL to each absolute URL in text.
func Text(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlPattern.ReplaceAllStringFunc(text, func(match string) string {
		address := strings.TrimRight(match, `\'.,:;)`)
		return URL(address) + match[len(address):]
	})
}

// LogAttribute is a slog ReplaceAttr function that applies Text to messages, strings and errors.
func LogAttribute(_ []string, attribute slog.Attr) slog.Attr {
	switch value := attribute.Value; value.Kind() {
	case slog.KindString:
		attribute.Value = slog.StringValue(Text(value.String()))
	case slog.KindAny:
		if err, ok := value.Any().(error); ok {
			attribute.Value = slog.StringValue(Text(err.Error()))
		}
	default:
	}
	return attribute
}
