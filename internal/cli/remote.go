package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/podexec"
)

// remoteCommandName is the command that runs a forwarded command in a pod. The first line of its input is the
// session, so that tokens do not appear in the API server's audit log. The end of its input is equivalent to Ctrl-C.
const remoteCommandName = "remote"

// localInput is the input that a command in a pod needs from the user's machine.
type localInput struct {
	hasPrompt bool
	paths     []string // of files; empty ones are ignored
}

// exitCode is the error of a command that has already printed its error message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// encodeHeader returns the session as the first line of a pod's input.
func (s session) encodeHeader(ctx context.Context, podClient *podexec.Client, paths []string) (io.Reader, error) {
	s.Username, s.Files = cmp.Or(podClient.FetchUsername(ctx), s.Username), map[string][]byte{}
	for _, name := range paths {
		if name == "" {
			continue
		}
		var err error
		if s.Files[name], err = os.ReadFile(name); err != nil {
			return nil, err
		}
	}
	line, err := json.Marshal(s)
	return bytes.NewReader(append(line, '\n')), err
}

func (f *targetFlags) runInPod(cmd *cobra.Command, local localInput) error {
	ctx := cmd.Context()
	podClient, err := f.newPodClient()
	if err != nil {
		return err
	}
	header, err := f.session.encodeHeader(ctx, podClient, local.paths)
	if err != nil {
		return err
	}
	pipeReader, pipeWriter := io.Pipe()
	defer pipeWriter.Close()
	context.AfterFunc(ctx, func() { _ = pipeWriter.Close() })
	if local.hasPrompt {
		go func() { fmt.Fprintln(pipeWriter, readLine(ctx, cmd.InOrStdin())) }()
	}
	code, err := podClient.RunCommand(context.WithoutCancel(ctx), io.MultiReader(header, pipeReader),
		cmd.OutOrStdout(), cmd.ErrOrStderr(), remoteCommandName)
	switch {
	case err != nil || code == 0:
		return err
	case code > exitUsage:
		return fmt.Errorf("the command was terminated in the pod with exit code %d, for example by a rollout; "+
			"it is safe to run it again", code)
	}
	return exitCode(code)
}

func newRemoteCommand() *cobra.Command {
	return &cobra.Command{
		Use: remoteCommandName, Hidden: true, Args: cobra.NoArgs,
		RunE: wrapRunError(func(cmd *cobra.Command) error {
			input := bufio.NewReader(cmd.InOrStdin())
			s := &session{isInPod: true, input: input}
			line, err := input.ReadBytes('\n')
			if err := cmp.Or(err, json.Unmarshal(line, s)); err != nil {
				return fmt.Errorf("this command is only for internal use: %w", err)
			}
			s.location = time.FixedZone(s.ZoneName, s.ZoneOffsetSeconds)
			return exitCode(executeCommand(cmd.Context(), s))
		}),
	}
}

// bindRemoteInput cancels a command in a pod when its input ends, and forwards the input's lines to its prompt.
func (s *session) bindRemoteInput(cmd *cobra.Command) {
	if !s.isInPod {
		return
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	promptReader, promptWriter := io.Pipe()
	cmd.SetContext(ctx)
	cmd.SetIn(promptReader)
	go func() {
		defer cancel()
		for lines := bufio.NewScanner(s.input); lines.Scan(); {
			go fmt.Fprintln(promptWriter, lines.Text()) // it blocks unless the command has a prompt
		}
	}()
}
