package ingress

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// Observer is notified of the POST requests to one Route. Its methods must not block or retain their arguments.
type Observer interface {
	// OnEvent is called with each valid event before it is stored, and may change its trace headers.
	OnEvent(*RequestReport, *cloudevent.Event)
	OnResponse(*RequestReport)
}

// RequestReport describes one POST request.
type RequestReport struct {
	StartedAt  time.Time
	EventCount int    // the number of decoded events
	EventType  []byte // the type of the last decoded event
	Status     int    // set before OnResponse
	// The Observer owns these fields, from OnEvent to OnResponse.
	TraceParent []byte
	EndSpan     func(status int)
}

// handlePost stores the request's events, and sets rc.response.
func (r *route) handlePost(rc *requestContext, totalBudget *budget) {
	rc.report = RequestReport{StartedAt: time.Now(), EventType: rc.report.EventType[:0]}
	position, err := r.storeEvents(rc, totalBudget)
	if err != nil {
		rc.response.setRejection(err)
	} else {
		rc.response.setStatus(http.StatusAccepted, "")
		if r.IncludePosition && position.Offset >= 0 {
			rc.response.setPositionHeaders(position)
		}
	}
	rc.report.Status = rc.response.status
	if r.Observer != nil {
		r.Observer.OnResponse(&rc.report)
	}
}

// storeEvents writes the request's events to Kafka. The offset is negative unless there is exactly one position.
func (r *route) storeEvents(rc *requestContext, totalBudget *budget) (position producer.Position, err error) {
	var subject string
	if r.Authorizer != nil {
		subject, err = r.Authorizer.Authenticate(rc.message.Header("authorization"))
		if err != nil {
			return position, err
		}
	}
	maxRecordBytes, err := r.MaxRecordBytes()
	if err != nil {
		return position, err
	}
	defer rc.body.releaseMemory()
	rc.message.Body, err = rc.body.readAll(r.pathBudget, totalBudget, maxRecordBytes)
	if err != nil {
		return position, err
	}
	isBatch := cloudevent.IsBatch(&rc.message)
	if isBatch && !rc.body.admitBatch(estimateEventCount(rc.message.Body)*eventOverhead) {
		return position, errBuffersFull
	}
	rc.extensionCount = 0
	err = r.forEachEvent(rc, func() error { return r.appendToBatch(rc, subject, r.Add) })
	if _, isInvalid := errors.AsType[invalidRequestError](err); isInvalid && !isBatch {
		isDeadLetter := rc.event.WrapInvalidDeadLetter(&rc.message, cmp.Or(string(rc.path), "/"), err)
		if isDeadLetter {
			err = r.appendToBatch(rc, subject, r.AddUndecodable)
		}
	}
	if err != nil {
		rc.batch.Discard()
		return position, err
	}
	position, err = rc.batch.Write()
	if err != nil {
		return position, err
	}
	if r.OnAccepted != nil {
		_ = r.forEachEvent(rc, func() error { // it fails only for a wrapped dead letter
			r.OnAccepted(&rc.event)
			return nil
		})
	}
	if rc.report.EventCount > 1 {
		position.Offset = -1
	}
	return position, nil
}

// estimateEventCount extrapolates from the start of a batch, because searching all of it takes 8% of the request's
// CPU time. If the estimate is too low, the remaining events reserve their memory while they are decoded.
func estimateEventCount(batch []byte) int {
	sample := batch[:min(len(batch), 8<<10)]
	return min(maxBatchEvents, bytes.Count(sample, []byte(`"specversion"`))*len(batch)/max(1, len(sample)))
}

// forEachEvent decodes the request's events into rc.event, and calls visit for each.
func (r *route) forEachEvent(rc *requestContext, visit func() error) error {
	if !cloudevent.IsBatch(&rc.message) {
		if err := r.Binding.Decode(&rc.event, &rc.message); err != nil {
			return invalidRequestError{err}
		}
		return visit()
	}
	var visitErr error
	err := cloudevent.DecodeBatch(&rc.event, &rc.message, func() error {
		visitErr = visit()
		return visitErr
	})
	if err != nil && visitErr == nil {
		return invalidRequestError{err}
	}
	return err
}

// addFunc is Destination.Add or Destination.AddUndecodable.
type addFunc func(*producer.Batch, *cloudevent.Event) error

// appendToBatch checks the limits and authorises rc.event, and then adds it to rc.batch.
func (r *route) appendToBatch(rc *requestContext, subject string, add addFunc) error {
	rc.report.EventCount++
	rc.extensionCount += rc.event.ExtensionCount()
	overhead := max(0, rc.event.ExtensionCount()-includedExtensionCount) * extensionOverhead
	if rc.report.EventCount > 1 {
		overhead += eventOverhead + rc.event.GetTraceSize()
	}
	rc.report.EventType = append(rc.report.EventType[:0], rc.event.Get("type")...)
	switch {
	case rc.report.EventCount > maxBatchEvents:
		return fmt.Errorf("%w: a batch may have at most %d events", errBodyTooLarge, maxBatchEvents)
	case rc.report.EventCount*rc.event.GetTraceSize() > rc.body.maxBytes:
		return fmt.Errorf("%w: the trace headers are copied to each event of a batch, and the copies exceed %d bytes",
			errBodyTooLarge, rc.body.maxBytes)
	case rc.extensionCount > maxBatchExtensions:
		return fmt.Errorf("%w: the events of a batch may have at most %d extension attributes in total",
			errBodyTooLarge, maxBatchExtensions)
	case !rc.body.reserveBytes(overhead):
		return errBuffersFull
	case r.Authorizer != nil:
		if err := r.Authorizer.Authorize(subject, &rc.event); err != nil {
			return err
		}
	}
	if r.Observer != nil {
		r.Observer.OnEvent(&rc.report, &rc.event)
	}
	return add(&rc.batch, &rc.event)
}
