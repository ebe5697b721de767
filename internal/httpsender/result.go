package httpsender

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// ErrReplyTooLarge means that a reply exceeds its size limit.
var ErrReplyTooLarge = errors.New("the reply is too large")

// Result describes one attempt.
type Result struct {
	// Status is 0 if there was no response.
	Status int
	// Detail is the start of a failure's response body, or its transport error.
	Detail     []byte
	RetryAfter time.Duration
	// Reply is the event in the response, if the caller requested replies.
	Reply *cloudevent.Message
	// ReplyErr is why Reply is nil although the response has CloudEvents headers.
	ReplyErr error
	// LocalErr is set if this process could not send the request. The destination did not cause it.
	LocalErr error
}

// NewErrorResult returns the Result of an attempt that got no response.
func NewErrorResult(err error) Result {
	return Result{Detail: format.TruncateDetail([]byte(err.Error()))}
}

func newLocalErrorResult(err error) Result {
	result := NewErrorResult(err)
	result.LocalErr = err
	return result
}

// IsDelivered reports whether the destination accepted the event.
func (r Result) IsDelivered() bool { return r.Status/100 == 2 }

// IsRetryable reports whether Knative's data-plane contract retries this failure.
func (r Result) IsRetryable() bool {
	switch r.Status {
	case 0, http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	}
	return r.Status >= 500
}

// IsThrottled reports whether the destination responded with 429, or with 503 and Retry-After.
func (r Result) IsThrottled() bool { return r.Status == http.StatusTooManyRequests || r.RetryAfter > 0 }

// IsReplyTooLarge reports whether the event was delivered but its reply cannot be forwarded.
// That counts as a failure, because the reply would otherwise be lost.
func (r Result) IsReplyTooLarge() bool { return errors.Is(r.ReplyErr, ErrReplyTooLarge) }

// String describes a failure in one line. It quotes Detail, which is untrusted.
func (r Result) String() string {
	detail := strconv.Quote(string(bytes.TrimSpace(r.Detail)))
	if r.Status == 0 {
		return "no response: " + detail
	}
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", r.Status, http.StatusText(r.Status), detail), `: ""`)
}

// DecodeReply returns the event in a Result's Reply. Without a trace of its own, it continues traceParent.
func DecodeReply(reply *cloudevent.Message, traceParent []byte) *cloudevent.Event {
	e := new(cloudevent.Event)
	_ = cloudevent.HTTP.Decode(e, reply) // Send has validated it
	if e.TraceHeader("traceparent") == nil && traceParent != nil {
		e.SetTraceParent(traceParent)
	}
	return e
}

// parseRetryAfter accepts seconds or a date. It returns 0 for an invalid header, or a status that does not define it.
func parseRetryAfter(status int, header string, now time.Time) time.Duration {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return max(0, date.Sub(now))
	}
	return 0
}
