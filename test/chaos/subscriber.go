//go:build linux

package main

import (
	"bufio"
	"bytes"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// failureMode selects the subscriber's responses.
type failureMode int32

const (
	healthy failureMode = iota
	blocking
	resetting
	flapping
	unboundedBody
)

// One event in poisonInterval always fails, and one request in flakyInterval fails.
const poisonInterval, flakyInterval = 5003, 101

type subscriber struct {
	url          string
	mode         atomic.Int32
	requestCount atomic.Int64
	history      *historyChecker
}

func newSubscriber(history *historyChecker) (*subscriber, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &subscriber{url: "http://" + listener.Addr().String(), history: history}
	server := &fasthttp.Server{Handler: s.handleRequest, Logger: silentLogger{}}
	go server.Serve(listener) //nolint:errcheck // Serve runs until the process exits
	return s, nil
}

type silentLogger struct{}

func (silentLogger) Printf(string, ...any) {}

func parseID(text []byte) eventID {
	senderText, numberText, _ := bytes.Cut(text, []byte("-"))
	sender, senderErr := strconv.Atoi(string(senderText))
	number, numberErr := strconv.Atoi(string(numberText))
	if senderErr != nil || numberErr != nil {
		return eventID{-1, -1}
	}
	return eventID{sender, number}
}

func (s *subscriber) handleRequest(request *fasthttp.RequestCtx) {
	id, requestNumber := parseID(request.Request.Header.Peek("Ce-Id")), s.requestCount.Add(1)
	if string(request.PostBody()) != "["+strconv.Itoa(id.number)+"]" {
		id = eventID{-1, -1} // modified data counts as an event that was never sent
	}
	switch mode := failureMode(s.mode.Load()); {
	case mode == blocking:
		for failureMode(s.mode.Load()) == blocking {
			time.Sleep(50 * time.Millisecond)
		}
		request.SetStatusCode(fasthttp.StatusGatewayTimeout)
	case mode == resetting:
		_ = request.Conn().(*net.TCPConn).SetLinger(0)
		_ = request.Conn().Close()
	case mode == flapping && time.Now().UnixMilli()/300%2 == 0,
		id.number%poisonInterval == poisonInterval-1,
		requestNumber%flakyInterval == 0:
		request.SetStatusCode(fasthttp.StatusInternalServerError)
	case mode == unboundedBody:
		if requestNumber%2 == 0 {
			request.SetStatusCode(fasthttp.StatusServiceUnavailable)
		} else {
			s.history.recordDelivery(id)
		}
		request.SetBodyStreamWriter(func(writer *bufio.Writer) {
			for chunk := make([]byte, 2048); writer.Flush() == nil; time.Sleep(20 * time.Millisecond) {
				_, _ = writer.Write(chunk)
			}
		})
	default:
		s.history.recordDelivery(id)
		request.SetStatusCode(fasthttp.StatusAccepted)
	}
}
