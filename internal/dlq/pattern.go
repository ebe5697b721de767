package dlq

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxPatternBytes is well below the 768 bytes at which Knative truncates a text, so that
	// IDs of different lengths do not cause different endings of the same long text.
	maxPatternBytes = 256
	wildcard        = '*'
	// tokenSeparators may occur inside one ID, number, address or time.
	tokenSeparators = "-_.:/+=@"
)

// normalizeErrorText returns text, in the memory of dst, with one wildcard for each variable
// value, and one space for each sequence of white space and control characters.
// Regular expressions would take ten times as long as the rest of a scan.
func normalizeErrorText(dst, text, eventID []byte) []byte {
	dst = dst[:0]
	for rest := text; len(rest) > 0 && len(dst) < maxPatternBytes; {
		token := rest[:getTokenLength(rest)]
		switch {
		case len(token) == 0:
			r, size := utf8.DecodeRune(rest)
			rest = rest[size:]
			if unicode.IsGraphic(r) && !unicode.IsSpace(r) {
				dst = utf8.AppendRune(dst, r)
			} else if len(dst) > 0 && dst[len(dst)-1] != ' ' {
				dst = append(dst, ' ')
			}
			continue
		case len(eventID) >= 6 && bytes.HasPrefix(rest, eventID) &&
			getTokenLength(rest[len(eventID):]) == 0 && !hasDigit(eventID):
			token = eventID
		case !isVariableToken(token) && !bytes.HasPrefix(rest[len(token):], []byte("@")):
			dst, rest = append(dst, token...), rest[len(token):]
			continue
		}
		dst, rest = appendWildcard(dst), skipJoinedTokens(rest[len(token):])
	}
	return bytes.TrimRight(dst[:min(len(dst), maxPatternBytes)], " ")
}

// appendWildcard also replaces a suffix of dst that is part of the same value: a sign,
// an earlier wildcard, or a segment of a hexadecimal ID that has no digit.
func appendWildcard(dst []byte) []byte {
	for {
		prefix := bytes.TrimRight(dst, tokenSeparators+", ")
		separator := dst[len(prefix):]
		lastToken := prefix[len(bytes.TrimRightFunc(prefix, isTokenRune)):]
		switch {
		case bytes.HasSuffix(prefix, []byte{wildcard}) && len(separator) <= 2:
			return dst[:len(prefix)]
		case bytes.HasSuffix(separator, []byte("-")) && (len(separator) > 1 || len(lastToken) == 0):
			dst = dst[:len(dst)-1]
		case len(separator) == 1 && (separator[0] == '-' || separator[0] == ':') && len(lastToken) >= 2 && isHex(lastToken):
			dst = dst[:len(dst)-len(lastToken)-1]
		default:
			return append(dst, wildcard)
		}
	}
}

// skipJoinedTokens skips the tokens that continue a value, as in a pod's name, a UUID or an address.
func skipJoinedTokens(rest []byte) []byte {
	isAddress := false
	for len(rest) > 1 {
		isAddress = isAddress || rest[0] == '@'
		token := rest[1 : 1+getTokenLength(rest[1:])]
		isJoined := strings.IndexByte("-_@", rest[0]) >= 0 ||
			rest[0] == '.' && isAddress || rest[0] == ':' && isHex(token)
		if len(token) == 0 || !isJoined {
			break
		}
		rest = rest[1+len(token):]
	}
	return rest
}

func isTokenByte(c byte) bool { return c-'0' < 10 || (c|0x20)-'a' < 26 }

func isTokenRune(r rune) bool { return r < utf8.RuneSelf && isTokenByte(byte(r)) }

func getTokenLength(text []byte) (n int) {
	for n < len(text) && isTokenByte(text[n]) {
		n++
	}
	return n
}

func hasDigit(token []byte) bool {
	for _, c := range token {
		if c-'0' < 10 {
			return true
		}
	}
	return false
}

func isHex(token []byte) bool {
	for _, c := range token {
		if c-'0' >= 10 && (c|0x20)-'a' >= 6 {
			return false
		}
	}
	return true
}

const dateTokens = "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"

// isVariableToken reports whether a token is probably an ID, a number, or a part of a date.
func isVariableToken(token []byte) bool {
	return hasDigit(token) || len(token) >= 6 && isHex(token) || len(token) >= 8 && isRandomToken(token) ||
		len(token) == 3 && token[0] < 'a' && strings.Contains(dateTokens, string(token))
}

// isRandomToken distinguishes random letters from CamelCase, whose runs of one case are longer.
func isRandomToken(token []byte) bool {
	uppercaseCount, caseChangeCount := 0, 0
	for i, c := range token {
		if c < 'a' {
			uppercaseCount++
		}
		if i > 0 && c < 'a' != (token[i-1] < 'a') {
			caseChangeCount++
		}
	}
	return caseChangeCount >= 3 && uppercaseCount*3 >= len(token)
}
