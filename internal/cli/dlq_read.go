package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/humanize"
)

func newCausesCommand(s *session) *cobra.Command {
	d := newDLQSubcommand(s, "causes [NS/NAME]", "Group unresolved dead letters by cause",
		`Group unresolved dead letters by destination, status and error text, in which a *
replaces IDs, numbers and times. It warns if Kafka will delete some of them soon.`)
	d.output.addFlag(d.Command)
	d.addAllFlag()
	return d.setRunFunc(func(ctx context.Context) error {
		summary, err := d.service.SummarizeCauses(ctx, s.getPrincipal(), d.query)
		if err != nil {
			return err
		}
		d.progress.Finish()
		err = s.newPrinter(d.Command, d.output).PrintCauses(summary.Causes)
		d.finishScan(summary.Totals)
		if summary.UngroupedCount > 0 {
			d.progress.Printf("notice: %d more have other causes, which are too many to show: narrow the filter",
				summary.UngroupedCount)
		}
		for _, warning := range summary.Warnings {
			d.progress.Printf("warning: %s", warning)
		}
		return err
	}, nil)
}

func newListCommand(s *session) *cobra.Command {
	d := newDLQSubcommand(s, "list [NS/NAME]", "List unresolved dead letters, oldest first", "")
	d.output.addFlag(d.Command)
	d.addAllFlag()
	limit := d.Flags().Uint("limit", 0, "list at most `N` dead letters (default all)")
	return d.setRunFunc(func(ctx context.Context) error {
		printEntry, finishList := s.newPrinter(d.Command, d.output).StartList()
		totals, err := d.service.ListDeadLetters(ctx, s.getPrincipal(), d.query, *limit, printEntry)
		d.progress.Finish()
		if err != nil {
			return err
		}
		defer d.finishScan(totals)
		return finishList()
	}, nil)
}

func newShowCommand(s *session) *cobra.Command {
	d := newDLQSubcommand(s, "show [NS/NAME] ID", "Show an event's dead letters, with their errors and outcomes", "")
	d.output.addFlag(d.Command)
	d.Args = func(_ *cobra.Command, args []string) error {
		filter := &d.query.Filter
		if lastIndex := len(args) - 1; lastIndex == 1 || lastIndex == 0 && filter.IDs == nil {
			filter.IDs, args = append(filter.IDs, args[lastIndex]), args[:lastIndex]
		} else if filter.IDs == nil {
			return errors.New("specify the event's ID")
		}
		return d.parseArgs(args)
	}
	return d.setRunFunc(func(ctx context.Context) error {
		details, totals, err := d.service.GetDetails(ctx, s.getPrincipal(), d.query)
		if err != nil {
			return err
		}
		d.finishScan(totals)
		if len(details) == 0 {
			return exitCode(exitFailed)
		} else if int64(len(details)) < totals.MatchedCount {
			d.progress.Printf("notice: showing the last %d of %d", len(details), totals.MatchedCount)
		}
		return s.newPrinter(d.Command, d.output).PrintDetails(details)
	}, nil)
}

func newExportCommand(s *session) *cobra.Command {
	d := newDLQSubcommand(s, "export [NS/NAME]",
		"Print unresolved dead letters as JSON Lines, which sink send accepts", "")
	d.addAllFlag()
	omitsFailure := d.Flags().Bool("as-sent", false, "omit the failure attributes, for events that will be sent again")
	return d.setRunFunc(func(ctx context.Context) error {
		totals, err := d.service.ExportDeadLetters(ctx, s.getPrincipal(), d.query, *omitsFailure, d.OutOrStdout())
		if err != nil {
			return err
		}
		d.finishScan(totals)
		d.progress.Printf("Exported %s.", humanize.FormatCount(totals.MatchedCount, "dead letter"))
		return nil
	}, nil)
}
