package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// firstPassDelay prevents the passes over ordinary topics from competing with startup.
	firstPassDelay = 10 * time.Second
	passTimeout    = 5 * time.Minute
	// maxConcurrentPasses bounds the memory of fetches. A cluster that does not respond cannot block all others.
	maxConcurrentPasses = 4
	// failedPassInterval limits the time until a new ACL takes effect.
	failedPassInterval = 10 * time.Second
)

// archiveState is the state of a sink's archive loop.
type archiveState struct {
	archiver *dlq.Archiver
	// isDeadLetterSink is true if a resource uses the sink as its dead-letter sink.
	isDeadLetterSink atomic.Bool
	// hasNewDeadLetters is set when this replica receives its first dead letter. Its next pass creates
	// the archive even if it is not the leader, so that the leader and later processes detect the dead letters.
	hasNewDeadLetters atomic.Bool
	passRequested     chan struct{}
	// lastReport is nil on a replica that is not the leader, unless its own pass has failed.
	lastReport atomic.Pointer[dlq.Report]
}

func (a *archiveState) setDeadLetterSink(isDeadLetterSink bool) {
	previous := a.isDeadLetterSink.Swap(isDeadLetterSink)
	if previous != isDeadLetterSink {
		wait.Notify(a.passRequested)
	}
}

// Add implements ingress.Destination.
func (r *runningSink) Add(batch *producer.Batch, e *cloudevent.Event) error {
	isFirstDeadLetter := r.archive.archiver.ObserveEvent(e)
	if isFirstDeadLetter {
		r.archive.hasNewDeadLetters.Store(true)
		wait.Notify(r.archive.passRequested)
	}
	return r.Sink.Add(batch, e)
}

// AddUndecodable implements ingress.Destination.
func (r *runningSink) AddUndecodable(batch *producer.Batch, e *cloudevent.Event) error {
	return r.Add(batch, e)
}

// runArchiveLoop runs the sink's Archiver while this replica is the leader, until the sink stops.
func (s *Server) runArchiveLoop(r *runningSink) {
	archive := &r.archive
	defer archive.archiver.Close()
	var lastMessage string
	for delay := firstPassDelay; ; {
		select {
		case <-time.After(delay):
		case <-archive.passRequested:
		case <-r.ctx.Done():
			return
		}
		isLeader := s.checkCreationAllowed() == nil
		if !isLeader && !archive.hasNewDeadLetters.Load() || len(r.Topic().WaitForInitialMetadata(r.ctx).Leaders) == 0 {
			archive.archiver.Close()
			archive.lastReport.Store(nil)
			delay = unreadyCheckInterval
			continue
		}
		report, ok := s.runArchivePass(r)
		if !ok {
			return
		}
		delay = archive.archiver.GetPassInterval()
		if report.Err == nil {
			archive.hasNewDeadLetters.Store(false)
			lastMessage = ""
		} else {
			delay = min(delay, failedPassInterval)
			if report.Err.Error() != lastMessage && r.isReady() {
				lastMessage = report.Err.Error()
				r.log.Warn("dead letters will expire", "reason", "ArchiveUnavailable", "error", report.Err)
			}
		}
		if isLeader || report.Err != nil { // without an archive, no other replica can report these dead letters
			archive.lastReport.Store(&report)
		}
	}
}

// runArchivePass returns false if the sink has stopped.
func (s *Server) runArchivePass(r *runningSink) (dlq.Report, bool) {
	err := s.archivePasses.Acquire(r.ctx, 1)
	if err != nil {
		return dlq.Report{}, false
	}
	defer s.archivePasses.Release(1)
	ctx, cancel := context.WithTimeout(r.ctx, passTimeout)
	defer cancel()
	return r.archive.archiver.RunPass(ctx, r.archive.isDeadLetterSink.Load()), r.ctx.Err() == nil
}
