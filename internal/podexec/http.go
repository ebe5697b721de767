package podexec

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/kafkasink-dev/sink/internal/netutil"
)

// newUnencryptedHTTP2 selects HTTP/2, which multiplexes requests over the single stream of an exec session.
func newUnencryptedHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// NewProxy returns a handler that passes requests to a program which calls Serve.
// It calls runCommand for the first request, and again whenever that has returned.
func NewProxy(runCommand func(stream io.ReadWriter) error, writeError func(http.ResponseWriter, error)) http.Handler {
	dial := func(context.Context, string, string) (net.Conn, error) {
		localEnd, remoteEnd := net.Pipe()
		conn := &connWithCause{Conn: localEnd, closed: make(chan struct{})}
		go func() {
			conn.cause = errors.Join(runCommand(remoteEnd), errors.New("the connection to the pod has ended"))
			close(conn.closed)
			_ = remoteEnd.Close()
		}()
		return conn, nil
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "pod"
			r.Out.Header.Del("Authorization")
		},
		Transport:    &http.Transport{Protocols: newUnencryptedHTTP2(), MaxConnsPerHost: 1, DialContext: dial},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { writeError(w, err) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
}

// connWithCause is a connection that returns the cause of the remote close as its error.
type connWithCause struct {
	net.Conn
	cause  error
	closed chan struct{}
}

func (c *connWithCause) Read(b []byte) (int, error)  { return c.replaceError(c.Conn.Read(b)) }
func (c *connWithCause) Write(b []byte) (int, error) { return c.replaceError(c.Conn.Write(b)) }

func (c *connWithCause) replaceError(n int, err error) (int, error) {
	if err != nil {
		select {
		case <-c.closed:
			return n, c.cause
		default:
		}
	}
	return n, err
}

// Serve handles the requests of NewProxy on this process's standard streams, until in ends.
func Serve(in io.Reader, out io.Writer, handler http.Handler) {
	localEnd, remoteEnd := net.Pipe()
	listener := netutil.NewChannelListener()
	server := &http.Server{Handler: handler, Protocols: newUnencryptedHTTP2()}
	defer server.Close()
	go server.Serve(listener)  //nolint:errcheck // it ends with Close
	go io.Copy(out, remoteEnd) //nolint:errcheck // it ends with the process
	listener.Put(localEnd)
	_, _ = io.Copy(remoteEnd, in) // with or without an error, the client has disconnected
}
