package ingress

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// response is an HTTP response, independent of the server that writes it.
type response struct {
	status  int
	body    string
	headers []cloudevent.Header // with canonical keys
	digits  [32]byte
}

var partitionHeader, offsetHeader = []byte("Kafka-Partition"), []byte("Kafka-Offset")

func (resp *response) addHeader(key, value string) {
	resp.headers = append(resp.headers, cloudevent.Header{Key: []byte(key), Value: []byte(value)})
}

// setStatus resets the response to status, with text as its body.
func (resp *response) setStatus(status int, text string) {
	resp.status, resp.body, resp.headers = status, "", resp.headers[:0]
	if text != "" {
		resp.body = text + "\n"
		resp.addHeader("Content-Type", "text/plain; charset=utf-8")
		resp.addHeader("X-Content-Type-Options", "nosniff")
	}
	switch status {
	case http.StatusUnauthorized:
		resp.addHeader("Www-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		resp.addHeader("Allow", allowedMethods)
	case http.StatusServiceUnavailable:
		resp.addHeader("Retry-After", "1")
	}
}

const allowedMethods = "POST, OPTIONS"

func (resp *response) setPositionHeaders(position producer.Position) {
	partition := strconv.AppendInt(resp.digits[:0], int64(position.Partition), 10)
	offset := strconv.AppendInt(partition[len(partition):], position.Offset, 10)
	resp.headers = append(resp.headers,
		cloudevent.Header{Key: partitionHeader, Value: partition},
		cloudevent.Header{Key: offsetHeader, Value: offset})
}

// setRejection uses a 4xx status only if err is certainly a client error, because clients then discard the event.
func (resp *response) setRejection(err error) {
	status := http.StatusServiceUnavailable
	_, isTooLarge := errors.AsType[*producer.TooLargeError](err)
	switch _, isInvalid := errors.AsType[invalidRequestError](err); {
	case isTooLarge || errors.Is(err, errBodyTooLarge) || errors.Is(err, cloudevent.ErrTooManyExtensions):
		status = http.StatusRequestEntityTooLarge
	case isInvalid:
		status = http.StatusBadRequest
	case errors.Is(err, ErrUnauthenticated):
		status = http.StatusUnauthorized
	case errors.Is(err, ErrForbidden):
		status = http.StatusForbidden
	}
	resp.setStatus(status, err.Error())
}
