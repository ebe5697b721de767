package netutil

import (
	"net"
	"sync"
)

// ChannelListener is a net.Listener that accepts the connections that are passed to Put.
type ChannelListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// NewChannelListener returns an open ChannelListener.
func NewChannelListener() *ChannelListener {
	return &ChannelListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Put blocks until conn is accepted. It closes conn if the listener is closed first.
func (l *ChannelListener) Put(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

// Accept implements net.Listener.
func (l *ChannelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *ChannelListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *ChannelListener) Addr() net.Addr { return new(net.TCPAddr) }
