package status

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/server"
)

// ReportsPath is the path on the admin listener at which a replica serves its reports.
const ReportsPath = "/replica"

// The reasons of a report that describe a transient state.
const (
	reasonChecking     = "CheckingKafka"
	reasonTopicPending = "CreatingTopic"
)

// report is the health of one resource on one replica.
type report struct {
	Version string `json:"version"`
	Reason  string `json:"reason,omitempty"` // empty if the resource is healthy
	Message string `json:"message,omitempty"`
	Backlog *int64 `json:"backlog,omitempty"`
	// ArchiveError describes which dead letters will expire, and why.
	ArchiveError string `json:"archiveError,omitempty"`

	// These fields are set only in the local replica's reports.
	topic   *admin.TopicState
	archive *dlq.Report
}

// reports are the reports of one replica, by resource path.
type reports map[string]report

// Collector serves this replica's reports, and collects those of all ready replicas.
type Collector struct {
	// GetResult returns the result that was last applied to the server.
	GetResult func() *resolve.Result
	// GetHealth returns the health of the server's resources, by path.
	GetHealth func() map[string]server.Health
	// ListReplicas returns the admin addresses of the ready replicas, by pod name.
	// It is nil if this process is the only replica.
	ListReplicas func() map[string]string
}

func (c *Collector) buildLocalReports() reports {
	// The result is read first, so that the health is at least as recent as the versions.
	resources := c.GetResult().Resources
	healthByPath, local := c.GetHealth(), reports{}
	for path, resource := range resources {
		health := healthByPath[path]
		r := report{Version: resource.Version, Backlog: health.Backlog, topic: health.Topic, archive: health.Archive}
		if !health.IsChecked {
			r.Reason, r.Message = reasonChecking, "the first Kafka health check has not completed"
		} else if health.Err != nil {
			r.Reason, r.Message = classifyError(health.Err)
		}
		if health.Archive != nil && health.Archive.Err != nil {
			r.ArchiveError = formatTruncatedError(health.Archive.Err)
		}
		local[path] = r
	}
	return local
}

// formatTruncatedError limits the length, so that one tenant's errors cannot make the response too large.
func formatTruncatedError(err error) string { return fmt.Sprintf("%.1000s", err) }

func classifyError(err error) (reason, message string) {
	message = formatTruncatedError(err)
	switch {
	case errors.Is(err, admin.ErrCreationPending):
		return reasonTopicPending, message
	case errors.Is(err, kafka.ErrCredentials):
		return "CredentialsRefused", message
	case errors.Is(err, kafka.ErrUnreachable):
		return "KafkaUnreachable", message + "; check that Kafka is up, and the sink's spec.bootstrapServers and spec.auth"
	case errors.Is(err, kafka.ErrTopicMissing):
		return "TopicNotFound", message
	}
	return "NotWorking", message
}

// ServeHTTP responds with this replica's reports.
func (c *Collector) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// The leader treats a truncated response as a missing one.
	_ = json.MarshalWrite(w, c.buildLocalReports(), jsontext.AllowInvalidUTF8(true))
}
