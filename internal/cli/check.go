package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/cli/check"
	"github.com/kafkasink-dev/sink/internal/config/manifest"
	"github.com/kafkasink-dev/sink/internal/humanize"
)

func newCheckCommand() *cobra.Command {
	var files fileFlags
	var shouldConnect bool
	cmd := &cobra.Command{
		Use:   "check -f PATH...",
		Short: "Validate manifests, and print their retry schedules, topics and ACLs",
		Long: `Validate manifests, and print each Relay's retry schedule and the topics and ACLs
that each resource requires. It also warns about a Knative Broker or Trigger in the
files that has no dead-letter sink or no retries. Warnings do not fail the check.`,
		Example: "  sink check -f examples/\n  kubectl get brokers,triggers,kafkasinks -A -o yaml | sink check -f -",
	}
	files.addFlags(cmd)
	cmd.Flags().BoolVar(&shouldConnect, "connect", false,
		"also inspect the topics in Kafka; nothing is created or written")
	cmd.RunE = wrapRunError(func(cmd *cobra.Command) error {
		source, err := manifest.NewSource(files.paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		loaded, err := source.Load()
		if err != nil {
			return err
		}
		for _, notice := range loaded.Notices {
			cmd.PrintErrln("notice:", notice)
		}
		for _, notice := range loaded.NeedsCluster {
			cmd.PrintErrln("notice: only for a cluster:", notice)
		}
		for _, warning := range loaded.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		if len(loaded.Sinks)+len(loaded.Notices) == 0 {
			return errors.New("the files contain no resources")
		}
		out := cmd.OutOrStdout()
		check.Describe(out, loaded.Config)
		if shouldConnect {
			devBroker, stop, err := files.openDevBroker(cmd)
			if err != nil {
				return err
			}
			defer stop()
			if err := check.Connect(cmd.Context(), out, loaded.Config, devBroker); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "Valid: %s, %s, %s.\n",
			humanize.FormatCount(len(loaded.Sinks), "KafkaSink"), humanize.FormatCount(len(loaded.Relays), "Relay"),
			humanize.FormatCount(len(loaded.Warnings), "warning"))
		return nil
	})
	return cmd
}
