package cli

import (
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The heap is so small that the garbage collector would run about 100 times per second.
// The ballast counts as live heap, but is never accessed, so it uses no physical memory.
// The lower gcPercent keeps a larger heap close to its live size.
const (
	ballastBytes = 8 << 20
	gcPercent    = 70
	// heapShare is the fraction of a container's memory limit for the heap.
	// The remainder is for the program's code and the kernel's socket buffers.
	heapShare = 0.7
)

// tuneMemory does not override GOGC and GOMEMLIMIT if they are set. The caller must keep the ballast alive.
func tuneMemory(log *slog.Logger) (ballast []byte) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// Set fails only if there is no cgroup, and therefore no limit.
	limit, err := memlimit.Set(memlimit.WithRatio(heapShare))
	if err == nil && limit > 0 && limit < 1<<60 {
		log.Info("memory is limited", "reason", "MemoryLimited", "goLimitMiB", limit>>20)
	}
	return make([]byte, ballastBytes)
}
