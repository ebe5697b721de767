package demo

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/internal/relay/format"
	"github.com/kafkasink-dev/sink/pkg/sink"
)

// writeSampleDeadLetters writes six hours of generated dead letters. The subscriber accepts their events on a replay.
func writeSampleDeadLetters(ctx context.Context, broker, subscriber string) error {
	producer, err := sink.NewProducer(sink.Config{Brokers: []string{broker}, Topic: deadLetterTopic, Structured: true})
	if err != nil {
		return err
	}
	defer producer.Close(ctx)
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	return producer.SendStream(ctx, func(yield func(sink.Message) bool) {
		order := 1000
		for minutesAgo := 360; minutesAgo > 0; minutesAgo-- {
			yieldFailures := func(eventCount, status int, template string, args ...any) bool {
				for range eventCount {
					order++
					e := newDeadLetter(order, subscriber, status, fmt.Sprintf(template, args...))
					if !yield(sink.Event(e).Timestamp(now.Add(-time.Duration(minutesAgo) * time.Minute))) {
						return false
					}
				}
				return true
			}
			getSpikeCount := func(peakMinutesAgo, peakCount int) int {
				return max(0, peakCount-(minutesAgo-peakMinutesAgo)*(minutesAgo-peakMinutesAgo)/40-random.IntN(3))
			}
			if !yieldFailures(getSpikeCount(250, 14), 500,
				`{"error":"database unavailable","request":"%08x"}`, random.Uint32()) ||
				!yieldFailures(getSpikeCount(70, 7), 0, "timeout: no response within 30s") ||
				!yieldFailures(random.IntN(5)/4, 422, "customer %d has no delivery address", random.IntN(1e5)) {
				return
			}
		}
	}, nil)
}

func newDeadLetter(order int, subscriber string, status int, text string) cloudevents.Event {
	e := newOrder(order, typePlaced)
	e.SetExtension(format.ErrorDestinationExtension, subscriber)
	e.SetExtension(format.ErrorDataExtension, base64.StdEncoding.EncodeToString([]byte(text)))
	e.SetExtension(format.RelayExtension, "default/orders")
	if status != 0 {
		e.SetExtension(format.ErrorCodeExtension, status)
	}
	return e
}

func newOrder(order int, eventType string) cloudevents.Event {
	e := cloudevents.NewEvent()
	e.SetID(fmt.Sprint("order-", order))
	e.SetSource("/demo/shop")
	e.SetType(eventType)
	e.SetDataContentType(cloudevents.ApplicationJSON)
	e.DataEncoded = fmt.Appendf(nil, `{"order":%d}`, order)
	return e
}
