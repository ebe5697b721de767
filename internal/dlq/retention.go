package dlq

import (
	"fmt"
	"time"

	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
)

// expiryWarningWindow is the time between the first warning and the expiry of an unresolved dead letter.
const expiryWarningWindow = 48 * time.Hour

// retentionChecker finds the dead letters of a scan that the topic's settings will delete soon.
type retentionChecker struct {
	log              *Log
	settings         admin.Settings
	now              time.Time
	expiringCount    int64
	oldest           time.Time
	bytesByPartition map[int32]int64 // from the first unresolved dead letter to the end
}

func newRetentionChecker(log *Log, now time.Time) *retentionChecker {
	return &retentionChecker{log: log, settings: log.State.Settings, now: now, bytesByPartition: map[int32]int64{}}
}

func (r *retentionChecker) add(l *DeadLetter) {
	if l.State != Unresolved || r.log.IsArchived(l.RecordID()) {
		return
	}
	retention, hasTimeLimit := r.settings.GetRetention()
	window := expiryWarningWindow
	if NeedsArchive(r.settings) && r.log.HasArchive() {
		window = min(window, retention/4) // it should have been archived at half of the retention
	}
	if hasTimeLimit && l.Time.Add(retention).Sub(r.now) < window {
		r.expiringCount++
		if r.oldest.IsZero() || l.Time.Before(r.oldest) {
			r.oldest = l.Time
		}
	}
	if _, found := r.bytesByPartition[l.Partition]; !found { // the estimate uses this record's size for all later ones
		r.bytesByPartition[l.Partition] = (r.log.Ends[l.Partition].Offset - l.Offset) * int64(l.Record.Size())
	}
}

func (r *retentionChecker) listWarnings() []string {
	warnings := []string{}
	if r.expiringCount > 0 {
		warnings = append(warnings, r.formatExpiryWarning())
	}
	for _, size := range r.bytesByPartition {
		if limit := r.settings.RetentionBytes; r.settings.Expiring && limit >= 0 && size > limit/4*3 {
			warnings = append(warnings, fmt.Sprintf("a partition of topic %q is near its retention.bytes of %d, "+
				"past which Kafka deletes its oldest dead letters: raise it", r.log.Topic.Name, limit))
			break
		}
	}
	if r.settings.Compacted && len(r.bytesByPartition) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"topic %q is compacted, which deletes dead letters that share a key: set cleanup.policy=delete on it",
			r.log.Topic.Name))
	}
	return warnings
}

func (r *retentionChecker) formatExpiryWarning() string {
	retention, _ := r.settings.GetRetention()
	firstExpiry := "at any moment"
	if remaining := r.oldest.Add(retention).Sub(r.now); remaining > time.Minute {
		firstExpiry = "in " + humanize.FormatDuration(remaining.Truncate(time.Minute))
	}
	retentionSource := "its retention.ms is"
	if r.settings.UsesDefaults {
		retentionSource = "its retention.ms cannot be read, and Kafka's default is"
	}
	advice := "Replay or export them, or raise it"
	if NeedsArchive(r.settings) {
		advice = "They are not in its archive: check that `sink serve` runs this sink, and read its log"
	}
	return fmt.Sprintf("Kafka may delete %d of these dead letters within %s, the first %s: "+
		"topic %q has a limited retention (%s %s). %s",
		r.expiringCount, humanize.FormatDuration(expiryWarningWindow), firstExpiry,
		r.log.Topic.Name, retentionSource, humanize.FormatDuration(retention), advice)
}
