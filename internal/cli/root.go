// Package cli has the commands of `sink`: their flags, prompts and output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

// Exit codes, besides 0.
const (
	exitFailed = 1
	exitUsage  = 2
)

// Run executes the command in os.Args, and returns its exit code.
func Run() int {
	producer.DisableSaramaMetrics()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process immediately
	return executeCommand(ctx, newLocalSession())
}

// executeCommand runs the session's command, and returns its exit code.
func executeCommand(ctx context.Context, s *session) int {
	root := &cobra.Command{
		Use:   "sink",
		Short: "A CloudEvents sink and dead-letter service for Kafka",
		Long: `sink writes CloudEvents to Kafka, delivers them with durable retries, and stores
those that fail as dead letters. For a demonstration, run: sink demo`,
		Version:       getVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDemoCommand(), newServeCommand(), newCheckCommand(), newSendCommand(s), newDLQCommand(s),
		newStatusCommand(s), newConsoleCommand(s), newVersionCommand(), newRemoteCommand())
	root.SetArgs(s.Args)
	command, err := root.ExecuteContextC(ctx)
	if code, isReported := errors.AsType[exitCode](err); err == nil || isReported {
		return int(code)
	}
	for line := range strings.SplitSeq(redact.Text(err.Error()), "\n") {
		fmt.Fprintln(os.Stderr, terminal.EscapeControlCharacters(strings.ReplaceAll(line, "\t", "  ")))
	}
	if _, ok := errors.AsType[runtimeError](err); ok {
		return exitFailed
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
	return exitUsage
}

// runtimeError is an error of a command with valid arguments. All other errors are usage errors.
type runtimeError struct{ error }

func (e runtimeError) Unwrap() error { return e.error }

// wrapRunError returns a cobra RunE function that marks the errors of run as runtimeError.
func wrapRunError(run func(*cobra.Command) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		err := run(cmd)
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		if err != nil {
			return runtimeError{err}
		}
		return nil
	}
}
