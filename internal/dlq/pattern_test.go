package dlq

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode"
)

func getPattern(text string) string {
	return string(normalizeErrorText(nil, []byte(text), []byte("my-event")))
}

// Cause IDs depend on these patterns, and users store the IDs in tickets and scripts.
func TestPatterns(t *testing.T) {
	for text, expected := range map[string]string{
		"order 4711 not found\n":                       "order * not found",
		`{"error":"db down","id":"req-8f3a"}`:          `{"error":"db down","id":"req-*"}`,
		"dial tcp 10.0.0.7:8080: connection refused":   "dial tcp *: connection refused",
		"at 2027-01-04T12:00:00.123+02:00, after 1.5s": "at *, after *",
		"Mon, 04 Jan 2027 12:00:00 GMT":                "* GMT",
		"pod orders-7d9f8b-xkcdq is gone":              "pod orders-* is gone",
		"no user jane@example.com.":                    "no user *.",
		"":                                             "",
		"balance is -12.50":                            "balance is *",
		"残高：-12":                                       "残高：*",
		"event my-event: NullPointerException":         "event *: NullPointerException",
		"\x1b[31mred\x00\t\ttext\u202e":                "[* text",
		"データベース接続エラー 42":                               "データベース接続エラー *",
	} {
		if actual := getPattern(text); actual != expected {
			t.Errorf("%q: actual %q, expected %q", text, actual, expected)
		}
	}
}

func TestManyIDsOfOneFormatHaveOnePattern(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	generateHex := func(n int) string { return fmt.Sprintf("%016x", random.Uint64())[:n] }
	for name, generateID := range map[string]func() string{
		"UUID": func() string {
			return strings.Join([]string{generateHex(8), generateHex(4), generateHex(4), generateHex(4), generateHex(12)}, "-")
		},
		"hex":    func() string { return generateHex(6) },
		"HEX":    func() string { return strings.ToUpper(generateHex(8)) },
		"number": func() string { return fmt.Sprint(random.NormFloat64() * 1e3) },
		"time": func() string {
			return time.Unix(random.Int64N(2e9), random.Int64N(1e9)).UTC().Format(time.RFC3339Nano)
		},
		"date": func() string { return time.Unix(random.Int64N(2e9), 0).UTC().Format(time.RFC1123Z) },
		"IPv6": func() string { return "fd00:" + generateHex(4) + ":" + generateHex(4) + ":" + generateHex(4) },
		"base62": func() string {
			encoded := base64.RawURLEncoding.EncodeToString(fmt.Append(nil, generateHex(16), random.Uint32()))
			return "cus_" + strings.NewReplacer("-", "a", "_", "B").Replace(encoded)
		},
	} {
		for range 20000 {
			text := "no row " + generateID() + " in stock"
			actual, expected := strings.Replace(getPattern(text), "cus_", "", 1), "no row * in stock"
			if actual != expected {
				t.Fatalf("%s: %q: actual %q, expected %q", name, text, actual, expected)
			}
		}
	}
}

func FuzzPattern(f *testing.F) {
	f.Add([]byte("a-1-b: \x1b 12:00, -3 x@y.z"), []byte("my-event"))
	f.Fuzz(func(t *testing.T, text, id []byte) {
		actual := string(normalizeErrorText([]byte("1 "), text, id))
		if len(actual) > maxPatternBytes || strings.ContainsAny(actual, "0123456789") ||
			strings.ContainsFunc(actual, unicode.IsControl) {
			t.Errorf("%q: actual %q, expected a short pattern without digits or control characters", text, actual)
		}
	})
}
