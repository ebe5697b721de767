// Package demo runs a scenario in one process: an embedded broker, a Relay,
// a subscriber with intermittent failures, and a dead letter that is read from its topic.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"github.com/kafkasink-dev/sink/internal/config/manifest"
	"github.com/kafkasink-dev/sink/internal/console"
	"github.com/kafkasink-dev/sink/internal/devkafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/operations"
	"github.com/kafkasink-dev/sink/internal/server"
)

//go:embed orders.yaml
var manifests string

const (
	relayPath       = "/relay/default/orders"
	deadLetterTopic = "deadletters"
	scenarioTimeout = 12 * time.Second
)

// Run prints the scenario to out. With keepsRunning, it then serves until ctx is cancelled.
func Run(ctx context.Context, out, errOut io.Writer, keepsRunning bool) (err error) {
	dir, err := os.MkdirTemp("", "sink-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	broker, err := devkafka.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer broker.Close()

	connectionCtx, closeConnections := context.WithCancel(context.WithoutCancel(ctx))
	defer closeConnections()

	printer := log.New(out, "", 0) // a Logger serializes these writes and the subscriber's
	orders := newSubscriber(printer)
	subscriber := httptest.NewServer(orders)
	defer subscriber.Close()

	manifestPath, subscriberURL := filepath.Join(dir, "orders.yaml"), subscriber.URL+"/orders"
	content := strings.Replace(manifests, "SUBSCRIBER", subscriberURL, 1)
	if err := os.WriteFile(manifestPath, []byte(content), 0o600); err != nil {
		return err
	}
	source, err := manifest.NewSource([]string{manifestPath}, nil)
	if err != nil {
		return err
	}
	srv, err := newServer(source, broker.Addr, errOut)
	if err != nil {
		return err
	}
	serveCtx, stop := context.WithCancel(ctx)
	serveErr := make(chan error)
	go func() { serveErr <- srv.Serve(serveCtx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-serveErr)
	}()

	printer.Printf("Kafka       %s (embedded, for development only)", broker.Addr)
	printer.Printf("Relay       %s: 3 retries, after 0.2, 0.4 and 0.8 s", srv.URL()+relayPath)
	printer.Printf("Subscriber  %s/orders: flaky\n\n", subscriber.URL)
	if err := runScenario(ctx, printer, srv.URL()+relayPath, broker.Addr, orders); err != nil {
		return fmt.Errorf("the demo did not finish: %w", err)
	}
	if !keepsRunning {
		printer.Print("To try it yourself, and to see the console, run the demo again with --keep.")
		return nil
	}
	if err := writeSampleDeadLetters(ctx, broker.Addr, subscriberURL); err != nil {
		return err
	}
	service := operations.NewService(operations.NewFileLoader(admin.NewPool(connectionCtx, broker.Addr), source))
	api := console.NewAPI(service, operations.Principal{Name: "demo"})
	defer api.Close()
	consoleServer, err := console.Listen("127.0.0.1:0", api)
	if err != nil {
		return err
	}
	defer consoleServer.Close()
	printer.Printf(`Still running; Ctrl-C ends it and removes its data. The topic now also has some
sample dead letters. Inspect and replay them in a browser:

  %s

Or in another terminal:

  sink dlq causes -f %s --embedded-kafka %s

Send an event that fails (with "ce-type: com.example.order.placed" it is delivered):

  curl -i %s -H 'ce-specversion: 1.0' -H 'ce-id: mine-1' -H 'ce-source: /me' `+
		`-H 'ce-type: %s' -H 'content-type: application/json' -d '{"order":4}'

Read the dead letters:

  kcat -C -e -q -b %s -t %s

`, consoleServer.URL, manifestPath, dir, srv.URL()+relayPath, typeBroken, broker.Addr, deadLetterTopic)
	<-ctx.Done()
	return nil
}

func newServer(source *manifest.Source, broker string, errOut io.Writer) (*server.Server, error) {
	loaded, err := source.Load()
	if err != nil {
		return nil, err
	}
	srv, err := server.New(server.Options{
		Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", DevBroker: broker,
		Log: slog.New(slog.NewTextHandler(errOut, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return nil, err
	}
	resolved, err := loaded.ResolveEndpoints(srv.Addr())
	if err != nil {
		srv.Close()
		return nil, err
	}
	srv.Apply(resolved)
	return srv, nil
}

func runScenario(ctx context.Context, printer *log.Logger, relayURL, broker string, orders *subscriber) error {
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()
	client, err := cloudevents.NewClientHTTP(cloudevents.WithTarget(relayURL))
	if err != nil {
		return err
	}
	for i, step := range []struct{ eventType, description string }{
		{typePlaced, "The subscriber is healthy."},
		{typeFlaky, "The subscriber fails twice. The event waits in Kafka between attempts."},
		{typeBroken, "The subscriber keeps failing, so the event becomes a dead letter."},
	} {
		printer.Printf("%d. %s", i+1, step.description)
		if result := client.Send(ctx, newOrder(i+1, step.eventType)); !cloudevents.IsACK(result) {
			return result
		}
		if step.eventType == typeBroken {
			break
		}
		select {
		case <-orders.delivered:
			printer.Println()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return printFirstDeadLetter(ctx, printer, broker)
}
