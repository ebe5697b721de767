package dlq

// Snapshot scans a dead-letter topic and its archive, up to the end offsets of Log. It is not safe for concurrent use.
type Snapshot struct {
	Log *Log
	// OnProgress, if set, is called periodically during a scan, with counts of offsets.
	OnProgress func(scannedCount, totalCount int64)
}
