package admin

import (
	"fmt"
	"sync"
)

// maxTopicsPerRequest bounds the size of a coalesced request.
const maxTopicsPerRequest = 200

// coalescer merges the single-topic requests that arrive while a request is in
// flight into the next request, so that 500 sinks do not make 500 round trips.
type coalescer[Request, Response any] struct {
	send func(requests map[string]Request) (map[string]Response, error)

	sendMu sync.Mutex
	mu     sync.Mutex
	next   *coalescedRequest[Request, Response]
}

type coalescedRequest[Request, Response any] struct {
	requests  map[string]Request
	once      sync.Once
	responses map[string]Response
	err       error
}

// sendRequest returns the topic's response to a request that started after the call.
func (c *coalescer[Request, Response]) sendRequest(topic string, request Request) (Response, error) {
	c.mu.Lock()
	if c.next == nil || len(c.next.requests) >= maxTopicsPerRequest {
		c.next = &coalescedRequest[Request, Response]{requests: map[string]Request{}}
	}
	merged := c.next
	merged.requests[topic] = request
	c.mu.Unlock()

	merged.once.Do(func() {
		c.sendMu.Lock()
		defer c.sendMu.Unlock()
		c.mu.Lock()
		if c.next == merged {
			c.next = nil
		}
		c.mu.Unlock()
		merged.responses, merged.err = c.send(merged.requests)
	})
	response, ok := merged.responses[topic]
	if !ok && merged.err == nil {
		return response, fmt.Errorf("the broker's response omits topic %q", topic)
	}
	return response, merged.err
}
