package httpsender

import (
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

func newTestEvent(t *testing.T) *cloudevent.Event {
	e := new(cloudevent.Event)
	if err := e.UnmarshalEnvelope([]byte(`{"specversion":"1.0","id":"1","source":"/s","type":"t","data":1}`)); err != nil {
		t.Fatal(err)
	}
	return e
}

func newTestSender(t *testing.T, server *httptest.Server) *Sender {
	t.Cleanup(server.Close)
	u, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return New(Options{URL: u, Mode: cloudevent.Binary, Timeout: time.Minute})
}

func TestConnectionIsReusedUntilTheSubscriberClosesIt(t *testing.T) {
	var connectionCount atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("body"))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connectionCount.Add(1)
		}
	}
	server.Start()
	s := newTestSender(t, server)
	for round := range int64(3) {
		for range 5 {
			if result := s.Send(newTestEvent(t), 0); !result.IsDelivered() {
				t.Fatalf("round %d: actual %s, expected a delivery", round, result)
			}
		}
		if connectionCount.Load() != round+1 {
			t.Fatalf("connections: actual %d, expected %d", connectionCount.Load(), round+1)
		}
		server.CloseClientConnections()
		<-time.After(2 * idleCheckThreshold) // the connection is checked only after this idle time
	}
}

func TestReplyClassification(t *testing.T) {
	const binary = "HTTP/1.1 200 OK\r\nce-specversion: 1.0\r\nce-id: r\r\nce-source: /s\r\nce-type: t\r\n"
	for response, expected := range map[string]string{
		binary + "Set-Cookie: a=b\r\nContent-Length: 2\r\n\r\nhi":                 "reply",
		binary + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n":         "reply",
		binary + "Connection: close\r\n\r\nhi":                                    "reply",
		binary + "Content-Length: 9\r\n\r\nhi":                                    "retry",
		binary + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n":                  "retry",
		binary + "Content-Length: 101\r\n\r\n" + strings.Repeat("x", 101):         "too large",
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi":                          "delivered",
		"HTTP/1.1 200 OK\r\nce-specversion: 1.0\r\nContent-Length: 0\r\n\r\n":     "delivered",
		"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n":         "delivered",
		"HTTP/1.0 200 OK\r\nContent-Type: application/cloudevents+json\r\n\r\n{}": "delivered",
	} {
		result := newTestSender(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(response))
			_ = conn.Close()
		}))).Send(newTestEvent(t), 100)
		actual := "delivered"
		switch {
		case !result.IsDelivered():
			actual = "retry"
		case result.IsReplyTooLarge():
			actual = "too large"
		case result.Reply != nil && string(result.Reply.Body) == "hi" && len(result.Reply.Headers) == 4:
			actual = "reply"
		}
		if actual != expected {
			t.Errorf("%q: actual %s (%+v), expected %s", response, actual, result, expected)
		}
	}
}

func TestResponseBeforeTheEndOfTheRequestIsRead(t *testing.T) {
	s := newTestSender(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})))
	e := newTestEvent(t)
	e.SetData(make([]byte, 32<<20)) // more than the sockets' buffers
	if result := s.Send(e, 0); result.Status != http.StatusRequestEntityTooLarge {
		t.Errorf("actual %s, expected 413", result)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	for header, expected := range map[string]time.Duration{
		"7": 7 * time.Second, "Mon, 04 Jan 2027 12:01:00 GMT": time.Minute,
		"Mon, 04 Jan 2027 11:00:00 GMT": 0,
		"":                              0, "-1": 0, "soon": 0, "99999999999999999999": math.MaxUint32 * time.Second,
	} {
		if actual := parseRetryAfter(503, header, now); actual != expected {
			t.Errorf("%q: actual %s, expected %s", header, actual, expected)
		}
	}
	if actual := parseRetryAfter(500, "7", now); actual != 0 {
		t.Errorf("status 500: actual %s, expected 0", actual)
	}
}

func TestOnlyRetryableFailuresAreRetried(t *testing.T) {
	for status, expected := range map[int]int{400: 1, 301: 1, 404: 3, 408: 3, 409: 3, 429: 3, 500: 3} {
		handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		err := newTestSender(t, httptest.NewServer(handler)).SendWithRetries(t.Context(), newTestEvent(t), twoRetries{})
		if failure, ok := errors.AsType[*Error](err); !ok || failure.AttemptCount != expected {
			t.Errorf("status %d: actual %v, expected %d attempts", status, err, expected)
		}
	}
}

type twoRetries struct{}

func (twoRetries) NextDelay(attemptCount int, _ time.Duration) (time.Duration, bool) {
	return 0, attemptCount <= 2
}

func TestRateLimiterKeepsEverySecondWithinTheRate(t *testing.T) {
	const latencyVariation = 10 * time.Millisecond
	start := time.Unix(1e9, 0)
	for _, perSecond := range []int{1, 7, 100, 2000} {
		limiter := NewRateLimiter(float64(perSecond))
		var times []time.Time
		for now := start; now.Sub(start) < 5*time.Second; now = now.Add(time.Millisecond) {
			for limiter.AllowN(now, 1) {
				times = append(times, now)
				if i := len(times) - 1 - perSecond; i >= 0 && now.Sub(times[i]) < time.Second+latencyVariation {
					t.Fatalf("actual %d requests in %s, expected at most %d", perSecond+1, now.Sub(times[i]), perSecond)
				}
			}
		}
		if expected := 5 * perSecond * 97 / 100; len(times) < expected {
			t.Errorf("rate %d: actual %d requests in 5 s, expected at least %d", perSecond, len(times), expected)
		}
	}
}

func TestBusyConnectionIsRenewed(t *testing.T) {
	var clientAddrs sync.Map
	s := newTestSender(t, httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		clientAddrs.Store(r.RemoteAddr, true)
	})))
	s.client.MaxConnDuration /= maxConnectionAge // 1 ns, unless it is unlimited
	for i := range 10 {
		if result := s.Send(newTestEvent(t), 0); !result.IsDelivered() {
			t.Fatalf("request %d: actual %s, expected a delivery", i, result)
		}
	}
	connectionCount := 0
	for range clientAddrs.Range {
		connectionCount++
	}
	if connectionCount < 5 {
		t.Errorf("connections: actual %d, expected at least 5", connectionCount)
	}
}
