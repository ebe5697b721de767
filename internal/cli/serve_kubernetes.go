package cli

import (
	"context"
	"fmt"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	"knative.dev/pkg/system"

	"github.com/kafkasink-dev/sink/internal/controller"
)

// serveKubernetes uses the pod's service account, or else the kubeconfig.
func serveKubernetes(ctx context.Context, options controller.Options) error {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return fmt.Errorf("cannot load the Kubernetes client configuration: %w", err)
	}
	if os.Getenv(system.NamespaceEnvKey) == "" {
		if err := os.Setenv(system.NamespaceEnvKey, "knative-eventing"); err != nil {
			return err
		}
	}
	options.InPod = os.Getenv("POD_NAME") != ""
	return controller.Run(ctx, config, options)
}
