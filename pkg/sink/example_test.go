package sink_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/pkg/sink"
)

var ctx = context.Background()

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleProducer_Send() {
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "orders"})
	exitOnError(err)
	defer producer.Close(ctx)

	e := cloudevents.NewEvent()
	e.SetID("order-1")
	e.SetSource("/shop")
	e.SetType("com.example.order")
	receipt, err := producer.Send(ctx, sink.Event(e).Key("customer-7").Partition(2).Header("tenant", "acme"))
	exitOnError(err)
	fmt.Println(receipt.Topic, receipt.Partition, receipt.Offset)
	// Output: orders 2 0
}

func ExampleProducer_SendAsync() {
	partitionByKeyLength := func(_ string, key []byte, partitionCount int) int { return len(key) % partitionCount }
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "prices", Partitioner: partitionByKeyLength})
	exitOnError(err)

	newPriceRecord := sink.Records(sink.String, sink.JSON[float64])
	for _, amount := range []float64{9.5, 9.75} {
		exitOnError(producer.SendAsync(ctx, newPriceRecord("pear", amount), func(r sink.Receipt, err error) {
			fmt.Println(amount, r.Partition, r.Offset, err)
		}))
	}
	exitOnError(producer.Close(ctx)) // it returns after both callbacks
	// Output:
	// 9.5 1 0 <nil>
	// 9.75 1 1 <nil>
}

func ExampleProducer_SendStream() {
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "stream"})
	exitOnError(err)
	defer producer.Close(ctx)

	messages := make(chan sink.Message)
	go func() {
		defer close(messages)
		for i := range 1000 {
			messages <- sink.Event(newOrderEvent(fmt.Sprint(i)))
		}
	}()
	writtenCount := 0
	err = producer.SendStream(ctx, sink.FromChannel(ctx, messages), func(_ sink.Message, _ sink.Receipt, err error) {
		if err == nil {
			writtenCount++
		}
	})
	fmt.Println(writtenCount, err)
	// Output: 1000 <nil>
}

func ExampleProducer_SendAtomic() {
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "stream"})
	exitOnError(err)
	defer producer.Close(ctx)

	receipts, err := producer.SendAtomic(ctx,
		sink.Event(newOrderEvent("order-2")),
		sink.Record(nil, []byte("order-2 placed")).Topic("audit"))
	exitOnError(err)
	fmt.Println(receipts[0].Topic, receipts[1].Topic)
	// Output: stream audit
}

func ExampleProducer_Handler() {
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "web", Partitioner: sink.Fixed(1)})
	exitOnError(err)
	defer producer.Close(ctx)
	mux := http.NewServeMux()
	mux.Handle("/events", producer.Handler())

	server := httptest.NewServer(mux)
	defer server.Close()
	response, err := server.Client().Post(server.URL+"/events", "application/cloudevents+json",
		strings.NewReader(`{"specversion":"1.0","id":"1","source":"/shop","type":"demo"}`))
	exitOnError(err)
	defer response.Body.Close()
	fmt.Println(response.Status, response.Header.Get("Kafka-Partition"))
	// Output: 202 Accepted 1
}

func ExampleProducer_Sender() {
	producer, err := sink.NewProducer(sink.Config{Brokers: brokers, Topic: "stream"})
	exitOnError(err)
	defer producer.Close(ctx)

	client, err := cloudevents.NewClient(producer.Sender(), cloudevents.WithTimeNow())
	exitOnError(err)
	fmt.Println(cloudevents.IsACK(client.Send(ctx, newOrderEvent("order-3"))))
	// Output: true
}
