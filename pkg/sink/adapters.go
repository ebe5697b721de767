package sink

import (
	"context"
	"errors"
	"net/http"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/protocol"

	"github.com/kafkasink-dev/sink/internal/ingress"
)

// Handler returns a KafkaSink on the Producer's topic, at whatever path it is
// mounted. It responds as `sink serve` does, and performs no authentication.
func (p *Producer) Handler() http.Handler {
	route := ingress.Route{Authorizer: ingress.DenyAll{Reason: errors.New("not written: Config.Topic is not set")}}
	if p.config.Topic != "" {
		route = ingress.Route{Destination: p.getSink(p.config.Topic), IncludePosition: true}
	}
	openReceiver, closedReceiver := ingress.NewReceiver(), ingress.NewReceiver()
	openReceiver.SetRoutes(map[string]ingress.Route{"": route})
	closedErr := errors.New("not written: " + errClosed.Error())
	closedReceiver.SetRoutes(map[string]ingress.Route{"": {Authorizer: ingress.DenyAll{Reason: closedErr}}})
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		receiver := closedReceiver
		flushGroup, err := p.beginSend()
		if err == nil {
			defer flushGroup.Done()
			receiver = openReceiver
		}
		receiver.ServePath(w, request, "")
	})
}

// Sender returns the Producer as sdk-go's protocol.Sender, for cloudevents.NewClient.
// A send is acknowledged once Kafka has the event.
func (p *Producer) Sender() protocol.Sender { return sender{p} }

type sender struct{ producer *Producer }

func (s sender) Send(ctx context.Context, m binding.Message, transformers ...binding.Transformer) (err error) {
	defer func() { _ = m.Finish(err) }() // its error concerns the source, not the write
	e, err := binding.ToEvent(ctx, m, transformers...)
	if err != nil {
		return sendError{ErrFatal, err}
	}
	_, err = s.producer.Send(ctx, Event(*e))
	return err
}
