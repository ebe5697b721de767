package demo

import (
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"time"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/kafka/consumer"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// printFirstDeadLetter waits for the topic's first record, and prints it.
func printFirstDeadLetter(ctx context.Context, printer *log.Logger, broker string) error {
	topic := admin.NewClient(ctx, []string{broker}, auth.Credentials{}).NewTopic(deadLetterTopic, nil)
	state := topic.Refresh(ctx)
	if state.MetadataErr != nil {
		return state.MetadataErr
	}
	fetcher := consumer.NewFetcher(ctx, topic)
	var records []kafka.Record
	for len(records) == 0 {
		result, err := fetcher.Fetch(ctx, consumer.FetchRequest{
			TopicID: state.ID, LeaderEpoch: kafka.NoEpoch, MaxBytes: 1 << 20, MaxWait: time.Second,
		})
		if err != nil {
			return err
		}
		records = result.Records
	}
	var e cloudevent.Event
	if err := cloudevent.Kafka.Decode(&e, &records[0].Message); err != nil {
		return err
	}
	printer.Printf("\nThe dead letter, read back from topic %q:", deadLetterTopic)
	for a := range e.Attributes() {
		value := string(a.Value)
		text, err := base64.StdEncoding.DecodeString(value)
		if string(a.Name) == format.ErrorDataExtension && err == nil {
			value += fmt.Sprintf(" (%q)", text)
		}
		printer.Printf("   %-19s %s", a.Name, value)
	}
	printer.Printf("   %-19s %s\n\n", "data", e.Data())
	return nil
}
