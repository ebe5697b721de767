package console

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/operations"
)

const (
	maxRequestBytes = 64 << 10
	// maxListedDeadLetters is the number of newest dead letters that the page shows.
	maxListedDeadLetters = 100
)

// API is the backend of the page. Each request is a POST with a JSON body.
type API struct {
	*http.ServeMux
	service   *operations.Service
	principal operations.Principal

	mu    sync.Mutex
	plans []*storedPlan // oldest first
}

// NewAPI returns an API that calls service as principal, with " (console)" appended to its name.
func NewAPI(service *operations.Service, principal operations.Principal) *API {
	principal.Name += " (console)"
	a := &API{ServeMux: http.NewServeMux(), service: service, principal: principal}
	addEndpoint(a, "status", a.getStatus)
	addEndpoint(a, "summary", a.getOverview)
	addEndpoint(a, "letter", a.getDeadLetter)
	addEndpoint(a, "plan", a.createPlan)
	addEndpoint(a, "run", a.startExecution)
	addEndpoint(a, "progress", a.getProgress)
	addEndpoint(a, "cancel", a.cancelExecution)
	return a
}

func addEndpoint[Request, Response any](a *API, name string, handler func(context.Context, Request) (Response, error)) {
	a.HandleFunc("POST /api/"+name, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		body := http.MaxBytesReader(w, r.Body, maxRequestBytes)
		if err := json.UnmarshalRead(body, &request, json.RejectUnknownMembers(true)); err != nil {
			rejectRequest(w, http.StatusBadRequest, err.Error())
			return
		}
		response, err := handler(r.Context(), request)
		if err != nil {
			WriteError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, response)
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value, jsontext.AllowInvalidUTF8(true)) // it fails only if the client has disconnected
}

func rejectRequest(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, struct {
		Error string `json:"error"`
	}{message})
}

// WriteError responds with an error that the page shows.
func WriteError(w http.ResponseWriter, err error) {
	rejectRequest(w, http.StatusUnprocessableEntity, err.Error())
}

// selection is the page's form of an operations.Query.
type selection struct {
	Sink   string        `json:"sink"`
	Cause  string        `json:"cause"`
	Relay  string        `json:"relay"`
	Since  string        `json:"since"`
	Search string        `json:"search"`
	States string        `json:"show"` // "discarded", "all", or "" for unresolved
	At     *dlq.Position `json:"at"`
}

func (s selection) parseQuery() (operations.Query, error) {
	since, err := dlq.ParseTime(s.Since, time.Now())
	states := map[string][]dlq.State{"discarded": {dlq.Discarded}, "all": dlq.States}[s.States]
	filter := dlq.Filter{Since: since, Text: s.Search, States: states, Position: s.At}
	if s.Cause != "" {
		filter.Causes = []string{s.Cause}
	}
	if s.Relay != "" {
		filter.Relays = []string{s.Relay}
	}
	return operations.Query{SinkName: s.Sink, Filter: filter}, err
}

func (a *API) getStatus(ctx context.Context, _ struct{}) (*operations.Status, error) {
	return a.service.GetStatus(ctx, a.principal)
}

func (a *API) getOverview(ctx context.Context, s selection) (operations.Overview, error) {
	query, err := s.parseQuery()
	if err != nil {
		return operations.Overview{}, err
	}
	return a.service.GetOverview(ctx, a.principal, query, maxListedDeadLetters)
}

func (a *API) getDeadLetter(ctx context.Context, s selection) (dlq.Detail, error) {
	query, err := s.parseQuery()
	if err != nil {
		return dlq.Detail{}, err
	}
	details, _, err := a.service.GetDetails(ctx, a.principal, query)
	if err != nil {
		return dlq.Detail{}, err
	} else if len(details) == 0 {
		return dlq.Detail{}, errors.New("the topic no longer has this dead letter")
	}
	return details[0], nil
}
