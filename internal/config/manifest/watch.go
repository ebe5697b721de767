package manifest

import (
	"context"
	"time"
)

const pollInterval = 250 * time.Millisecond

// Watch returns a channel that signals when the files have changed since this call, and have then been
// unchanged for one pollInterval, so that a partially written file is not read. It polls, because file
// system events do not report changes behind symbolic links or in replaced directories.
func (s *Source) Watch(ctx context.Context, extraFiles ...string) <-chan struct{} {
	changes := make(chan struct{})
	reported := s.computeFingerprint(extraFiles)
	go func() {
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for previous := reported; ; {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			current := s.computeFingerprint(extraFiles)
			if current == previous && current != reported {
				select {
				case changes <- struct{}{}:
					reported = current
				default: // the last reload is still running
				}
			}
			previous = current
		}
	}()
	return changes
}
