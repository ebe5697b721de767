package ingress

import (
	"errors"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// An Authorizer's error wraps one of these if it is a client error. Any other error causes a 503.
var (
	ErrUnauthenticated = errors.New("not authenticated") // 401
	ErrForbidden       = errors.New("forbidden")         // 403
)

// Authorizer authenticates requests and authorises their events.
type Authorizer interface {
	// Authenticate is called with the Authorization header, before the body is read.
	Authenticate(authorization []byte) (subject string, err error)
	// Authorize returns nil if the subject may send the event.
	Authorize(subject string, e *cloudevent.Event) error
}

// DenyAll is an Authorizer that rejects every request with Reason. Its Route needs no Destination.
type DenyAll struct{ Reason error }

// Authenticate implements Authorizer.
func (d DenyAll) Authenticate([]byte) (string, error) { return "", d.Reason }

// Authorize implements Authorizer.
func (d DenyAll) Authorize(string, *cloudevent.Event) error { return d.Reason }
