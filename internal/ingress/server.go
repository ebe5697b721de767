package ingress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// Server serves a Receiver. It dispatches each connection to the server for its HTTP version.
type Server struct {
	log              *slog.Logger
	connectionBudget budget
	logLimiter       rate.Sometimes

	http1                        *fasthttp.Server
	http2                        *http.Server
	http1Listener, http2Listener *netutil.ChannelListener
}

// NewServer returns a server that runs until Shutdown.
func (r *Receiver) NewServer(log *slog.Logger) *Server {
	s := &Server{
		log:              log,
		connectionBudget: budget{limit: r.limits.connectionCount},
		logLimiter:       rate.Sometimes{Interval: time.Minute},
		http1:            r.newHTTP1Server(log),
		http2:            r.newHTTP2Server(log),
		http1Listener:    netutil.NewChannelListener(),
		http2Listener:    netutil.NewChannelListener(),
	}
	// Both calls return only when their listener is closed.
	go s.http1.Serve(s.http1Listener) //nolint:errcheck
	go s.http2.Serve(s.http2Listener) //nolint:errcheck
	return s
}

// Serve accepts connections until listener is closed. They use TLS unless getCertificate is nil.
func (s *Server) Serve(listener net.Listener, getCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) {
	var config *tls.Config
	if getCertificate != nil {
		config = &tls.Config{GetCertificate: getCertificate, NextProtos: []string{"h2", "http/1.1"}}
	}
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // a transient error, such as EMFILE
			s.logLimiter.Do(func() { s.log.Warn("cannot accept a connection", "reason", "AcceptFailed", "error", err) })
			wait.SleepContext(context.Background(), 50*time.Millisecond)
			continue
		}
		c := &connection{Conn: netutil.WrapConn(conn), budget: &s.connectionBudget}
		isWithinLimit := c.reserveConnections(1)
		if isWithinLimit {
			go s.dispatchByProtocol(c, config)
		} else {
			s.rejectConnection(c, config == nil)
		}
	}
}

func (s *Server) dispatchByProtocol(c *connection, config *tls.Config) {
	_ = c.SetDeadline(time.Now().Add(clientTimeout)) // if this fails, the next read fails too
	var conn net.Conn = c
	var isHTTP2 bool
	var err error
	if config != nil {
		tlsConn := tls.Server(c, config)
		err = tlsConn.Handshake()
		conn, isHTTP2 = tlsConn, tlsConn.ConnectionState().NegotiatedProtocol == "h2"
	} else {
		isHTTP2, err = c.hasHTTP2Preface()
	}
	switch {
	case err != nil || c.SetDeadline(time.Time{}) != nil:
		_ = c.Close()
	case !isHTTP2:
		s.http1Listener.Put(conn)
	case c.reserveConnections(http2Weight - 1):
		s.http2Listener.Put(conn)
	default:
		s.rejectConnection(c, false)
	}
}

func (s *Server) rejectConnection(c *connection, isPlainHTTP1 bool) {
	text := fmt.Sprintf("not written: there are too many connections; the limit is %d", s.connectionBudget.limit)
	s.logLimiter.Do(func() {
		s.log.Warn("rejecting connections", "reason", "ConnectionLimitReached", "limit", s.connectionBudget.limit)
	})
	if isPlainHTTP1 { // the response fits in the empty socket buffer, so the write does not block
		fmt.Fprintf(c, "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n"+
			"Content-Length: %d\r\n\r\n%s\n", len(text)+1, text)
	}
	_ = c.Close()
}

// Shutdown returns when every request in flight has its response. It needs no
// timeout, because the read timeout and the write timeout bound each request.
func (s *Server) Shutdown() error {
	http2Result := make(chan error)
	go func() { http2Result <- s.http2.Shutdown(context.Background()) }()
	return errors.Join(s.http1.Shutdown(), <-http2Result, s.http1Listener.Close(), s.http2Listener.Close())
}

// connection counts against the connection limit until it is closed.
type connection struct {
	net.Conn
	bufferedReader *bufio.Reader // nil with TLS, which has a buffer of its own
	budget         *budget
	weight         int64
	closeOnce      sync.Once
}

func (c *connection) reserveConnections(weight int64) bool {
	c.weight += weight
	return c.budget.forceAcquire(weight)
}

// hasHTTP2Preface peeks at the first bytes, without consuming them.
func (c *connection) hasHTTP2Preface() (bool, error) {
	const preface = "PRI" // no HTTP/1.1 method has this prefix

	c.bufferedReader = bufio.NewReaderSize(c.Conn, len(preface)) // fasthttp's larger reads bypass this buffer
	prefix, err := c.bufferedReader.Peek(len(preface))
	if string(prefix) != preface {
		return false, err
	}
	// Without a buffer, net/http reads each frame with two system calls.
	c.bufferedReader = bufio.NewReaderSize(c.bufferedReader, 16<<10)
	return true, nil
}

func (c *connection) Read(p []byte) (int, error) {
	if c.bufferedReader == nil {
		return c.Conn.Read(p)
	}
	return c.bufferedReader.Read(p)
}

func (c *connection) Close() error {
	c.closeOnce.Do(func() { c.budget.release(c.weight) })
	return c.Conn.Close()
}
