// Command producers writes events with one of several Kafka clients for DURATION, and prints the events per second.
//
//	producers async|send|sarama|sdk BROKER TOPIC BYTES DURATION
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/cloudevents/sdk-go/protocol/kafka_sarama/v2"
	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/pkg/sink"
)

// senderCount is the number of concurrent blocking sends.
const senderCount = 64

var (
	ctx           = context.Background()
	broker, topic string
	data          []byte
	writtenCount  atomic.Int64
)

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	methods := map[string]func(){"async": runSendAsync, "send": runSend, "sarama": runSarama, "sdk": runSDK}
	if len(os.Args) != 6 || methods[os.Args[1]] == nil {
		log.Fatal("usage: producers async|send|sarama|sdk BROKER TOPIC BYTES DURATION")
	}
	size, err := strconv.Atoi(os.Args[4])
	exitOnError(err)
	duration, err := time.ParseDuration(os.Args[5])
	exitOnError(err)
	broker, topic, data = os.Args[2], os.Args[3], []byte(`"`+strings.Repeat("x", size-2)+`"`)
	go methods[os.Args[1]]()
	time.Sleep(duration / 3) // to connect and warm up
	initialCount := writtenCount.Load()
	time.Sleep(duration)
	fmt.Println(float64(writtenCount.Load()-initialCount) / duration.Seconds())
}

// newEventSource returns a function that cycles through pre-built keyless events.
func newEventSource() func() cloudevents.Event {
	prebuilt := make([]cloudevents.Event, 256)
	for i := range prebuilt {
		prebuilt[i] = cloudevents.NewEvent()
		prebuilt[i].SetID(strconv.Itoa(1e6 + i))
		prebuilt[i].SetSource("/bench/shop")
		prebuilt[i].SetType("com.example.order")
		prebuilt[i].SetDataContentType("application/json")
		prebuilt[i].DataEncoded = data
	}
	var index uint8
	return func() cloudevents.Event {
		index++
		return prebuilt[index]
	}
}

func newProducer() *sink.Producer {
	p, err := sink.NewProducer(sink.Config{Brokers: []string{broker}, Topic: topic})
	exitOnError(err)
	return p
}

func countResult(_ sink.Receipt, err error) {
	exitOnError(err)
	writtenCount.Add(1)
}

func runSendAsync() {
	for p, nextEvent := newProducer(), newEventSource(); ; {
		exitOnError(p.SendAsync(ctx, sink.Event(nextEvent()), countResult))
	}
}

func runSend() {
	p := newProducer()
	runBlockingSenders(func(e cloudevents.Event) { countResult(p.Send(ctx, sink.Event(e))) })
}

func runBlockingSenders(send func(cloudevents.Event)) {
	var senders sync.WaitGroup
	for range senderCount {
		senders.Go(func() {
			for nextEvent := newEventSource(); ; {
				send(nextEvent())
			}
		})
	}
	senders.Wait()
}

// newIdempotentConfig configures the other clients with the same delivery guarantee as pkg/sink.
func newIdempotentConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	return config
}

// runSarama sends equivalent pre-built records with Sarama alone.
func runSarama() {
	p, err := sarama.NewAsyncProducer([]string{broker}, newIdempotentConfig())
	exitOnError(err)
	go func() { log.Fatal(<-p.Errors()) }()
	go func() {
		for range p.Successes() {
			writtenCount.Add(1)
		}
	}()
	var headers []sarama.RecordHeader
	for _, pair := range [][2]string{
		{"ce_specversion", "1.0"}, {"ce_id", "1000000"}, {"ce_source", "/bench/shop"}, {"ce_type", "com.example.order"},
		{"content-type", "application/json"},
	} {
		headers = append(headers, sarama.RecordHeader{Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	for value := sarama.Encoder(sarama.ByteEncoder(data)); ; {
		p.Input() <- &sarama.ProducerMessage{Topic: topic, Headers: headers, Value: value}
	}
}

func runSDK() {
	sender, err := kafka_sarama.NewSender([]string{broker}, newIdempotentConfig(), topic)
	exitOnError(err)
	client, err := cloudevents.NewClient(sender)
	exitOnError(err)
	runBlockingSenders(func(e cloudevents.Event) { countResult(sink.Receipt{}, client.Send(ctx, e)) })
}
