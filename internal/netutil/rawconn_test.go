package netutil

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func newConnPair(t *testing.T) (client, server net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	if err == nil {
		server, err = l.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(client.Close(), server.Close()) })
	return newRawSyscallConn(client), newRawSyscallConn(server)
}

func TestWriteLargerThanTheSocketBufferIsComplete(t *testing.T) {
	client, server := newConnPair(t)
	expected := bytes.Repeat([]byte("0123456"), 4<<20)
	go func() {
		_, _ = client.Write(expected)
		_ = client.Close()
	}()
	if actual, err := io.ReadAll(server); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("actual %d bytes (error %v), expected the %d written bytes", len(actual), err, len(expected))
	}
}

func TestDeadlines(t *testing.T) {
	client, server := newConnPair(t)
	buf := make([]byte, 1<<20)
	assertTimeout := func(description string, err error) {
		t.Helper()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%s: actual error %v, expected os.ErrDeadlineExceeded", description, err)
		}
	}

	_ = server.SetDeadline(time.Now().Add(time.Millisecond))
	_, err := server.Read(buf)
	assertTimeout("read", err)
	for err = nil; err == nil; {
		_, err = server.Write(buf)
	}
	assertTimeout("write", err)

	_ = server.SetReadDeadline(time.Time{})
	_, _ = client.Write([]byte("x"))
	if n, err := server.Read(buf); n != 1 || err != nil {
		t.Fatalf("a read after the deadline was cleared: actual %d bytes (error %v), expected 1", n, err)
	}

	// The deadline must interrupt the read, whether it is set before or during the wait.
	for range 200 {
		_ = server.SetReadDeadline(time.Time{})
		go server.SetReadDeadline(time.Now()) //nolint:errcheck // the read's error verifies it
		_, err = server.Read(buf)
		assertTimeout("read with a deadline from another goroutine", err)
	}

	_ = server.SetReadDeadline(time.Time{})
	go server.Close()
	if _, err := server.Read(buf); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read on a closed connection: actual error %v, expected net.ErrClosed", err)
	}
}
