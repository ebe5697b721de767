package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/controller"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/server"
)

func newServeCommand() *cobra.Command {
	var files fileFlags
	var controllerOptions controller.Options
	var usesKubernetes, isProfilingEnabled bool
	var logFormat string
	var certificate certificateFlags
	options := &controllerOptions.Server
	cmd := &cobra.Command{
		Use:   "serve (-f PATH... | --kubernetes)",
		Short: "Serve the KafkaSinks and Relays in manifests, or in a cluster",
		Long: `Serve the KafkaSinks and Relays in manifests or in a cluster, and apply changes to them.
A KafkaSink is at /<namespace>/<name>, a Relay at /relay/<namespace>/<name>.
SIGTERM or Ctrl-C completes in-flight requests; a second signal exits immediately.`,
		Example: "  sink serve -f examples/kafka-dls.yaml\n" +
			"  sink serve -f examples/kafka-dls.yaml --embedded-kafka .kafka",
		RunE: wrapRunError(func(cmd *cobra.Command) error {
			logOptions := &slog.HandlerOptions{ReplaceAttr: redact.LogAttribute}
			options.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), logOptions))
			if logFormat == "json" {
				options.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), logOptions))
			}
			netutil.EnableRawSyscalls()
			defer runtime.KeepAlive(tuneMemory(options.Log))
			if usesKubernetes {
				return translateListenError(serveKubernetes(cmd.Context(), controllerOptions))
			}
			return translateListenError(serveFiles(cmd, &files, certificate, *options, isProfilingEnabled))
		}),
	}
	files.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:8080", "`ADDR` for events")
	flags.StringVar(&options.AdminListen, "admin-listen", "127.0.0.1:9090", "`ADDR` for /healthz, /readyz and /metrics")
	flags.StringVar(&logFormat, "log-format", "text", "`FORMAT` of the log: text or json")
	flags.BoolVar(&isProfilingEnabled, "pprof", false, "with -f: serve profiles at /debug/pprof/ on the admin listener")
	flags.BoolVar(&usesKubernetes, "kubernetes", false, "serve the cluster's resources instead of files")
	flags.StringVar(&options.TLSListen, "tls-listen", "", "`ADDR` for events over TLS")
	flags.StringVar(&certificate.certFile, "tls-cert", "",
		"with -f: `FILE` with the certificate for --tls-listen, in PEM")
	flags.StringVar(&certificate.keyFile, "tls-key", "", "with -f: `FILE` with the private key, in PEM")
	flags.StringVar(&controllerOptions.Service, "service", "kafka-sink-ingress",
		"with --kubernetes: `NAME` of the Service that selects the replicas")
	flags.BoolVar(&options.RelaysOnly, "relays-only", false,
		"with --kubernetes: serve only Relays; Knative's receiver serves KafkaSinks")

	validateFiles := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case logFormat != "text" && logFormat != "json":
			return fmt.Errorf("--log-format must be text or json, but is %q", logFormat)
		case usesKubernetes && isProfilingEnabled:
			return errors.New("with --kubernetes, set runtime-profiling in ConfigMap config-observability instead of --pprof")
		case usesKubernetes && (len(files.paths)+len(args) > 0 ||
			files.embeddedKafkaDir+certificate.certFile+certificate.keyFile != ""):
			return errors.New("--kubernetes cannot be combined with files, --embedded-kafka, --tls-cert or --tls-key")
		case usesKubernetes:
			return nil
		case slices.ContainsFunc([]string{"service", "relays-only"}, flags.Changed):
			return errors.New("--service and --relays-only require --kubernetes")
		case (options.TLSListen == "") != (certificate.certFile == "") ||
			(certificate.certFile == "") != (certificate.keyFile == ""):
			return errors.New("--tls-listen, --tls-cert and --tls-key must be set together")
		}
		return validateFiles(cmd, args)
	}
	return cmd
}

// translateListenError names the flag whose address cannot be bound. It returns other errors unchanged.
func translateListenError(err error) error {
	listenErr, ok := errors.AsType[*server.ListenError](err)
	if !ok {
		return err
	}
	flags := map[string]string{"Listen": "--listen", "AdminListen": "--admin-listen", "TLSListen": "--tls-listen"}
	return fmt.Errorf("cannot listen on %s: %w", flags[listenErr.Option], listenErr.Err)
}
