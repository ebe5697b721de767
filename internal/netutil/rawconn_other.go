//go:build !linux

package netutil

import "net"

// newRawSyscallConn returns conn unchanged, because raw system calls are implemented only for Linux.
func newRawSyscallConn(conn net.Conn) net.Conn { return conn }
