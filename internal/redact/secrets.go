package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
)

// minSecretLength prevents a query value such as "1" or "json" from being replaced throughout an error message.
const minSecretLength = 6

// Secrets are credentials in the forms in which a response can echo them, longest
// first. Error pages often quote the request's URL or headers.
type Secrets []replacement

type replacement struct{ secret, redacted []byte }

// FindSecrets returns the password and query values of address, or nil if it is not a valid URL.
func FindSecrets(address string) (secrets Secrets) {
	u, err := url.Parse(address)
	if err != nil {
		return nil
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, hasValue := strings.Cut(parameter, "=")
		if !hasValue {
			value = name
		} else if value != "" {
			secrets = secrets.insertReplacement(parameter, name+"="+Placeholder)
		}
		decoded, _ := url.QueryUnescape(value) // empty if it is not valid
		secrets = secrets.WithSecret(value).WithSecret(decoded)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		secrets = secrets.WithSecret(cmp.Or(password, u.User.Username()))
		secrets = secrets.WithSecret(base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password)))
	}
	return secrets
}

// WithSecret returns a copy of s that also has value.
func (s Secrets) WithSecret(value string) Secrets {
	if len(value) < minSecretLength {
		return s
	}
	return s.insertReplacement(value, Placeholder)
}

func (s Secrets) insertReplacement(secret, redacted string) Secrets {
	// A sender controls knativeerrordest, and each secret costs time for every byte of a text.
	const maxSecretCount = 64
	if len(s) >= maxSecretCount {
		return s
	}
	i, _ := slices.BinarySearchFunc(s, len(secret), func(r replacement, length int) int { return length - len(r.secret) })
	return slices.Insert(slices.Clip(s), i, replacement{[]byte(secret), []byte(redacted)})
}

// GetMaxLength returns the length of the longest secret.
func (s Secrets) GetMaxLength() int {
	if len(s) == 0 {
		return 0
	}
	return len(s[0].secret)
}

// Redact returns a copy of text[:limit] in which each secret that starts there is replaced.
// Pass GetMaxLength more bytes, if there are any, so that a secret at the limit is complete.
func (s Secrets) Redact(text []byte, limit int) []byte {
	limit = min(limit, len(text))
	if len(s) == 0 {
		return bytes.Clone(text[:limit])
	}
	redacted := make([]byte, 0, limit)
	for i := 0; i < limit; {
		match := slices.IndexFunc(s, func(r replacement) bool { return bytes.HasPrefix(text[i:], r.secret) })
		if match >= 0 {
			redacted, i = append(redacted, s[match].redacted...), i+len(s[match].secret)
		} else {
			redacted, i = append(redacted, text[i]), i+1
		}
	}
	return redacted
}
