package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/config/manifest"
	"github.com/kafkasink-dev/sink/internal/server"
	"github.com/kafkasink-dev/sink/internal/telemetry"
)

// certificateFlags are the values of --tls-cert and --tls-key.
type certificateFlags struct{ certFile, keyFile string }

func serveFiles(
	cmd *cobra.Command, files *fileFlags, certificate certificateFlags, options server.Options, isProfilingEnabled bool,
) error {
	ctx := cmd.Context()
	source, err := manifest.NewSource(files.paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	changes := source.Watch(ctx, certificate.certFile, certificate.keyFile)
	loaded, err := loadManifests(source, options.Log)
	if err != nil {
		return err
	}
	devBroker, stopBroker, err := files.openDevBroker(cmd)
	if err != nil {
		return err
	}
	defer stopBroker()
	options.DevBroker = devBroker
	srv, err := server.New(options)
	if err != nil {
		return err
	}
	defer srv.Close()
	telemetryConfig, err := telemetry.ParseEnvConfig()
	if err != nil {
		return err
	}
	if isProfilingEnabled {
		telemetryConfig.Runtime.Profiling = "enabled"
	}
	err = errors.Join(srv.Telemetry.Configure(telemetryConfig), applyManifests(ctx, srv, loaded, certificate))
	if err != nil {
		return err
	}
	reloadSignals := make(chan os.Signal, 1)
	signal.Notify(reloadSignals, syscall.SIGHUP)
	go func() {
		for {
			select {
			case <-changes:
			case <-reloadSignals:
			case <-ctx.Done():
				return
			}
			reloadManifests(ctx, srv, source, certificate, options.Log)
		}
	}()
	return srv.Serve(ctx)
}

func loadManifests(source *manifest.Source, log *slog.Logger) (*manifest.Result, error) {
	loaded, err := source.Load()
	if err != nil {
		return nil, err
	}
	for _, notice := range loaded.Notices {
		log.Info(notice, "reason", "ManifestNotice")
	}
	for _, warning := range loaded.Warnings {
		log.Warn(warning, "reason", "ManifestWarning")
	}
	if len(loaded.Sinks) == 0 {
		return nil, errors.New("the files contain no KafkaSink or Relay")
	}
	return loaded, nil
}

// applyManifests applies loaded to srv. If it returns an error, the running configuration is unchanged.
func applyManifests(ctx context.Context, srv *server.Server, loaded *manifest.Result, flags certificateFlags) error {
	desired, err := loaded.ResolveEndpoints(srv.Addr())
	if err != nil {
		return err
	}
	if err := srv.ValidateNoOrphanedBacklog(ctx, desired); err != nil {
		return err
	}
	if flags.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(flags.certFile, flags.keyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		desired.Certificate = &certificate
	}
	srv.Apply(desired)
	return nil
}

func reloadManifests(
	ctx context.Context, srv *server.Server, source *manifest.Source, certificate certificateFlags, log *slog.Logger,
) {
	loaded, err := loadManifests(source, log)
	if err == nil {
		err = applyManifests(ctx, srv, loaded, certificate)
	}
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			log.Error("keeping the running configuration", "reason", "ReloadRejected", "error", line)
		}
		return
	}
	log.Info("reloaded", "reason", "Reloaded", "sinks", len(loaded.Sinks), "relays", len(loaded.Relays))
}
