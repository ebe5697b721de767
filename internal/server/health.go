package server

import (
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// Health is the state of a running resource in this process.
type Health struct {
	IsChecked bool  // false until the first health check has completed
	Err       error // nil if the resource is ready
	// Topic is the state of a sink's topic, or of a Relay's queue.
	Topic *admin.TopicState
	// Backlog is set if this process is the Relay's owner.
	Backlog *int64
	// Archive is the report of the last archive pass of a sink, or of a Relay's sink. It is nil if this replica runs none.
	Archive *dlq.Report
}

// GetHealth returns the health of each running resource, by path.
func (s *Server) GetHealth() map[string]Health {
	current, health := s.current.Load(), map[string]Health{}
	addHealth := func(m *monitor, h Health) {
		if result := m.lastCheckResult.Load(); result != nil {
			h.IsChecked, h.Err = true, *result
		}
		health[m.Path] = h
	}
	for _, running := range current.sinks {
		addHealth(running.monitor, Health{Topic: running.Topic().State(), Archive: running.archive.lastReport.Load()})
	}
	for _, running := range current.relays {
		h := Health{Topic: running.Queue().State(), Archive: running.deadLetters.archive.lastReport.Load()}
		if running.IsOwner.Load() {
			h.Backlog = new(running.Backlog.Load())
		}
		addHealth(running.monitor, h)
	}
	return health
}
