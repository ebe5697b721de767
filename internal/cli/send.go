package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/cli/send"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/humanize"
	"github.com/kafkasink-dev/sink/internal/terminal"
	"github.com/kafkasink-dev/sink/pkg/delivery"
)

// eventFlags describe a single event.
type eventFlags struct {
	eventType, source, id, subject, contentType, data string
	extensions                                        []string
}

var eventFlagNames = []string{"type", "source", "id", "subject", "content-type", "data", "extension"}

func newSendCommand(s *session) *cobra.Command {
	var event eventFlags
	var http httpFlags
	var retryCount int
	cmd := &cobra.Command{
		Use:   "send URL [FILE]",
		Short: "Send a file of events, or one event from flags",
		Long: `Send events to a KafkaSink, a Relay or any other CloudEvents endpoint. FILE has structured
events: one on each line, pretty-printed, or in a JSON array; - is standard input. Events with
the same partitionkey are sent in order. A rejected event is reported with its line number,
and the other events are still sent.`,
		Example: `  sink send http://127.0.0.1:8080/default/kafka-dls events.jsonl
  sink send http://127.0.0.1:8080/relay/default/orders --type demo --source /me --data '{"order":1}'`,
	}
	flags := cmd.Flags()
	flags.StringVar(&event.eventType, "type", "", "the `TYPE` of one event")
	flags.StringVar(&event.source, "source", "", "the event's `SOURCE`")
	flags.StringVar(&event.id, "id", "", "the event's `ID` (default a random UUID)")
	flags.StringVar(&event.subject, "subject", "", "the event's `SUBJECT`")
	flags.StringVar(&event.data, "data", "", "the event's `DATA`")
	flags.StringVar(&event.contentType, "content-type", "",
		"the data's `TYPE` (default application/json if it is JSON, or else text/plain)")
	flags.StringArrayVar(&event.extensions, "extension", nil, "an additional attribute, as `NAME=VALUE`")
	flags.IntVar(&retryCount, "retry", 5, "number of retries after 404, 408, 409, 429, 5xx or a transport error")
	http.addFlags(cmd, 64)

	cmd.Args = func(_ *cobra.Command, args []string) error {
		hasEventFlags := slices.ContainsFunc(eventFlagNames, flags.Changed)
		switch {
		case len(args) == 0 || len(args) > 2:
			return errors.New("specify the URL, and at most one file")
		case len(args) == 2 && hasEventFlags:
			return errors.New("specify either a file or the flags of one event")
		case len(args) == 1 && (event.eventType == "" || event.source == ""):
			return errors.New("specify a file (- is standard input), or --type and --source")
		case slices.ContainsFunc(event.extensions, func(pair string) bool { return !strings.Contains(pair, "=") }):
			return errors.New("each --extension must be NAME=VALUE")
		case retryCount < 0:
			return fmt.Errorf("--retry must not be negative, and is %d", retryCount)
		}
		_, err := parseURL("URL", args[0])
		return cmp.Or(err, http.validateFlags())
	}
	cmd.RunE = wrapRunError(func(cmd *cobra.Command) error {
		args := flags.Args()
		options, err := http.buildSenderOptions(s)
		if err != nil {
			return err
		}
		options.URL, _ = parseURL("URL", args[0])
		policy := delivery.Policy{
			Retries: retryCount, Delay: 200 * time.Millisecond, MaxDelay: 10 * time.Second, MaxRetryAfter: time.Minute,
		}
		if len(args) == 1 {
			return event.sendEvent(cmd, httpsender.New(options), policy)
		}
		options.Mode = cloudevent.Structured // as in the file, so that nothing changes
		return sendFile(cmd, s, args[1], &send.FileSender{
			Sender: httpsender.New(options), Policy: policy,
			Concurrency: http.concurrency, RateLimiter: httpsender.NewRateLimiter(http.rate),
		})
	})
	return cmd
}

func (f *eventFlags) sendEvent(cmd *cobra.Command, sender *httpsender.Sender, policy delivery.Policy) error {
	id, m := cmp.Or(f.id, uuid.New().String()), cloudevent.Message{Body: []byte(f.data)}
	if f.data != "" && f.contentType == "" {
		f.contentType = "text/plain"
		if json.Valid(m.Body) {
			f.contentType = "application/json"
		}
	}
	attributes := []string{
		"specversion=1.0", "id=" + id, "source=" + f.source, "type=" + f.eventType,
		"subject=" + f.subject, "datacontenttype=" + f.contentType,
	}
	attributes = slices.DeleteFunc(attributes, func(pair string) bool { return strings.Index(pair, "=") == len(pair)-1 })
	for _, pair := range append(attributes, f.extensions...) {
		name, value, _ := strings.Cut(pair, "=")
		m.Headers = append(m.Headers, cloudevent.Header{Key: []byte("ce-" + name), Value: []byte(value)})
	}
	var e cloudevent.Event
	if err := cloudevent.HTTP.Decode(&e, &m); err != nil {
		return err
	}
	e.PreferStructured() // flags are text. The Sender still uses binary mode if they are ASCII
	if err := sender.SendWithRetries(cmd.Context(), &e, policy); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Sent event %s.\n", terminal.EscapeControlCharacters(id))
	return nil
}

func sendFile(cmd *cobra.Command, s *session, name string, fileSender *send.FileSender) error {
	input := cmd.InOrStdin()
	size := int64(-1)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		input = file
	}
	progress := s.newProgress(cmd)
	fileSender.OnProgress = func(byteCount int64) { progress.Update("sending", byteCount, size) }
	fileSender.OnFailure = func(lineNumber int, err error) { progress.Printf("line %d: %v", lineNumber, err) }
	err := fileSender.SendFile(cmd.Context(), input)
	progress.Finish()
	fmt.Fprintf(cmd.OutOrStdout(), "Sent %s.\n", humanize.FormatCount(fileSender.SentCount.Load(), "event"))
	if failedCount := fileSender.FailedCount.Load(); failedCount > 0 {
		err = errors.Join(err, fmt.Errorf("%s not accepted", humanize.FormatCount(failedCount, "line")))
	} else if err == nil && fileSender.SentCount.Load() == 0 {
		err = errors.New("the input has no events") // for example because the command that writes it has failed
	}
	return err
}
