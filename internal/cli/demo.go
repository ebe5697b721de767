package cli

import (
	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	var keepsRunning bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show retries and a dead letter on an embedded broker, with no setup",
		Args:  cobra.NoArgs,
		RunE: wrapRunError(func(cmd *cobra.Command) error {
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), keepsRunning)
		}),
	}
	cmd.Flags().BoolVar(&keepsRunning, "keep", false, "keep running with a console, and print example commands")
	return cmd
}
