package telemetry

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"knative.dev/pkg/observability"
	"knative.dev/pkg/observability/tracing"
)

// Config is Knative's config-observability.
type Config = observability.Config

const (
	protocolNone = tracing.ProtocolNone
	protocolGRPC = tracing.ProtocolGRPC
	protocolHTTP = tracing.ProtocolHTTPProtobuf
)

var defaultTraceEndpoints = map[string]string{
	protocolGRPC: "http://localhost:4317",
	protocolHTTP: "http://localhost:4318/v1/traces",
}

// ParseConfigMap parses the data of config-observability, which may be nil.
func ParseConfigMap(data map[string]string) (*Config, error) { return observability.NewFromMap(data) }

// ParseEnvConfig reads which exporters OpenTelemetry's environment variables enable.
// The exporters and the sampler read the other variables directly.
func ParseEnvConfig() (*Config, error) {
	c := observability.DefaultConfig()
	var err error
	c.Metrics.Protocol, err = getExportProtocol("METRICS", "prometheus")
	if err != nil {
		return nil, err
	}
	c.Tracing.Protocol, err = getExportProtocol("TRACES", "console")
	if err != nil {
		return nil, err
	}
	c.Tracing.Endpoint = defaultTraceEndpoints[c.Tracing.Protocol]
	if os.Getenv("OTEL_TRACES_SAMPLER") == "" { // Knative's default is to sample nothing
		err = os.Setenv("OTEL_TRACES_SAMPLER", "parentbased_always_on")
	}
	return c, err
}

// getExportProtocol returns protocolNone unless an endpoint or an exporter is configured for signal.
func getExportProtocol(signal, otherExporter string) (string, error) {
	getOTLPSetting := func(setting string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+setting), os.Getenv("OTEL_EXPORTER_OTLP_"+setting))
	}
	variable := "OTEL_" + signal + "_EXPORTER"
	switch exporter := os.Getenv(variable); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"),
		exporter == "none", exporter == "" && getOTLPSetting("ENDPOINT") == "":
		return protocolNone, nil
	case exporter == otherExporter:
		return strings.Replace(exporter, "console", tracing.ProtocolStdout, 1), nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("%s is %q: it must be otlp, %s or none", variable, exporter, otherExporter)
	}
	protocol := cmp.Or(getOTLPSetting("PROTOCOL"), protocolHTTP)
	if protocol != protocolHTTP && protocol != protocolGRPC {
		return "", fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q: it must be %s or %s", protocol, protocolHTTP, protocolGRPC)
	}
	return protocol, nil
}
