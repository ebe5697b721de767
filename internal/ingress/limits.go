package ingress

import (
	"math"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// The limits on requests. docs/limits.md documents them.
const (
	maxHeaderBytes = 16 << 10
	// maxBodyToRecordRatio is how many times larger than its record a body may be.
	// Base64, escapes and indentation make a body larger than its record.
	maxBodyToRecordRatio = 4
	maxBatchEvents       = 10000
	// maxBatchExtensions limits the extension attributes of all events of a batch.
	maxBatchExtensions = 250_000
	// These are the memory of a request, an event of a batch and an extension attribute, in addition to their bytes.
	requestOverhead   = 2 << 10
	eventOverhead     = 1 << 10
	extensionOverhead = 128
	// includedExtensionCount is the number of extension attributes that requestOverhead and eventOverhead include.
	includedExtensionCount = 4

	// clientTimeout limits the time to read a request, and the time to write its response.
	clientTimeout = 30 * time.Second
	// idleTimeout exceeds the idle timeouts of clients, so that the client closes an idle connection.
	idleTimeout = 10 * time.Minute
	// maxDiscardBytes limits how much of a rejected body is read. If the connection
	// closed while the client is still sending, the client would not receive the response.
	maxDiscardBytes = 64 << 20

	// connectionBytes is the approximate memory of an active HTTP/1.1 connection, in buffers and stack.
	connectionBytes = 64 << 10
	// An HTTP/2 connection counts as http2Weight connections, because of its streams and flow-control window.
	http2Weight      = 16
	http2MaxStreams  = 250
	http2WindowBytes = 512 << 10
)

// limits are the limits that depend on the Go memory limit.
type limits struct {
	connectionCount int64
	// With pathBytes, a stalled topic exhausts only its own path's share of totalBytes.
	totalBytes, pathBytes int64
}

// computeLimits leaves memory for the copies of a request's bytes that encoding and producing make.
func computeLimits() limits {
	memoryLimit := min(debug.SetMemoryLimit(-1), math.MaxInt64/2)
	totalBytes := min(256<<20, memoryLimit/8)
	return limits{
		connectionCount: min(10000, memoryLimit/4/connectionBytes),
		totalBytes:      totalBytes,
		pathBytes:       min(32<<20, totalBytes/2),
	}
}

// budget is a non-blocking weighted semaphore.
type budget struct {
	used  atomic.Int64
	limit int64
	// batchCount is the number of batches that are being decoded or written.
	batchCount atomic.Int64
}

// hasCapacity reports whether n more units fit, or whether the caller's acquired units are the only ones in use.
func (b *budget) hasCapacity(n, acquired int64) bool {
	used := b.used.Load()
	return used+n <= b.limit || used == acquired
}

// tryAcquire acquires n units if they fit, or if the caller is the only user. The only batch that has been read may
// also exceed a limit that was not exceeded before: otherwise bodies that are still being read could starve batches.
func (b *budget) tryAcquire(n, acquired int64, isBatch bool) bool {
	for {
		used := b.used.Load()
		canExceed := used == acquired || isBatch && b.batchCount.Load() <= 1 && used-acquired <= b.limit
		if used+n > b.limit && !canExceed {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// forceAcquire acquires n units, and reports whether they fit. The caller must release them in both cases.
func (b *budget) forceAcquire(n int64) bool { return b.used.Add(n) <= b.limit }

func (b *budget) release(n int64) { b.used.Add(-n) }
