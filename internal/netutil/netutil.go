// Package netutil has the transport-level parts that servers and clients share: a connection
// that uses raw system calls, a listener fed by a channel, a dial filter against SSRF, and CA pools.
package netutil

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"sync/atomic"
)

var usesRawSyscalls atomic.Bool

// EnableRawSyscalls makes WrapConn return connections that use raw system calls. They relax the
// deadline contract of net.Conn, so only `sink serve`, which controls all of their callers, enables them.
func EnableRawSyscalls() { usesRawSyscalls.Store(true) }

// WrapConn returns conn unchanged unless EnableRawSyscalls was called.
func WrapConn(conn net.Conn) net.Conn {
	if usesRawSyscalls.Load() {
		return newRawSyscallConn(conn)
	}
	return conn
}

// NewCertPool returns the system's certificate authorities plus those in pem.
func NewCertPool(pem string) *x509.CertPool {
	system, _ := x509.SystemCertPool() // a copy, or nil if the system has none
	pool := cmp.Or(system, x509.NewCertPool())
	pool.AppendCertsFromPEM([]byte(pem))
	return pool
}

// ParseHTTPURL returns an absolute http or https URL. Its error omits text, which may contain a password.
func ParseHTTPURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("must be an absolute URL that starts with http:// or https://")
	}
	return u, nil
}
