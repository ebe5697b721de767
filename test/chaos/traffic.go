//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// httpClient never retries a request, so that the history checker records every attempt.
var httpClient = &fasthttp.Client{MaxIdemponentCallAttempts: 1, MaxConnsPerHost: 1000, MaxIdleConnDuration: time.Second}

// postEvents sends body to r, and returns the Kafka-Partition header and whether the status was 202.
func postEvents(r *replica, path, contentType string, body []byte) (partition string, accepted bool) {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI("http://" + r.addr + path)
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetContentType(contentType)
	request.SetBodyRaw(body)
	err := httpClient.DoTimeout(&request, &response, 40*time.Second)
	return string(response.Header.Peek("Kafka-Partition")), err == nil && response.StatusCode() == fasthttp.StatusAccepted
}

// startSenders starts all senders. The returned function stops them, and waits for their in-flight requests.
func (env *environment) startSenders() (stop func()) {
	ctx, cancel := context.WithCancel(env.ctx)
	var senders sync.WaitGroup
	for sender := range env.lastAcceptedAt {
		senders.Go(func() { env.sendBatches(ctx, sender) })
	}
	return func() {
		cancel()
		senders.Wait()
	}
}

// sendBatches sends batches sequentially, and retries each until it is accepted.
func (env *environment) sendBatches(ctx context.Context, sender int) {
	limiter := rate.NewLimiter(rate.Limit(*eventRate/keysPerSender/float64(len(env.lastAcceptedAt))), 1)
	first := eventID{sender, 0}
	path := "/relay/default/" + first.getStream().String()
	if first.getStream() == sinkStream {
		path = "/default/" + sinkStream.String()
	}
	for roundRobinIndex := sender; limiter.Wait(ctx) == nil; first.number += keysPerSender {
		var body []byte
		for key := range keysPerSender {
			body = fmt.Appendf(body, `,{"specversion":"1.0","id":"%d-%d","source":"/chaos","type":"t",`+
				`"partitionkey":"%[1]d/%[3]d","data":[%[2]d]}`, sender, first.number+key, key)
		}
		body[0], body = '[', append(body, ']')
		for accepted := false; !accepted; roundRobinIndex++ {
			if r := env.replicas[roundRobinIndex%len(env.replicas)]; r.isEndpoint.Load() {
				env.history.recordSend(first)
				_, accepted = postEvents(r, path, cloudevent.BatchType, body)
			} else if roundRobinIndex%len(env.replicas) != 0 {
				continue
			}
			if !accepted && !wait.SleepContext(ctx, 20*time.Millisecond) {
				return
			}
		}
		env.history.recordAcknowledgement(first)
		env.lastAcceptedAt[sender].Store(time.Now().UnixNano())
	}
}

// waitUntilAccepted waits until each sender of the streams up to lastStream has received a 202 after since.
func (env *environment) waitUntilAccepted(lastStream stream, since time.Time) error {
	return env.waitUntil("all senders receive a 202", func() bool {
		for i := range env.lastAcceptedAt[:int(lastStream+1)*sendersPerStream] {
			if env.lastAcceptedAt[i].Load() < since.UnixNano() {
				return false
			}
		}
		return true
	})
}

// waitForRecovery waits until events are accepted and delivered again, and the backlog is drained.
func (env *environment) waitForRecovery() error {
	if err := env.waitUntilAccepted(orderedStream, time.Now()); err != nil {
		return err
	}
	var newestBatches []eventID // each Relay sender's newest batch
	env.history.mu.Lock()
	for sender := sendersPerStream; sender < len(env.lastAcceptedAt); sender++ {
		newestBatches = append(newestBatches, eventID{sender, len(env.history.events[sender]) - keysPerSender})
	}
	env.history.mu.Unlock()
	err := env.waitUntil("the newest batches are delivered", func() bool {
		env.history.mu.Lock()
		defer env.history.mu.Unlock()
		for _, batch := range newestBatches {
			for _, highest := range env.history.highestDelivered[batch.sender] {
				if highest < batch.number {
					return false
				}
			}
		}
		return true
	})
	wait.SleepContext(env.ctx, time.Second) // so that this fault's duplicates are not attributed to the next one
	return err
}
