package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/pkg/delivery"
)

func ExampleSender_Deliver() {
	subscriber := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "database unavailable", http.StatusInternalServerError)
	}))
	defer subscriber.Close()
	target, _ := url.Parse(subscriber.URL)

	e := cloudevents.NewEvent()
	e.SetID("order-1")
	e.SetSource("/shop")
	e.SetType("com.example.order")
	sender := delivery.NewSender(delivery.SenderOptions{URL: target})
	err := sender.Deliver(context.Background(), e, delivery.Policy{Retries: 2, Delay: time.Millisecond})
	if deliveryErr, ok := errors.AsType[*delivery.Error](err); ok {
		fmt.Println(deliveryErr.Status, deliveryErr.Attempts)
	}
	fmt.Println(err)
	// Output:
	// 500 3
	// 500 Internal Server Error: "database unavailable", after 3 attempts
}
