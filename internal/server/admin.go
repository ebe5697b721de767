package server

import (
	"io"
	"net/http"
)

// newAdminHandler serves the probes, the metrics and the profiles. The probes do not depend on Kafka.
func (s *Server) newAdminHandler() *http.ServeMux {
	mux := http.NewServeMux()
	s.Telemetry.RegisterHandlers(mux)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s.receiver.Ready.Load() {
			_, _ = io.WriteString(w, "ok\n")
		} else {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	return mux
}
