package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/operations"
)

func newStatusCommand(s *session) *cobra.Command {
	var target targetFlags
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each Relay's backlog and dead letters",
		Long: `Show each Relay's backlog, its events that wait for a retry, and its unresolved dead
letters, as stored in Kafka. It also shows the orphaned backlogs of deleted Relays.
` + targetHelp,
		Example: "  sink status\n  sink status -f examples/kafka-dls.yaml --embedded-kafka .kafka",
	}
	target.addFlags(cmd, s)
	output.addFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return cmp.Or(cobra.NoArgs(cmd, args), target.validateFlags(cmd), output.validateFormat())
	}
	cmd.RunE = wrapRunError(func(cmd *cobra.Command) error {
		s.bindRemoteInput(cmd)
		return target.runWithService(cmd, localInput{}, func(service *operations.Service) error {
			status, err := service.GetStatus(cmd.Context(), s.getPrincipal())
			if err != nil {
				return err
			}
			if err := cmp.Or(cmd.Context().Err(), s.newPrinter(cmd, output).PrintStatus(status)); err != nil {
				return err
			}
			if slices.ContainsFunc(status.Relays, func(r *operations.RelayStatus) bool { return r.Error != "" }) {
				return errors.New("some counts are missing")
			}
			return nil
		})
	})
	return cmd
}
