package cloudevent

import (
	"bytes"
	"net/url"
	"regexp"
	"unicode/utf8"
)

var quotedPairPattern = regexp.MustCompile(`\\(.)`)

// percentDecode unquotes a header's value, and then decodes it once. A value that is not valid
// percent-encoded UTF-8, such as "50%", comes from a sender that does not encode, and is not changed.
func percentDecode(value []byte) []byte {
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		value = quotedPairPattern.ReplaceAll(value[1:len(value)-1], []byte("$1"))
	}
	if bytes.IndexByte(value, '%') >= 0 {
		if text, err := url.PathUnescape(string(value)); err == nil && utf8.ValidString(text) {
			return []byte(text)
		}
	}
	return value
}

// percentEncode encodes exactly the characters that the HTTP binding specifies. net/url encodes more.
func (a *arena) percentEncode(value []byte) []byte {
	const digits = "0123456789ABCDEF"
	start := len(*a)
	for _, c := range value {
		if c <= ' ' || c >= 0x7f || c == '"' || c == '%' {
			*a = append(*a, '%', digits[c>>4], digits[c&0xf])
		} else {
			*a = append(*a, c)
		}
	}
	return a.sliceFrom(start)
}
