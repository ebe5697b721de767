// Package send posts the events of a JSON or JSON Lines file to a URL.
package send

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/keyed"
	"github.com/kafkasink-dev/sink/pkg/delivery"
)

// FileSender sends the events of one file.
type FileSender struct {
	Sender      *httpsender.Sender
	Policy      delivery.Policy
	Concurrency int
	RateLimiter *rate.Limiter
	// OnFailure is called concurrently for each event that was not accepted.
	OnFailure func(lineNumber int, err error)
	// OnProgress is called with the number of bytes that were read.
	OnProgress func(byteCount int64)

	SentCount, FailedCount atomic.Int64
}

type sendTask struct {
	lineNumber int
	event      cloudevent.Event
}

// SendFile sends events with the same partitionkey in order. It continues after an invalid
// or rejected event, and stops if the destination is unavailable or rejects the credentials.
func (s *FileSender) SendFile(ctx context.Context, file io.Reader) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pool := keyed.NewPool(s.Concurrency, func(task *sendTask) { s.postEvent(ctx, cancel, task) })
	defer pool.Wait()

	counter := &countingReader{Reader: newCancellableReader(ctx, file), onRead: s.OnProgress}
	text := transform.NewReader(counter, unicode.BOMOverride(transform.Nop))
	lineNumber, err := splitEvents(text, func(lineNumber int, text []byte) bool {
		if ctx.Err() != nil {
			return false
		}
		task := &sendTask{lineNumber: lineNumber}
		if err := task.event.UnmarshalEnvelope(bytes.Clone(text)); err != nil {
			s.reportFailure(lineNumber, err)
		} else {
			pool.Add(string(task.event.Get("partitionkey")), task)
		}
		return true
	})
	pool.Wait()
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		// The CLI prints only "interrupted" for a wrapped context.Canceled, which would omit lineNumber.
		return fmt.Errorf("stopped before line %d: %s", lineNumber, err.Error())
	}
	return nil
}

func (s *FileSender) postEvent(ctx context.Context, cancel context.CancelCauseFunc, task *sendTask) {
	if s.RateLimiter.Wait(ctx) != nil {
		s.reportFailure(task.lineNumber, errors.New("not sent"))
		return
	}
	err := s.Sender.SendWithRetries(ctx, &task.event, s.Policy)
	if err == nil {
		s.SentCount.Add(1)
		return
	}
	s.reportFailure(task.lineNumber, err)
	sendErr, ok := errors.AsType[*httpsender.Error](err)
	if ok && (sendErr.IsRetryable() || sendErr.Status == http.StatusUnauthorized) {
		cancel(fmt.Errorf("%s does not accept events", s.Sender))
	}
}

func (s *FileSender) reportFailure(lineNumber int, err error) {
	s.FailedCount.Add(1)
	s.OnFailure(lineNumber, err)
}

// newCancellableReader returns a reader that fails when ctx is cancelled, even while a read of r blocks.
func newCancellableReader(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { _ = out.Close() })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

type countingReader struct {
	io.Reader
	onRead    func(int64)
	byteCount int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.byteCount += int64(n)
	c.onRead(c.byteCount)
	return n, err
}
