package sink

import (
	"errors"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// Every error of a send matches exactly one of these values with errors.Is.
var (
	// ErrNotWritten means that the message is not in the topic, and that a retry may succeed.
	ErrNotWritten = errors.New("not written")
	// ErrUnknown means that the message may be in the topic, now or later, so that a retry can duplicate it.
	ErrUnknown = errors.New("outcome unknown")
	// ErrFatal means that the message is not in the topic, and that a retry fails too: the
	// message is invalid or too large, the Producer is closed or fenced, Kafka rejects the
	// credentials, or an ACL is missing.
	ErrFatal = errors.New("cannot be written")
)

var errClosed = errors.New("the producer is closed")

// sendError matches both kind and cause, and has the text of cause.
type sendError struct{ kind, cause error }

func (e sendError) Error() string   { return e.cause.Error() }
func (e sendError) Unwrap() []error { return []error{e.kind, e.cause} }

// permanentErrors are the causes that a retry does not resolve.
var permanentErrors = []error{
	kafka.ErrCredentials, kafka.ErrDenied,
	producer.ErrFenced, producer.ErrNoPartition, producer.ErrKeyRequired, producer.ErrTimestamp,
}

// classifyError wraps an error of internal/kafka in ErrNotWritten, ErrUnknown or ErrFatal.
func classifyError(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, producer.ErrUnconfirmed) {
		return sendError{ErrUnknown, err}
	}
	_, isFatal := errors.AsType[*producer.TooLargeError](err)
	for _, permanentErr := range permanentErrors {
		isFatal = isFatal || errors.Is(err, permanentErr)
	}
	if isFatal {
		return sendError{ErrFatal, err}
	}
	return sendError{ErrNotWritten, err}
}
