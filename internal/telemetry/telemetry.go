// Package telemetry provides the process's metrics, traces and profiles. Metrics
// are always served for Prometheus, and can also be pushed with OTLP.
package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"knative.dev/pkg/observability"
	"knative.dev/pkg/observability/tracing"
)

const (
	serviceName = "kafkasink"
	// flushTimeout bounds the wait for a collector that may be unavailable.
	flushTimeout = 3 * time.Second
)

// Telemetry has the metric registry, the tracer and the exporters of one process.
type Telemetry struct {
	registry           *prometheus.Registry
	tracer             atomic.Pointer[trace.Tracer] // nil while tracing is disabled
	isProfilingEnabled atomic.Bool

	mu            sync.Mutex
	config        Config
	shutdownFuncs []func(context.Context) error
}

// New returns a Telemetry without exporters. collect produces the application's metrics.
func New(log *slog.Logger, collect func(chan<- prometheus.Metric)) *Telemetry {
	t := &Telemetry{registry: prometheus.NewRegistry(), config: *observability.DefaultConfig()}
	t.registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.CollectorFunc(collect),
	)
	logLimiter := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		logLimiter.Do(func() { log.Warn("cannot export telemetry", "reason", "TelemetryExportFailed", "error", err) })
	}))
	return t
}

// RegisterHandlers adds /metrics and /debug/pprof/ to the admin listener.
func (t *Telemetry) RegisterHandlers(mux *http.ServeMux) {
	mux.Handle("GET /metrics", promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{DisableCompression: true}))
	profileHandlers := map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace}
	for path, handler := range profileHandlers {
		mux.HandleFunc("GET /debug/pprof/"+path, func(w http.ResponseWriter, r *http.Request) {
			if !t.isProfilingEnabled.Load() {
				http.Error(w, "profiling is disabled: use --pprof, or set runtime-profiling in config-observability",
					http.StatusNotFound)
				return
			}
			handler(w, r)
		})
	}
}

// Configure replaces the exporters if config has changed. After an error, the previous exporters stay in use.
func (t *Telemetry) Configure(config *Config) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if *config == t.config {
		return nil
	}
	ctx := context.Background()
	// An error means that a part of OTEL_RESOURCE_ATTRIBUTES is invalid. The valid attributes are still returned.
	serviceResource, _ := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", serviceName)), resource.WithHost(), resource.WithFromEnv())
	tracerProvider, err := tracing.NewTracerProvider(ctx, config.Tracing, sdktrace.WithResource(serviceResource))
	if err != nil {
		return err
	}
	shutdownFuncs := []func(context.Context) error{tracerProvider.Shutdown}
	exporter, err := newMetricExporter(ctx, config.Metrics)
	if err != nil {
		go shutDownProviders(shutdownFuncs)
		return err
	}
	if exporter != nil {
		reader := sdkmetric.NewPeriodicReader(exporter,
			sdkmetric.WithProducer(bridge.NewMetricProducer(bridge.WithGatherer(t.registry))),
			sdkmetric.WithInterval(config.Metrics.ExportInterval))
		meterProvider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithResource(serviceResource))
		shutdownFuncs = append(shutdownFuncs, meterProvider.Shutdown)
	}
	if config.Tracing.Protocol == protocolNone {
		t.tracer.Store(nil)
	} else {
		t.tracer.Store(new(tracerProvider.Tracer(serviceName)))
	}
	t.isProfilingEnabled.Store(config.Runtime.ProfilingEnabled())
	go shutDownProviders(t.shutdownFuncs)
	t.config, t.shutdownFuncs = *config, shutdownFuncs
	return nil
}

// newMetricExporter returns nil unless metrics are pushed.
func newMetricExporter(ctx context.Context, config observability.MetricsConfig) (sdkmetric.Exporter, error) {
	switch {
	case config.Protocol == protocolGRPC && config.Endpoint != "":
		return otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(config.Endpoint))
	case config.Protocol == protocolGRPC:
		return otlpmetricgrpc.New(ctx)
	case config.Protocol == protocolHTTP && config.Endpoint != "":
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(config.Endpoint))
	case config.Protocol == protocolHTTP:
		return otlpmetrichttp.New(ctx)
	}
	return nil, nil
}

// Close flushes and stops the exporters.
func (t *Telemetry) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	shutDownProviders(t.shutdownFuncs)
}

func shutDownProviders(shutdownFuncs []func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, shutdown := range shutdownFuncs {
		if err := shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}
