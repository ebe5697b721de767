// Package ingress receives CloudEvents over HTTP: it has the servers, routing, limits and the authorization hook.
package ingress

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// Destination stores the events of one path. It is a KafkaSink or a Relay.
type Destination interface {
	// Add appends e's record to batch, or returns why it cannot be stored. It may modify e.
	Add(batch *producer.Batch, e *cloudevent.Event) error
	// AddUndecodable is Add for an invalid dead letter, wrapped in an event of cloudevent.UndecodableType.
	AddUndecodable(batch *producer.Batch, e *cloudevent.Event) error
	// MaxRecordBytes returns the size limit of a record. It fails if the limit
	// is unknown, because the client discards an event after an incorrect 413.
	MaxRecordBytes() (int, error)
}

// Route configures the handling of one path.
type Route struct {
	Destination
	// Binding is cloudevent.HTTP or cloudevent.PercentHTTP.
	Binding cloudevent.Binding
	// IncludePosition adds the partition and offset to the 202 response for a single event.
	IncludePosition bool
	Authorizer      Authorizer // nil allows every request
	// OnAccepted, if set, is called with each accepted event. It must not block or retain the event.
	OnAccepted func(*cloudevent.Event)
	Observer   Observer // optional
}

// Receiver handles each request with the Route for its path. It is independent of the HTTP server.
type Receiver struct {
	// Ready is the result of /readyz. While it is false, each response also
	// closes its connection, so that the client reconnects to another replica.
	Ready atomic.Bool
	// RequireTLS rejects events on plaintext connections.
	RequireTLS atomic.Bool

	limits      limits
	totalBudget budget
	routes      atomic.Pointer[map[string]*route]
}

type route struct {
	Route
	pathBudget *budget // retained when the Destination is replaced
}

// NewReceiver returns a Receiver with no routes. Its limits depend on the current Go memory limit.
func NewReceiver() *Receiver {
	r := &Receiver{limits: computeLimits()}
	r.totalBudget.limit = r.limits.totalBytes
	r.routes.Store(&map[string]*route{})
	return r
}

// SetRoutes replaces all routes atomically. Requests in flight finish on the previous routes.
func (r *Receiver) SetRoutes(byPath map[string]Route) {
	oldRoutes, routes := *r.routes.Load(), make(map[string]*route, len(byPath))
	for path, next := range byPath {
		routes[path] = &route{next, &budget{limit: r.limits.pathBytes}}
		if oldRoutes[path] != nil {
			routes[path].pathBudget = oldRoutes[path].pathBudget
		}
	}
	r.routes.Store(&routes)
}

// requestContext is the state of one request. Its memory is reused.
type requestContext struct {
	// The server's handler sets these fields, message.Headers, body.raw and body.encoding.
	method, path []byte
	isTLS        bool
	message      cloudevent.Message
	body         bodyReader

	event cloudevent.Event
	batch producer.Batch
	// extensionCount is the number of extension attributes of all events in batch.
	extensionCount int
	report         RequestReport
	response       response
}

var requestContextPool = sync.Pool{New: func() any {
	return &requestContext{event: cloudevent.Event{MaxExtensions: cloudevent.IngressMaxExtensions}}
}}

// handleRequest sets rc.response.
func (r *Receiver) handleRequest(rc *requestContext) {
	path, resp := bytes.TrimSuffix(rc.path, []byte("/")), &rc.response
	route := (*r.routes.Load())[string(path)]
	method := string(rc.method)
	isProbe := method == http.MethodGet && string(rc.message.Header("k-network-probe")) == "probe"
	switch {
	case method == http.MethodPost && !rc.isTLS && r.RequireTLS.Load():
		// A client may be about to receive the https address, and would discard the event after a 4xx.
		resp.setStatus(http.StatusServiceUnavailable,
			"not written: transport-encryption is strict, so events must be sent over https")
	case method == http.MethodPost && route != nil:
		route.handlePost(rc, &r.totalBudget)
	case method == http.MethodGet && string(path) == "/readyz" && !r.Ready.Load():
		resp.setStatus(http.StatusServiceUnavailable, "not ready")
	case method == http.MethodGet && (string(path) == "/readyz" || string(path) == "/healthz"):
		resp.setStatus(http.StatusOK, "ok")
	case method != http.MethodPost && method != http.MethodOptions && !isProbe:
		resp.setStatus(http.StatusMethodNotAllowed, "send events with POST")
	case route == nil:
		resp.setStatus(http.StatusNotFound, fmt.Sprintf(
			"no resource has the path %.200q: a KafkaSink is at /<namespace>/<name>, "+
				"and a Relay at /relay/<namespace>/<name>", rc.path))
	case isProbe:
		resp.setStatus(http.StatusOK, "")
		resp.addHeader("K-Network-Hash", string(rc.message.Header("k-network-hash")))
	default: // the webhook handshake needs no authorisation, because each POST is checked
		resp.setStatus(http.StatusOK, "")
		resp.addHeader("Allow", allowedMethods)
		if origin := rc.message.Header("webhook-request-origin"); origin != nil {
			resp.addHeader("Webhook-Allowed-Origin", string(origin))
			resp.addHeader("Webhook-Allowed-Rate", "*")
		}
	}
	if resp.status != http.StatusAccepted {
		rc.body.discardRemainder()
	}
}
