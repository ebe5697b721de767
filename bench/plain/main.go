// Command plain is the benchmark's reference implementation: a minimal KafkaSink built on net/http, sdk-go and Sarama's
// idempotent producer.
//
//	plain LISTEN BROKER TOPIC
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/IBM/sarama"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: plain LISTEN BROKER TOPIC")
	}
	listen, broker, topic := os.Args[1], os.Args[2], os.Args[3]
	config := sarama.NewConfig()
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewMurmur2Partitioner
	producer, err := sarama.NewSyncProducer([]string{broker}, config)
	if err != nil {
		log.Fatal(err)
	}
	headers := []sarama.RecordHeader{{Key: []byte("content-type"), Value: []byte("application/cloudevents+json")}}

	log.Fatal(http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e, err := cehttp.NewEventFromHTTPRequest(r)
		if err == nil {
			err = e.Validate()
		}
		var value []byte
		if err == nil {
			value, err = e.MarshalJSON()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		message := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(value), Headers: headers}
		if key, ok := e.Extensions()["partitionkey"].(string); ok {
			message.Key = sarama.StringEncoder(key)
		}
		if _, _, err := producer.SendMessage(message); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})))
}
