package ingress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

var (
	errBodyTooLarge = errors.New("the request is too large")
	errBuffersFull  = errors.New("not written: the buffers are full, because events arrive faster than Kafka accepts them")
)

// invalidRequestError is a client error that a retry cannot fix.
type invalidRequestError struct{ error }

func (e invalidRequestError) Unwrap() error { return e.error }

// bodyReader reads a request's body within the memory budgets. It reserves bytes
// as they arrive, so that a large Content-Length alone reserves nothing.
type bodyReader struct {
	raw      rawBodyReader
	encoding []byte

	source                  io.Reader // raw, or its decompressor
	buffer                  bytes.Buffer
	pathBudget, totalBudget *budget
	reservedBytes           int64
	// unusedBytes is the part of reservedBytes that is for events which are not decoded yet.
	unusedBytes int64
	isAdmitted  bool
	maxBytes    int
}

// rawBodyReader reads a body before decompression. Its err distinguishes a transport error from invalid content.
type rawBodyReader struct {
	io.Reader
	length    int // negative without a Content-Length
	byteCount int
	err       error
}

func (r *rawBodyReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.byteCount += n
	if errors.Is(err, io.EOF) && r.byteCount < r.length {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

var gzipReaderPool = sync.Pool{New: func() any { return new(gzip.Reader) }}

// readAll returns the decompressed body, which is valid until releaseMemory.
func (b *bodyReader) readAll(pathBudget, totalBudget *budget, maxRecordBytes int) ([]byte, error) {
	b.pathBudget, b.totalBudget = pathBudget, totalBudget
	b.maxBytes, b.source = maxBodyToRecordRatio*maxRecordBytes, &b.raw
	hasEncoding := func(encoding string) bool { return bytes.EqualFold(b.encoding, []byte(encoding)) }
	var err error
	switch {
	case b.raw.length > b.maxBytes:
		return nil, fmt.Errorf("%w: the body has %d bytes; the topic's limit is %d, and the body limit is %d",
			errBodyTooLarge, b.raw.length, maxRecordBytes, b.maxBytes)
	case !b.reserveBytes(requestOverhead) || !b.hasCapacityFor(int64(b.raw.length)):
		return nil, errBuffersFull
	case len(b.encoding) == 0 || hasEncoding("identity"):
	case hasEncoding("gzip") || hasEncoding("x-gzip"):
		decompressor := gzipReaderPool.Get().(*gzip.Reader)
		defer gzipReaderPool.Put(decompressor)
		b.source, err = decompressor, decompressor.Reset(io.LimitReader(&b.raw, int64(b.maxBytes)))
	default:
		return nil, invalidRequestError{
			fmt.Errorf("the Content-Encoding %.32q is not supported: use identity or gzip", b.encoding),
		}
	}
	if err == nil {
		_, err = b.buffer.ReadFrom(b)
	}
	switch {
	case err == nil || errors.Is(err, errBuffersFull):
		return b.buffer.Bytes(), err
	case errors.Is(err, errBodyTooLarge) || b.raw.byteCount >= b.maxBytes:
		return nil, fmt.Errorf("%w: the body exceeds %d bytes, and the topic's limit is %d",
			errBodyTooLarge, b.maxBytes, maxRecordBytes)
	case b.raw.err == nil:
		return nil, invalidRequestError{fmt.Errorf("the body is not valid gzip: %w", err)}
	}
	return nil, fmt.Errorf("not written: the body is incomplete: %w", b.raw.err)
}

func (b *bodyReader) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	switch {
	case b.buffer.Len()+n > b.maxBytes:
		return 0, errBodyTooLarge
	case n > 0 && !b.reserveBytes(n):
		return 0, errBuffersFull
	}
	return n, err
}

// reserveBytes reserves byteCount in both budgets. It always succeeds for the only
// request in flight, because a request of the maximum size could otherwise never be accepted.
func (b *bodyReader) reserveBytes(byteCount int) bool {
	n := max(0, int64(byteCount)-b.unusedBytes)
	b.unusedBytes -= int64(byteCount) - n
	if n == 0 {
		return true
	}
	if !b.pathBudget.tryAcquire(n, b.reservedBytes, b.isAdmitted) {
		return false
	}
	if !b.totalBudget.tryAcquire(n, b.reservedBytes, b.isAdmitted) {
		b.pathBudget.release(n)
		return false
	}
	b.reservedBytes += n
	return true
}

// hasCapacityFor lets a request that cannot fit fail before it reserves memory that other requests could use.
func (b *bodyReader) hasCapacityFor(byteCount int64) bool {
	return b.pathBudget.hasCapacity(byteCount, b.reservedBytes) && b.totalBudget.hasCapacity(byteCount, b.reservedBytes)
}

// admitBatch reserves the memory for a batch's events before any is decoded. Batches that reserve
// it event by event exhaust the budget together, and then all fail after most of their work.
func (b *bodyReader) admitBatch(byteCount int) bool {
	b.isAdmitted = true
	b.pathBudget.batchCount.Add(1)
	b.totalBudget.batchCount.Add(1)
	if !b.reserveBytes(byteCount) {
		return false
	}
	b.unusedBytes = int64(byteCount)
	return true
}

func (b *bodyReader) releaseMemory() {
	b.pathBudget.release(b.reservedBytes)
	b.totalBudget.release(b.reservedBytes)
	if b.isAdmitted {
		b.pathBudget.batchCount.Add(-1)
		b.totalBudget.batchCount.Add(-1)
	}
	b.reservedBytes, b.unusedBytes, b.isAdmitted = 0, 0, false
	if b.buffer.Cap() > 16<<10 && b.buffer.Len() < b.buffer.Cap()/4 {
		b.buffer = bytes.Buffer{} // otherwise a few large events would leave every pooled buffer large
	}
	b.buffer.Reset()
}

// discardRemainder reads the rest of a rejected request's body, up to maxDiscardBytes.
func (b *bodyReader) discardRemainder() {
	if b.raw.length <= maxDiscardBytes {
		_, _ = io.CopyN(io.Discard, b.raw.Reader, maxDiscardBytes)
	}
}
