package netutil

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// newRawSyscallConn wraps a TCP connection with three optimisations, which together
// save about a fifth of the CPU time under a load of small requests.
//
// Its system calls never block, so it does not notify the scheduler of them. Each
// notification would wake the runtime's sysmon thread for a millisecond of polling.
//
// A deadline's timer is set only when a call has to wait. An expired deadline
// therefore interrupts a wait, but does not fail a call that can complete immediately.
//
// A read that follows a write first yields to other goroutines. The response has then
// often arrived, which saves a read that returns EAGAIN and a wait in the network poller.
func newRawSyscallConn(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &rawSyscallConn{Conn: conn}
	c.reader.init("read", syscall.SYS_READ, raw.Read, conn.SetReadDeadline)
	c.writer.init("write", syscall.SYS_WRITE, raw.Write, conn.SetWriteDeadline)
	return c
}

type rawSyscallConn struct {
	net.Conn
	reader, writer halfConn
	hasWritten     atomic.Bool // since the last read
}

func (c *rawSyscallConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	if c.hasWritten.Swap(false) {
		runtime.Gosched()
	}
	c.reader.callMu.Lock()
	defer c.reader.callMu.Unlock()
	n, err := c.reader.runCall(c, b)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *rawSyscallConn) Write(b []byte) (writtenBytes int, err error) {
	c.writer.callMu.Lock()
	defer c.writer.callMu.Unlock()
	c.hasWritten.Store(true)
	for writtenBytes < len(b) {
		n, err := c.writer.runCall(c, b[writtenBytes:])
		if err != nil {
			return writtenBytes, err
		}
		writtenBytes += n
	}
	return writtenBytes, nil
}

func (c *rawSyscallConn) SetReadDeadline(t time.Time) error  { return c.reader.setDeadline(t) }
func (c *rawSyscallConn) SetWriteDeadline(t time.Time) error { return c.writer.setDeadline(t) }

func (c *rawSyscallConn) SetDeadline(t time.Time) error {
	return errors.Join(c.reader.setDeadline(t), c.writer.setDeadline(t))
}

// halfConn is the read half or the write half of a connection.
type halfConn struct {
	operation     string
	syscallNumber uintptr
	poll          func(try func(fd uintptr) (done bool)) error
	setTimer      func(time.Time) error
	tryFunc       func(fd uintptr) bool // h.trySyscall, bound once

	callMu    sync.Mutex // held during a Read or Write
	buf       []byte
	byteCount int
	errno     syscall.Errno

	mu                      sync.Mutex
	deadline, timerDeadline time.Time
	isWaiting               bool // written while both locks are held
}

func (h *halfConn) init(
	operation string, syscallNumber uintptr, poll func(func(uintptr) bool) error, setTimer func(time.Time) error,
) {
	h.operation, h.syscallNumber, h.poll, h.setTimer, h.tryFunc = operation, syscallNumber, poll, setTimer, h.trySyscall
}

func (h *halfConn) runCall(c net.Conn, b []byte) (int, error) {
	h.buf = b
	err := h.poll(h.tryFunc)
	if err != nil && !h.isWaiting && errors.Is(err, os.ErrDeadlineExceeded) && h.startTimer() {
		err = h.poll(h.tryFunc) // the timer that expired was for an earlier deadline
	}
	h.buf = nil
	if h.isWaiting {
		h.mu.Lock()
		h.isWaiting = false
		h.mu.Unlock()
	}
	if err != nil {
		return 0, err
	}
	if h.errno != 0 {
		return 0, &net.OpError{Op: h.operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: h.errno}
	}
	return h.byteCount, nil
}

func (h *halfConn) trySyscall(fd uintptr) (done bool) {
	n, _, errno := syscall.RawSyscall(h.syscallNumber, fd, uintptr(unsafe.Pointer(&h.buf[0])), uintptr(len(h.buf)))
	switch errno {
	case syscall.EINTR:
		return h.trySyscall(fd)
	case syscall.EAGAIN:
		h.startTimer()
		return false
	}
	h.byteCount, h.errno = int(n), errno
	return true
}

// startTimer keeps the timer at the deadline until the call returns, and reports whether it changed the timer.
func (h *halfConn) startTimer() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isWaiting = true
	if h.timerDeadline.Equal(h.deadline) {
		return false
	}
	h.timerDeadline = h.deadline
	return h.setTimer(h.timerDeadline) == nil
}

func (h *halfConn) setDeadline(t time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deadline = t
	if h.isWaiting {
		h.timerDeadline = t
		return h.setTimer(t)
	}
	return nil
}
