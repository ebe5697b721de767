package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/cli/report"
	"github.com/kafkasink-dev/sink/internal/dlq/replay"
	"github.com/kafkasink-dev/sink/internal/operations"
)

// changeCommand is a subcommand of `sink dlq` that prints a preview, prompts for confirmation, and records outcomes.
type changeCommand struct {
	*dlqSubcommand
	request               replay.Request
	isDryRun, skipsPrompt bool
}

func newChangeCommand(s *session, action replay.Action, short, long string) *changeCommand {
	c := &changeCommand{dlqSubcommand: newDLQSubcommand(s, string(action)+" [NS/NAME]", short, long)}
	c.request.Action = action
	c.output.addFlag(c.Command)
	c.Flags().BoolVar(&c.isDryRun, "dry-run", false, "print the preview, and change nothing")
	c.Flags().BoolVarP(&c.skipsPrompt, "yes", "y", false, "do not prompt for confirmation")
	c.Flags().StringVar(&c.request.Reason, "reason", "", "`TEXT` to record in the outcomes, with the user and the time")
	return c
}

func (c *changeCommand) hasPrompt() bool { return !c.isDryRun && !c.skipsPrompt }

func newMarkCommand(s *session, action replay.Action, short string) *cobra.Command {
	c := newChangeCommand(s, action, short, "")
	if action == replay.Restore {
		c.Flags().BoolVar(&c.request.RestoresQueued, "queued", false,
			"restore queued and retrying dead letters instead, after their Relay or its topics were deleted")
		c.Flags().BoolVar(&c.request.RestoresDuplicates, "duplicates", false,
			"restore the dead letters that a replay marked as duplicates instead")
		c.MarkFlagsMutuallyExclusive("queued", "duplicates")
	}
	return c.setRunFunc(c.runChange, func() localInput { return localInput{hasPrompt: c.hasPrompt()} })
}

func newReplayCommand(s *session) *cobra.Command {
	c := newChangeCommand(s, replay.Replay, "Send dead letters again, to the destination that failed",
		`Send unresolved dead letters again. Those of a Relay re-enter its queue. The others are
sent to --to, or with --to-origin to their knativeerrordest. The command prints a preview,
prompts for confirmation, sends a few canaries first, and stops if failures recur. Successes
are recorded in Kafka, so it is safe to run it again, or concurrently with another operator.`)
	var http httpFlags
	var targetURL, replyURL string
	targets, limits, flags := &c.request.Targets, &c.request.Limits, c.Flags()
	http.addFlags(c.Command, replay.DefaultLimits.Concurrency)
	flags.StringVar(&targetURL, "to", "", "the subscriber's `URL`, for dead letters that are not from a Relay")
	flags.BoolVar(&targets.UsesOrigin, "to-origin", false,
		"send each dead letter that is not from a Relay to its knativeerrordest, without a token")
	flags.StringVar(&replyURL, "reply-to", "",
		"request replies with --to or --to-origin, and send them to this `URL`, without a token")
	flags.IntVar(&limits.CanaryCount, "canary", replay.DefaultLimits.CanaryCount,
		"number of events to send to each destination first, sequentially; a failure stops that destination")
	flags.IntVar(&limits.MaxFailures, "max-failures", replay.DefaultLimits.MaxFailures,
		"stop a destination when this many of its last 100 events failed")

	c.Args = func(_ *cobra.Command, args []string) error {
		var targetErr, replyErr error
		if flags.Changed("to") {
			targets.URL, targetErr = parseURL("--to", targetURL)
		}
		if flags.Changed("reply-to") {
			targets.ReplyURL, replyErr = parseURL("--reply-to", replyURL)
		}
		switch {
		case targetURL != "" && targets.UsesOrigin:
			return errors.New("specify either --to or --to-origin")
		case targetURL == "" && http.token+http.tokenFile != "":
			return errors.New("a token is sent only to the URL of --to: a sender can write anything in knativeerrordest")
		case limits.CanaryCount < 0:
			return fmt.Errorf("--canary must be at least 0, and is %d", limits.CanaryCount)
		case limits.MaxFailures < 1:
			return fmt.Errorf("--max-failures must be at least 1, and is %d", limits.MaxFailures)
		}
		return cmp.Or(targetErr, replyErr, http.validateFlags(), c.parseArgs(args))
	}
	return c.setRunFunc(func(ctx context.Context) (err error) {
		limits.Rate, limits.Concurrency = http.rate, http.concurrency
		if targets.SenderOptions, err = http.buildSenderOptions(s); err != nil {
			return err
		}
		return c.runChange(ctx)
	}, func() localInput {
		return localInput{hasPrompt: c.hasPrompt(), paths: []string{http.caFile, http.tokenFile}}
	})
}

func (c *changeCommand) runChange(ctx context.Context) error {
	change, err := c.service.PlanChange(ctx, c.session.getPrincipal(), c.query, c.request)
	if err != nil {
		return err
	}
	defer change.Close()
	preview, printer := change.Preview(), c.session.newPrinter(c.Command, c.output)
	c.finishScan(preview.Totals)
	c.printPreview(preview)
	if c.isDryRun {
		return printer.PrintResult(preview, nil)
	}
	if preview.Count > 0 && !c.skipsPrompt && !c.promptForConfirmation(ctx) {
		return fmt.Errorf("the %s was not confirmed, so no dead letter was changed; to skip the prompt, use --yes",
			preview.Action)
	}
	result, err := c.executeChange(ctx, change)
	return errors.Join(err, printer.PrintResult(preview, &result))
}

func (c *changeCommand) printPreview(preview replay.Preview) {
	out := c.ErrOrStderr()
	if c.isDryRun && !c.output.isJSON() {
		out = c.OutOrStdout()
	}
	report.PrintPreview(out, preview)
	if slices.ContainsFunc(preview.Routes, func(r replay.Route) bool { return r.NeedsURL }) {
		hint := "To specify a target URL, use --to."
		if !c.request.Targets.UsesOrigin {
			hint += " To send them to their knativeerrordest, use --to-origin."
		}
		c.PrintErrln(hint)
	}
}

func (c *changeCommand) promptForConfirmation(ctx context.Context) (isConfirmed bool) {
	c.PrintErr("Continue? [y/N] ")
	response := strings.ToLower(readLine(ctx, c.InOrStdin()))
	if !c.session.IsTerminal {
		c.PrintErrln()
	}
	return response == "y" || response == "yes"
}

// executeChange shows the progress, and returns an error unless every planned dead letter is resolved.
func (c *changeCommand) executeChange(ctx context.Context, change *operations.Change) (replay.Result, error) {
	preview, wasWaiting := change.Preview(), false
	result, err := c.service.ExecuteChange(ctx, c.session.getPrincipal(), change, func(r replay.Result) {
		if r.IsWaitingForLock && !wasWaiting {
			c.progress.Printf("Waiting for another operator to finish with this topic.")
		}
		wasWaiting = r.IsWaitingForLock
		c.progress.Update(string(preview.Action), r.CountProcessed(), r.PlannedCount)
	})
	c.progress.Finish()
	switch {
	case err != nil:
		return result, err
	case len(result.AbortReasons) > 0:
		return result, errors.New(strings.Join(result.AbortReasons, "\n"))
	case result.FailedCount > 0:
		return result, fmt.Errorf("the last failure was %s", result.LastFailure)
	case preview.Count == 0 && len(preview.Routes) > 0:
		return result, errors.New("none of the selected dead letters can be sent")
	}
	return result, nil
}
