package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// startSpan starts a child span of e's trace headers, and replaces e's traceparent with
// the span's. If the span is not sampled, it returns nil and does not modify e.
func (m *ResourceMetrics) startSpan(name string, kind trace.SpanKind, e *cloudevent.Event) trace.Span {
	tracer := m.telemetry.tracer.Load()
	if tracer == nil {
		return nil
	}
	headers := propagation.MapCarrier{
		"traceparent": string(e.TraceHeader("traceparent")),
		"tracestate":  string(e.TraceHeader("tracestate")),
	}
	parentCtx := propagation.TraceContext{}.Extract(context.Background(), headers)
	ctx, span := (*tracer).Start(parentCtx, name+" "+m.Path, trace.WithSpanKind(kind))
	if !span.IsRecording() {
		return nil
	}
	for _, name := range []string{"id", "source", "type"} { // the attribute names are upstream's
		span.SetAttributes(attribute.String("messaging.message_"+name, string(truncateText(e.Get(name)))))
	}
	propagation.TraceContext{}.Inject(ctx, headers)
	e.SetTraceParent([]byte(headers["traceparent"]))
	return span
}

// endSpan ends span with an HTTP status, which is 0 if there was no response.
func endSpan(span trace.Span, status int) {
	if status != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", status))
	}
	if status/100 != 2 {
		span.SetStatus(codes.Error, http.StatusText(status))
	}
	span.End()
}

// StartDeliverySpan implements dispatch.Options.StartSpan. It returns nil for an event without a traceparent.
func (m *ResourceMetrics) StartDeliverySpan(name string, e *cloudevent.Event, attempt int) func(status int) {
	if m.telemetry.tracer.Load() == nil || e.TraceHeader("traceparent") == nil {
		return nil
	}
	span := m.startSpan(name, trace.SpanKindClient, e)
	if span == nil {
		return nil
	}
	span.SetAttributes(attribute.Int("sink.attempt", attempt))
	return func(status int) { endSpan(span, status) }
}
