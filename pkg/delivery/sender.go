package delivery

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/netutil"
)

// Mode is a CloudEvents HTTP content mode.
type Mode string

// The content modes.
const (
	Binary     Mode = "binary"
	Structured Mode = "structured"
)

// SenderOptions describe a destination. Only URL is required.
type SenderOptions struct {
	URL *url.URL
	// RootCAs defaults to the system's certificate authorities.
	RootCAs *x509.CertPool
	// Mode defaults to Binary.
	Mode Mode
	// Timeout limits each attempt. It defaults to 30 s.
	Timeout time.Duration
	// Token, if set, returns the bearer token for each request.
	Token func() (string, error)
}

// ParseURL returns an absolute http or https URL. Its error omits text, which may contain a password.
func ParseURL(text string) (*url.URL, error) { return netutil.ParseHTTPURL(text) }

// Sender delivers events to one destination. It follows no redirects, and is safe for concurrent use.
type Sender struct{ http *httpsender.Sender }

// NewSender returns a Sender. Idle connections close automatically.
func NewSender(options SenderOptions) *Sender {
	return &Sender{httpsender.New(httpsender.Options{
		URL: options.URL, RootCAs: options.RootCAs, Mode: cloudevent.Mode(options.Mode),
		Timeout: options.Timeout, Token: options.Token,
	})}
}

// Deliver sends e, and retries it according to policy. It waits in memory, so its retries end with the process.
// If at least one attempt failed, the error is an *Error. If ctx is cancelled, the attempt in flight
// continues until its timeout, and the error also matches ctx.Err().
func (s *Sender) Deliver(ctx context.Context, e cloudevents.Event, policy Policy) error {
	var converted cloudevent.Event
	if err := converted.SetFromSDK(&e); err != nil {
		return err
	}
	err := s.http.SendWithRetries(ctx, &converted, policy)
	if failure, ok := errors.AsType[*httpsender.Error](err); ok {
		return &Error{failure.AttemptCount, failure.Status, failure.Detail, failure.ContextErr}
	}
	return err
}

// Error describes the last attempt at an event that was not delivered.
type Error struct {
	Attempts int
	// Status is 0 if there was no response.
	Status int
	// Detail is the start of the response body, or the transport error.
	Detail []byte

	contextErr error
}

func (e *Error) Error() string {
	result := httpsender.Result{Status: e.Status, Detail: e.Detail}
	return (&httpsender.Error{Result: result, AttemptCount: e.Attempts, ContextErr: e.contextErr}).Error()
}

// Unwrap returns the context's error if that ended the retries.
func (e *Error) Unwrap() error { return e.contextErr }
