package demo

import (
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/wait"
)

// An event's type determines the subscriber's response.
const (
	typePlaced = "com.example.order.placed"
	typeFlaky  = "com.example.order.flaky"
	typeBroken = "com.example.order.broken"
)

// subscriber is the Relay's destination.
type subscriber struct {
	printer   *log.Logger
	delivered chan struct{}

	mu       sync.Mutex
	attempts map[string]attemptHistory // by event ID
}

type attemptHistory struct {
	count         int
	lastAttemptAt time.Time
}

func newSubscriber(printer *log.Logger) *subscriber {
	return &subscriber{printer: printer, delivered: make(chan struct{}, 1), attempts: map[string]attemptHistory{}}
}

func (s *subscriber) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, eventType := r.Header.Get("ce-id"), r.Header.Get("ce-type")
	s.mu.Lock()
	previous := s.attempts[id]
	attempt := previous.count + 1
	s.attempts[id] = attemptHistory{attempt, time.Now()}
	s.mu.Unlock()

	line := fmt.Sprintf("   %q attempt %d", id, attempt)
	if attempt > 1 {
		line += fmt.Sprintf(", %.2f s later", time.Since(previous.lastAttemptAt).Seconds())
	}
	if eventType == typeBroken || eventType == typeFlaky && attempt <= 2 {
		s.printer.Print(line, ": 500")
		http.Error(w, "database unavailable", http.StatusInternalServerError)
		return
	}
	s.printer.Print(line, ": 202, delivered")
	w.WriteHeader(http.StatusAccepted)
	wait.Notify(s.delivered)
}
