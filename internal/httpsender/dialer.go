package httpsender

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/netutil"
)

// errStaleConnection means that the destination closed a keep-alive connection while it was idle.
var errStaleConnection = errors.New("stale connection")

// idleCheckThreshold is the idle time after which a connection is checked before use.
const idleCheckThreshold = 2 * time.Millisecond

type dialer struct {
	net.Dialer
	addr string
	tls  *tls.Config // nil for plain HTTP
}

func newDialer(u *url.URL, config *tls.Config) *dialer {
	if u.Scheme == "https" {
		return &dialer{addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), tls: config}
	}
	return &dialer{addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))}
}

func (d *dialer) dial(_ string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	tcp, err := d.DialContext(ctx, "tcp", d.addr)
	if err != nil {
		return nil, err
	}
	if d.tls == nil {
		return &keepAliveConn{Conn: netutil.WrapConn(tcp), tcp: tcp}, nil
	}
	tlsConn := tls.Client(netutil.WrapConn(tcp), d.tls)
	if err := tlsConn.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	return &keepAliveConn{Conn: tlsConn, tcp: tcp}, nil
}

// keepAliveConn rejects a new request on a connection that the peer has closed. fasthttp would
// detect that only from the missing response, which counts as an attempt that the subscriber never received.
//
// It also suppresses the write error if the peer closes during a request.
// Otherwise fasthttp would not read an early response, such as a 413.
type keepAliveConn struct {
	net.Conn
	tcp        net.Conn
	peerClosed bool
	lastReadAt time.Time // zero while a request is being written
	tlsAlert   error
}

func (c *keepAliveConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.lastReadAt = time.Now()
	// crypto/tls does not export the type of the alerts that it receives.
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "remote error" {
		c.tlsAlert = err
	}
	return n, err
}

// LocalAddr links a response to its connection. fasthttp copies the address into
// the response, and reports every error before the response's first byte as EOF.
func (c *keepAliveConn) LocalAddr() net.Addr { return (*connAddr)(c) }

type connAddr keepAliveConn

func (a *connAddr) Network() string { return a.Conn.LocalAddr().Network() }
func (a *connAddr) String() string  { return a.Conn.LocalAddr().String() }

// getTLSAlert returns the alert that ended a failed request's connection, or nil. With TLS 1.3,
// a server rejects a client's certificate only after the client has completed its handshake.
func getTLSAlert(response *fasthttp.Response) error {
	if addr, ok := response.LocalAddr().(*connAddr); ok {
		return addr.tlsAlert
	}
	return nil
}

func (c *keepAliveConn) isStale() bool {
	return c.peerClosed || time.Since(c.lastReadAt) > idleCheckThreshold && !isIdleConnectionAlive(c.tcp)
}

func (c *keepAliveConn) Write(b []byte) (int, error) {
	if isNewRequest := !c.lastReadAt.IsZero(); isNewRequest && c.isStale() {
		return 0, errStaleConnection
	}
	c.lastReadAt = time.Time{}
	n, err := c.Conn.Write(b)
	c.peerClosed = errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
	if c.peerClosed {
		return len(b), nil
	}
	return n, err
}

// Handshake prevents fasthttp from adding its own TLS layer.
func (*keepAliveConn) Handshake() error { return nil }
