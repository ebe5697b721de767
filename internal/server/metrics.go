package server

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/ptr"

	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
	"github.com/kafkasink-dev/sink/internal/telemetry"
)

var (
	readyMetric = telemetry.NewDesc("ready",
		"1 if the resource is ready. If it is 0, the log contains the error.")
	expiryMetric = telemetry.NewDesc("dead_letter_expiry_timestamp_seconds",
		"Time at which retention expires for the oldest unresolved, unarchived dead letter. Only the leader reports it.")
	archiveErrorMetric = telemetry.NewDesc("dead_letter_archive_failing",
		"1 if unresolved dead letters must be archived and archiving fails.")
	ownerMetric = telemetry.NewDesc("relay_owner",
		"1 on the replica that owns the Relay's partitions.")
	backlogMetric = telemetry.NewDesc("relay_backlog",
		"Events that are neither delivered nor dead-lettered. Only the owner reports it.")
	oldestMetric = telemetry.NewDesc("relay_oldest_age_seconds",
		"Age of the backlog's oldest event, or 0. Only the owner reports it.")
	breakerOpenMetric = telemetry.NewDesc("relay_held_seconds",
		"Time since the circuit breaker opened, or 0 if it is closed. Only the owner reports it.")
	inFlightMetric = telemetry.NewDesc("relay_in_flight",
		"Requests in flight, by class: first_attempt, retry or slow_retry.", "class")
	maxInFlightMetric = telemetry.NewDesc("relay_max_in_flight",
		"The value of spec.maxInFlight.")
	throttleMetric = telemetry.NewDesc("relay_throttle_rate",
		"Requests per second to which the subscriber throttles the Relay, or 0 if there is no such limit.")
	pausedMetric = telemetry.NewDesc("relay_paused",
		"1 if spec.paused is set.")
	attemptsMetric = telemetry.NewDesc("relay_attempts_total",
		"Requests to the subscriber and to the reply destination.")
	deliveredMetric = telemetry.NewDesc("relay_delivered_total",
		"Events delivered.")
	retriedMetric = telemetry.NewDesc("relay_retried_total",
		"Failed attempts after which a retry was scheduled.")
	deadLetteredMetric = telemetry.NewDesc("relay_dead_lettered_total",
		"Dead letters written.")
)

// collectMetrics exports the atomic counters that the hot paths update.
func (s *Server) collectMetrics(out chan<- prometheus.Metric) {
	current := s.current.Load()
	for _, m := range current.listMonitors() {
		out <- m.NewMetric(readyMetric, prometheus.GaugeValue, boolToFloat(m.isReady()))
		m.Collect(out)
	}
	for _, sink := range current.sinks {
		if report := sink.archive.lastReport.Load(); report != nil && !report.Expiry.IsZero() {
			out <- sink.NewMetric(expiryMetric, prometheus.GaugeValue, float64(report.Expiry.Unix()))
		}
		if report := sink.archive.lastReport.Load(); report != nil && report.HasDeadLetters {
			out <- sink.NewMetric(archiveErrorMetric, prometheus.GaugeValue, boolToFloat(report.Err != nil))
		}
	}
	for _, r := range current.relays {
		counters, isOwner := &r.Counters, r.IsOwner.Load()
		out <- r.NewMetric(attemptsMetric, prometheus.CounterValue, float64(counters.Attempts.Load()))
		out <- r.NewMetric(deliveredMetric, prometheus.CounterValue, float64(counters.Delivered.Load()))
		out <- r.NewMetric(retriedMetric, prometheus.CounterValue, float64(counters.Retried.Load()))
		out <- r.NewMetric(deadLetteredMetric, prometheus.CounterValue, float64(counters.DeadLettered.Load()))
		out <- r.NewMetric(ownerMetric, prometheus.GaugeValue, boolToFloat(isOwner))
		out <- r.NewMetric(pausedMetric, prometheus.GaugeValue, boolToFloat(r.config.Spec.Paused))
		out <- r.NewMetric(maxInFlightMetric, prometheus.GaugeValue, float64(r.config.MaxInFlight()))
		for class := range dispatch.TaskClassCount {
			out <- r.NewMetric(inFlightMetric, prometheus.GaugeValue, float64(counters.InFlight[class].Load()), class.String())
		}
		out <- r.NewMetric(throttleMetric, prometheus.GaugeValue, ptr.Deref(counters.ThrottleRate.Load(), 0))
		if isOwner {
			out <- r.NewMetric(oldestMetric, prometheus.GaugeValue, getSecondsSince(*r.OldestEventTime.Load()))
			openedAt := time.UnixMilli(counters.BreakerOpenedAt.Load())
			out <- r.NewMetric(breakerOpenMetric, prometheus.GaugeValue, getSecondsSince(openedAt))
			out <- r.NewMetric(backlogMetric, prometheus.GaugeValue, float64(r.Backlog.Load()))
		}
	}
}

// getSecondsSince returns 0 if t is unset.
func getSecondsSince(t time.Time) float64 {
	if t.UnixMilli() <= 0 {
		return 0
	}
	return time.Since(t).Seconds()
}

func boolToFloat(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
