package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/eventtest"
)

// request is written to the socket verbatim, because net/http would normalize or reject some of the tests' requests.
type request struct {
	headers []string
	body    string
}

// newBinaryRequestWithID returns a binary-mode request with default headers. In changes, "name: value" replaces a
// header, "+name: value" appends one, and "name" removes one.
func newBinaryRequestWithID(id string, changes ...string) request {
	r := request{[]string{
		"ce-specversion: 1.0", "ce-id: " + id, "ce-source: /shop", "ce-type: com.example.order",
		"content-type: application/json",
	}, `{"n":1}`}
	for _, change := range changes {
		name, _, isHeader := strings.Cut(change, ":")
		r.headers = slices.DeleteFunc(r.headers, func(h string) bool { return strings.HasPrefix(h, name+":") })
		if isHeader {
			r.headers = append(r.headers, strings.TrimPrefix(change, "+"))
		}
	}
	return r
}

func (r request) withBody(body string) request { return request{r.headers, body} }

func newEnvelopeRequest(body string) request {
	return request{[]string{"content-type: application/cloudevents+json"}, body}
}

func newRequestFromMessage(m eventtest.Message) request {
	r := request{body: string(m.Body)}
	for key, value := range m.Headers {
		r.headers = append(r.headers, key+": "+value)
	}
	return r
}

func newMessage(header http.Header, body []byte) eventtest.Message {
	m := eventtest.Message{Headers: map[string]string{}, Body: body}
	for key := range header {
		m.Headers[strings.ToLower(key)] = header.Get(key)
	}
	return m
}

func (r request) serialize(path string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: sink\r\nContent-Length: %d\r\n%s\r\n\r\n%s", path, len(r.body),
		strings.Join(r.headers, "\r\n"), r.body)
}

type httpResponse struct {
	status int
	header http.Header
	body   string
}

// sendRawRequest writes raw to a new connection, and then closes its write side.
func sendRawRequest(addr, raw string) (httpResponse, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return httpResponse{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	if _, err := io.WriteString(conn, raw); err != nil {
		return httpResponse{}, err
	}
	_ = conn.(*net.TCPConn).CloseWrite()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return httpResponse{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return httpResponse{response.StatusCode, response.Header, string(body)}, err
}

func (p *process) sendRaw(raw string) httpResponse {
	p.t.Helper()
	response, err := sendRawRequest(p.addr, raw)
	requireNoError(p.t, err)
	return response
}

// post sends r, and fails the test unless the response has expectedStatus.
func (p *process) post(path string, r request, expectedStatus int) httpResponse {
	p.t.Helper()
	response := p.sendRaw(r.serialize(path))
	if response.status != expectedStatus {
		p.t.Fatalf("POST %s: actual %d %q, expected %d", path, response.status, response.body, expectedStatus)
	}
	return response
}

// postAsync sends r to the sink without blocking. The status is 0 if there is no response.
func (p *process) postAsync(r request) <-chan httpResponse {
	responses := make(chan httpResponse, 1)
	go func() {
		response, _ := sendRawRequest(p.addr, r.serialize(sinkPath))
		responses <- response
	}()
	return responses
}

// subscriberRequest is a request that a subscriber received.
type subscriberRequest struct {
	eventtest.Message
	id, path   string
	receivedAt time.Time
}

// subscriber is an HTTP server that records a Relay's requests.
type subscriber struct {
	*httptest.Server
	t        *testing.T
	requests chan subscriberRequest
}

// newSubscriber starts a subscriber that records each request before it calls handler.
func newSubscriber(t *testing.T, handler func(http.ResponseWriter, subscriberRequest)) *subscriber {
	s := newUnstartedSubscriber(t, handler)
	s.Start()
	return s
}

func newUnstartedSubscriber(t *testing.T, handler func(http.ResponseWriter, subscriberRequest)) *subscriber {
	s := &subscriber{t: t, requests: make(chan subscriberRequest, 1<<16)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the sender was killed
		}
		received := subscriberRequest{Message: newMessage(r.Header, body), path: r.RequestURI, receivedAt: time.Now()}
		e, _ := eventtest.Decode(received.Message, "ce-")
		received.id = e.Attributes["id"]
		s.requests <- received
		handler(w, received)
	}))
	t.Cleanup(s.Close)
	return s
}

func respondWith(status int) func(http.ResponseWriter, subscriberRequest) {
	return func(w http.ResponseWriter, _ subscriberRequest) { w.WriteHeader(status) }
}

func (s *subscriber) waitForRequest() subscriberRequest {
	s.t.Helper()
	return receiveWithTimeout(s.t, "a request to the subscriber", s.requests)
}

// countRequestsByID consumes the recorded requests, and returns their count by event ID.
func (s *subscriber) countRequestsByID() map[string]int {
	counts := map[string]int{}
	for range len(s.requests) {
		counts[s.waitForRequest().id]++
	}
	return counts
}

// latch blocks a subscriber's handler until open is called or the test ends.
type latch struct {
	open   func()
	opened <-chan struct{}
}

func newLatch(t *testing.T) latch {
	ctx, open := context.WithCancel(t.Context())
	return latch{open, ctx.Done()}
}
