//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// load is a closed-loop workload: each sender waits for a response before its next request.
type load struct {
	requestSpec
	targets     []string // assigned to the senders round-robin
	senderCount int
	usesHTTP2   bool // all senders share one connection
}

// newDefaultLoad returns the default workload.
func newDefaultLoad(target string, senders int) load {
	return load{size: 1024, targets: []string{target}, senderCount: senders}
}

// loopbackTLSConfig skips verification, because this process generated the certificate for a server on loopback.
var loopbackTLSConfig = &tls.Config{InsecureSkipVerify: true}

// postFunc sends one request, and returns the response status and body.
type postFunc func(headers, body []byte) (int, []byte, error)

// run sends requests, numbered from 1, while shouldSend returns true. It returns the sorted latencies, or an error for
// any status other than 202.
func (l load) run(ctx context.Context, shouldSend func(number int64) bool) ([]time.Duration, error) {
	var sentCount atomic.Int64
	latencies := make([][]time.Duration, l.senderCount)
	senders, ctx := errgroup.WithContext(ctx)
	sharedTransport := &http.Transport{
		Protocols: new(http.Protocols), TLSClientConfig: loopbackTLSConfig.Clone(), MaxConnsPerHost: 1,
	}
	sharedTransport.Protocols.SetHTTP2(true)
	sharedTransport.Protocols.SetUnencryptedHTTP2(true)
	defer sharedTransport.CloseIdleConnections()
	for senderIndex := range l.senderCount {
		senders.Go(func() (err error) {
			target := l.targets[senderIndex%len(l.targets)]
			send := newHTTP2Sender(ctx, sharedTransport, target)
			if !l.usesHTTP2 {
				if send, err = newHTTP1Sender(ctx, target); err != nil {
					return err
				}
			}
			requests := l.newBuilder(senderIndex)
			for n := sentCount.Add(1); shouldSend(n); n = sentCount.Add(1) {
				headers, body := requests.buildRequest(n)
				start := time.Now()
				status, responseBody, err := send(headers, body)
				if err != nil {
					return err
				}
				if status != http.StatusAccepted {
					return fmt.Errorf("response of %s: actual %d %.300q, expected 202", target, status, responseBody)
				}
				latencies[senderIndex] = append(latencies[senderIndex], time.Since(start))
			}
			return nil
		})
	}
	if err := senders.Wait(); err != nil {
		return nil, err
	}
	sorted := slices.Concat(latencies...)
	slices.Sort(sorted)
	return sorted, nil
}

// newHTTP1Sender serializes requests directly, because a client library would use more CPU than the server under test.
func newHTTP1Sender(ctx context.Context, target string) (postFunc, error) {
	u, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	if u.Scheme == "https" {
		conn = tls.Client(conn, loopbackTLSConfig)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: ", u.RequestURI(), u.Host)
	prefixLength, reader := len(request), bufio.NewReader(conn)
	var response fasthttp.Response
	return func(headers, body []byte) (int, []byte, error) {
		request = append(strconv.AppendInt(request[:prefixLength], int64(len(body)), 10), "\r\n"...)
		request = append(append(append(request, headers...), "\r\n"...), body...)
		if _, err := conn.Write(request); err != nil {
			return 0, nil, err
		}
		err := response.Read(reader)
		return response.StatusCode(), response.Body(), err
	}, nil
}

func newHTTP2Sender(ctx context.Context, transport *http.Transport, target string) postFunc {
	return func(headers, body []byte) (int, []byte, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
		if err != nil {
			return 0, nil, err
		}
		for line := range strings.Lines(string(headers)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			request.Header[name] = []string{value}
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, nil, err
		}
		defer response.Body.Close()
		responseBody, err := io.ReadAll(response.Body)
		return response.StatusCode, responseBody, err
	}
}

func limitDuration(d time.Duration) func(int64) bool {
	end := time.Now().Add(d)
	return func(int64) bool { return time.Now().Before(end) }
}

func limitCount(count int) func(int64) bool {
	return func(number int64) bool { return number <= int64(count) }
}

func toMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
