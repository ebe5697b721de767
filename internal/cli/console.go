package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/kafkasink-dev/sink/internal/console"
	"github.com/kafkasink-dev/sink/internal/podexec"
)

func newConsoleCommand(s *session) *cobra.Command {
	var target targetFlags
	var listenAddress string
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Show backlogs and dead letters in a browser, and replay them",
		Long: `Serve a page with the sinks, the Relays and their dead letters, and print its URL.
It listens on loopback only, and the URL has a token that is valid for this run.
` + targetHelp,
		Example: "  sink console\n  sink console -f examples/kafka-dls.yaml --embedded-kafka .kafka",
	}
	target.addFlags(cmd, s)
	cmd.Flags().StringVar(&listenAddress, "listen", "127.0.0.1:0",
		"loopback `ADDR` for the page; port 0 selects a free port")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return cmp.Or(cobra.NoArgs(cmd, args), target.validateFlags(cmd), console.ValidateAddress(listenAddress))
	}
	cmd.RunE = wrapRunError(func(cmd *cobra.Command) error {
		api, closeAPI, err := newConsoleAPI(cmd, &target)
		if err != nil {
			return err
		}
		defer closeAPI()
		if s.isInPod {
			podexec.Serve(s.input, cmd.OutOrStdout(), api)
			return nil
		}
		server, err := console.Listen(listenAddress, api)
		if err != nil {
			return err
		}
		defer server.Close()
		fmt.Fprintln(cmd.OutOrStdout(), server.URL)
		cmd.PrintErrln("Open that URL in a browser. Ctrl-C ends the console, and stops a replay that it runs.")
		<-cmd.Context().Done()
		return nil
	})
	return cmd
}

// newConsoleAPI returns the API of this process, or a proxy to the same command in a pod.
func newConsoleAPI(cmd *cobra.Command, target *targetFlags) (http.Handler, func(), error) {
	ctx := cmd.Context()
	if target.needsRemoteExecution() {
		podClient, err := target.newPodClient()
		if err != nil {
			return nil, nil, err
		}
		return podexec.NewProxy(func(stream io.ReadWriter) error {
			header, err := target.session.encodeHeader(ctx, podClient, nil)
			if err == nil {
				_, err = podClient.RunCommand(ctx, io.MultiReader(header, stream),
					stream, cmd.ErrOrStderr(), remoteCommandName)
			}
			return err
		}, console.WriteError), func() {}, nil
	}
	service, closeService, err := target.newService(cmd)
	if err != nil {
		return nil, nil, err
	}
	principal := target.session.getPrincipal()
	if err := service.CheckResources(context.WithoutCancel(ctx), principal); err != nil {
		closeService()
		return nil, nil, err
	}
	api := console.NewAPI(service, principal)
	return api, func() {
		api.Close()
		closeService()
	}, nil
}
