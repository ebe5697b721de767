//go:build unix

package httpsender

import (
	"errors"
	"net"
	"syscall"
)

// isIdleConnectionAlive reports whether an idle socket is open and has nothing to read.
func isIdleConnectionAlive(socket net.Conn) (ok bool) {
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		_, err := syscall.Read(int(fd), make([]byte, 1))
		ok = errors.Is(err, syscall.EAGAIN)
	})
	return ok && err == nil
}
