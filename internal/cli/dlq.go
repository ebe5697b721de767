package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/cli/report"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/dlq/replay"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/operations"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

func newDLQCommand(s *session) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Inspect and replay dead letters",
		Long:  "Inspect a KafkaSink's dead letters, and replay or discard them.\n" + targetHelp,
		Example: `  sink dlq causes default/kafka-dls
  sink dlq show default/kafka-dls order-4711
  sink dlq replay default/kafka-dls --cause 3f9a --rate 50`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("specify a command: causes, list, show, export, replay, discard or restore")
		},
	}
	cmd.AddCommand(newCausesCommand(s), newListCommand(s), newShowCommand(s), newExportCommand(s), newReplayCommand(s),
		newMarkCommand(s, replay.Discard, "Mark dead letters as resolved; nothing is deleted"),
		newMarkCommand(s, replay.Restore, "Make discarded dead letters unresolved again"))
	return cmd
}

// dlqSubcommand has the flags and the state that all subcommands of `sink dlq` share.
type dlqSubcommand struct {
	*cobra.Command
	session      *session
	target       targetFlags
	output       outputFlag
	query        operations.Query
	since, until string

	// These are set while the command runs.
	service    *operations.Service
	progress   *terminal.Progress
	hasNoMatch bool
}

func newDLQSubcommand(s *session, use, short, long string) *dlqSubcommand {
	cmd := &cobra.Command{Use: use, Short: short, Long: cmp.Or(long, short+".") + "\n" + targetHelp}
	d := &dlqSubcommand{Command: cmd, session: s}
	d.target.addFlags(cmd, s)
	flags, filter := d.Flags(), &d.query.Filter
	flags.StringArrayVar(&filter.Causes, "cause", nil, "only dead letters with this cause `ID`, or ID prefix")
	flags.StringArrayVar(&filter.Relays, "relay", nil, "only dead letters of the Relay `NS/NAME`")
	flags.StringVar(&d.since, "since", "", "only events dead-lettered since `TIME`: 90m, 7d, 14:30, or a date and time")
	flags.StringVar(&d.until, "until", "", "only events dead-lettered before `TIME`")
	flags.StringArrayVar(&filter.Types, "type", nil, "only events of this `TYPE`")
	flags.StringArrayVar(&filter.Sources, "source", nil, "only events from this `SOURCE`")
	flags.StringArrayVar(&filter.IDs, "id", nil, "only events with this `ID`")
	flags.StringVar(&filter.SQL, "filter", "", "only events for which this CloudEvents `SQL` is true")
	flags.StringVar(&filter.Text, "search", "", "only events with this `TEXT` in an attribute, the data or the error")
	d.Args = func(_ *cobra.Command, args []string) error { return d.parseArgs(args) }
	return d
}

func (d *dlqSubcommand) parseArgs(args []string) (err error) {
	if len(args) > 1 {
		return fmt.Errorf("specify one KafkaSink, not %q; repeat -f for each path", args)
	} else if len(args) == 1 {
		if strings.TrimSpace(args[0]) == "" {
			return errors.New("the KafkaSink's name is empty")
		}
		d.query.SinkName = args[0]
	}
	filter, now := &d.query.Filter, time.Now().In(d.session.location)
	if filter.Causes != nil { // a flag with comma-separated values would drop an empty one
		filter.Causes = strings.Split(strings.Join(filter.Causes, ","), ",")
	}
	if filter.Since, err = dlq.ParseTime(d.since, now); err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	if filter.Until, err = dlq.ParseTime(d.until, now); err != nil {
		return fmt.Errorf("--until: %w", err)
	}
	return cmp.Or(d.target.validateFlags(d.Command), d.output.validateFormat(), filter.Validate())
}

// setRunFunc sets the command's implementation, and returns the command.
// getInput is called after the flags are parsed. It is nil if the command has no local input.
func (d *dlqSubcommand) setRunFunc(run func(context.Context) error, getInput func() localInput) *cobra.Command {
	d.RunE = wrapRunError(func(cmd *cobra.Command) error {
		d.session.bindRemoteInput(cmd)
		var input localInput
		if getInput != nil {
			input = getInput()
		}
		return d.target.runWithService(cmd, input, func(service *operations.Service) error {
			d.service, d.progress = service, d.session.newProgress(cmd)
			defer d.progress.Finish()
			d.query.OnProgress = func(scannedCount, totalCount int64) {
				d.progress.Update("reading", scannedCount, totalCount)
			}
			if err := run(cmd.Context()); err != nil || !d.hasNoMatch {
				return err
			}
			return d.validateSelectors(cmd.Context())
		})
	})
	return d.Command
}

// finishScan removes the progress bar, and reports skipped records and an empty result.
func (d *dlqSubcommand) finishScan(totals dlq.Totals) {
	d.progress.Finish()
	for _, notice := range report.FormatSkipNotices(totals) {
		d.progress.Printf("notice: %s", notice)
	}
	d.hasNoMatch = totals.MatchedCount == 0
	if d.hasNoMatch {
		d.progress.Printf("No dead letter matches. Scanned %s, of which %d are resolved.",
			humanize.FormatCount(totals.DeadLetterCount, "dead letter"), totals.ResolvedCount)
	}
}

// validateSelectors fails for a mistyped cause or Relay, which would otherwise appear to be resolved.
func (d *dlqSubcommand) validateSelectors(ctx context.Context) error {
	unknown, err := d.service.FindUnknownSelectors(ctx, d.session.getPrincipal(), d.query)
	for _, selector := range unknown {
		err = errors.Join(err,
			fmt.Errorf("--%s %q is not known: no dead letter has it, resolved or not", selector.Field, selector.Value))
	}
	return err
}

func (d *dlqSubcommand) addAllFlag() {
	includesResolved := d.Flags().Bool("all", false, "include dead letters that were replayed or discarded")
	d.PreRun = func(*cobra.Command, []string) {
		if *includesResolved {
			d.query.Filter.States = dlq.States
		}
	}
}
