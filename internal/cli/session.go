package cli

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kafkasink-dev/sink/internal/cli/report"
	"github.com/kafkasink-dev/sink/internal/operations"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

// session is the command line, the user and their machine's settings. It is sent with a command to a pod,
// which may run another release, so its JSON keys must not change.
type session struct {
	Args     []string
	Username string `json:"Who"`
	// IsTerminal is true if standard error is a terminal.
	IsTerminal        bool   `json:"Terminal"`
	ZoneName          string `json:"Zone"`
	ZoneOffsetSeconds int    `json:"Offset"`
	// Files has the contents of the files in the flags, by path. It is set only in a pod.
	Files map[string][]byte

	location *time.Location // the user's time zone
	isInPod  bool
	input    io.Reader // a pod's standard input, after the session
}

func newLocalSession() *session {
	s := &session{
		Args: os.Args[1:], Username: "unknown", IsTerminal: term.IsTerminal(int(os.Stderr.Fd())), location: time.Local,
	}
	if current, err := user.Current(); err == nil {
		s.Username = current.Username
	}
	if host, err := os.Hostname(); err == nil {
		s.Username += "@" + host
	}
	s.ZoneName, s.ZoneOffsetSeconds = time.Now().Zone()
	return s
}

func (s *session) getPrincipal() operations.Principal { return operations.Principal{Name: s.Username} }

func (s *session) newPrinter(cmd *cobra.Command, output outputFlag) report.Printer {
	return report.Printer{Out: cmd.OutOrStdout(), IsJSON: output.isJSON(), Location: s.location}
}

func (s *session) readFile(name string) ([]byte, error) {
	if s.isInPod {
		return s.Files[name], nil
	}
	return os.ReadFile(name)
}

func (s *session) newProgress(cmd *cobra.Command) *terminal.Progress {
	return &terminal.Progress{Out: cmd.ErrOrStderr(), IsTerminal: s.IsTerminal}
}

// readLine returns the next line of input, or "" if the input ends or ctx is cancelled first.
func readLine(ctx context.Context, in io.Reader) string {
	line := make(chan string, 1)
	go func() {
		text, _ := bufio.NewReader(in).ReadString('\n')
		line <- strings.TrimSpace(text)
	}()
	select {
	case text := <-line:
		return text
	case <-ctx.Done():
		return ""
	}
}
