package deadletter_test

import (
	"context"
	"fmt"
	"log"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kafkasink-dev/sink/pkg/deadletter"
	"github.com/kafkasink-dev/sink/pkg/sink"
)

// startFakeKafka starts a fake cluster that has one dead letter.
func startFakeKafka(ctx context.Context) (brokers []string) {
	fake := kfake.MustCluster(kfake.SeedTopics(1, "deadletters"))
	context.AfterFunc(ctx, fake.Close)
	e := cloudevents.NewEvent()
	e.SetID("order-1")
	e.SetSource("/shop")
	e.SetType("com.example.order")
	e.SetExtension("knativeerrorcode", 500)
	e.SetExtension("knativeerrordata", []byte("no customer 4711"))
	producer, err := sink.NewProducer(sink.Config{Brokers: fake.ListenAddrs(), Topic: "deadletters"})
	if err == nil {
		defer producer.Close(ctx)
		_, err = producer.Send(ctx, sink.Event(e))
	}
	if err != nil {
		log.Fatal(err)
	}
	return fake.ListenAddrs()
}

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	snapshot, err := deadletter.Open(ctx, deadletter.Config{Brokers: startFakeKafka(ctx), Topic: "deadletters"})
	if err == nil {
		filter := deadletter.Filter{Types: []string{"com.example.order"}}
		_, err = snapshot.Scan(ctx, filter, func(l *deadletter.Letter) error {
			fmt.Println(l.Event().ID(), l.Cause.ID, l.Cause.Code, l.Cause.Pattern)
			return nil
		})
	}
	fmt.Println(err)
	// Output:
	// order-1 97db7ad808 500 no customer *
	// <nil>
}
