package cloudevent

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"unicode/utf8"
)

// toUTF8 returns text as UTF-8. Text that is not valid UTF-8 is decoded as
// Latin-1, which Java clients use in headers.
func (a *arena) toUTF8(text []byte) []byte {
	if text != nil && utf8.Valid(text) {
		return text
	}
	start := len(*a)
	for _, c := range text {
		*a = utf8.AppendRune(*a, rune(c))
	}
	return a.sliceFrom(start)
}

// toLowerCase returns name itself if it has no uppercase letter.
func (a *arena) toLowerCase(name []byte) []byte {
	if !slices.ContainsFunc(name, func(c byte) bool { return 'A' <= c && c <= 'Z' }) {
		return name
	}
	lower := a.copyBytes(name)
	for i, c := range lower {
		lower[i] = toLower(c)
	}
	return lower
}

// unquoteString returns the bytes of a JSON string. It preserves invalid UTF-8, which sdk-go
// sends for binary data and the decoder would replace. An unpaired surrogate, as in a
// truncated JavaScript or Java string, becomes U+FFFD.
func (a *arena) unquoteString(quoted jsontext.Value) []byte {
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	start := len(*a)
	var segment []byte
	for len(text) > 0 {
		valid := getValidUTF8Prefix(text)
		segment = append(append(append(segment[:0], '"'), valid...), '"')
		*a, _ = jsontext.AppendUnquote(*a, segment) // it fails only for an unpaired surrogate, which it replaces
		invalidEnd := min(len(valid)+1, len(text))
		*a, text = append(*a, text[len(valid):invalidEnd]...), text[invalidEnd:]
	}
	return a.sliceFrom(start)
}

// getValidUTF8Prefix returns text up to its first byte that is not UTF-8.
func getValidUTF8Prefix(text []byte) []byte {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return text[:i]
		}
		i += size
	}
	return text
}

// getMediaType returns a content type without its parameters.
func getMediaType(contentType []byte) []byte {
	t, _, _ := bytes.Cut(contentType, []byte(";"))
	return bytes.TrimSpace(t)
}

func isEnvelope(contentType []byte) bool {
	return hasPrefixFold(getMediaType(contentType), "application/cloudevents")
}

func isJSON(contentType []byte) bool {
	t := getMediaType(contentType)
	suffix := t[max(0, len(t)-len("/json")):]
	return equalFold(suffix, "/json") || equalFold(suffix, "+json")
}

// equalFold compares with lower-case ASCII. bytes.EqualFold would also match
// non-ASCII case variants, such as the long s.
func equalFold(text []byte, lower string) bool {
	return len(text) == len(lower) && hasPrefixFold(text, lower)
}

func hasPrefixFold(text []byte, lower string) bool {
	if len(text) < len(lower) {
		return false
	}
	for i := range len(lower) {
		if toLower(text[i]) != lower[i] {
			return false
		}
	}
	return true
}

func toLower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
