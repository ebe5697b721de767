package dlq

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/kafkasink-dev/sink/internal/redact"
)

// Cause is the failure that a group of dead letters has in common.
type Cause struct {
	// ID is a hash of the other three fields.
	ID string `json:"id"`
	// Destination is the URL that failed, without its credentials and query values.
	Destination string `json:"destination"`
	// Code is the last HTTP status, or 0 if none is recorded.
	Code int `json:"code"`
	// Pattern is the start of the error text, with a * for each ID, number and time.
	Pattern string `json:"pattern"`
}

// maxCauses bounds the memory of a scan if the error texts do not normalize to a few patterns.
const maxCauses = 5000

// causeCache returns the same Cause for all dead letters that share it.
type causeCache struct {
	byKey        map[string]*Cause
	key, pattern []byte
	// destination is rawDestination, redacted. It is usually equal for consecutive dead letters.
	rawDestination, destination string
	secrets                     redact.Secrets // of rawDestination
}

func (c *causeCache) setDestination(raw []byte) {
	if string(raw) != c.rawDestination {
		c.rawDestination = string(raw)
		c.destination, c.secrets = redact.URL(c.rawDestination), redact.FindSecrets(c.rawDestination)
	}
}

func (c *causeCache) getCause(l *DeadLetter, code int) *Cause {
	destination := c.destination
	c.key = strconv.AppendInt(c.key[:0], int64(len(destination)), 10)
	c.key = append(strconv.AppendInt(append(append(append(c.key, ' '), destination...), ' '), int64(code), 10), ' ')
	c.pattern = normalizeErrorText(c.pattern, l.Error, l.Raw.Get("id"))
	c.key = append(c.key, c.pattern...)
	if cached := c.byKey[string(c.key)]; cached != nil {
		return cached
	}
	if c.byKey == nil || len(c.byKey) >= maxCauses/10 {
		c.byKey = map[string]*Cause{}
	}
	sum := sha256.Sum256(c.key)
	cause := &Cause{hex.EncodeToString(sum[:5]), destination, code, string(bytes.ToValidUTF8(c.pattern, nil))}
	c.byKey[string(c.key)] = cause
	return cause
}
