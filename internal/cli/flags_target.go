package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config/manifest"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/operations"
	"github.com/kafkasink-dev/sink/internal/podexec"
)

const targetHelp = `
The command reads the KafkaSinks from files (-f), or uses one topic (--brokers and
--topic). Otherwise it uses the kubeconfig's cluster, and runs in a server pod.`

// targetFlags select the source of a command's KafkaSinks and Relays: files, one topic, or a cluster.
type targetFlags struct {
	session *session
	files   fileFlags

	brokers           []string
	topic, secretFile string

	kubeconfig, context, namespace string
}

func (f *targetFlags) addFlags(cmd *cobra.Command, s *session) {
	f.session = s
	f.files.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.brokers, "brokers", nil, "instead of manifests: Kafka's `HOST:PORT`, or several with commas")
	flags.StringVar(&f.topic, "topic", "", "with --brokers: the dead-letter `TOPIC`")
	flags.StringVar(&f.secretFile, "secret", "", "with --brokers: `FILE` with a Secret that has the credentials")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "`FILE` to use instead of kubectl's")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's `CONTEXT` to use")
	flags.StringVar(&f.namespace, "system-namespace", "knative-eventing", "the `NAMESPACE` of the server pods")
}

func (f *targetFlags) validateFlags(cmd *cobra.Command) error {
	if err := rejectEmptyFlags(cmd); err != nil {
		return err
	}
	hasFiles := len(f.files.paths) > 0
	hasClusterFlags := slices.ContainsFunc([]string{"kubeconfig", "context", "system-namespace"}, cmd.Flags().Changed)
	switch {
	case hasFiles && (f.brokers != nil || f.topic+f.secretFile != ""):
		return errors.New("specify either -f, or --brokers and --topic")
	case !f.usesCluster() && hasClusterFlags:
		return errors.New("--kubeconfig, --context and --system-namespace cannot be used with -f or --brokers")
	case !hasFiles && !f.usesCluster() && (f.topic == "" || f.brokers == nil && f.files.embeddedKafkaDir == ""):
		return errors.New("specify -f, or --topic with --brokers or --embedded-kafka")
	}
	return v1alpha1.ValidateBrokers(f.brokers)
}

func (f *targetFlags) usesCluster() bool {
	return len(f.files.paths) == 0 && f.brokers == nil && f.topic+f.secretFile+f.files.embeddedKafkaDir == ""
}

// needsRemoteExecution reports whether the command has to run in a server pod, and is not in one yet.
func (f *targetFlags) needsRemoteExecution() bool {
	_, hasNamespace := os.LookupEnv("SYSTEM_NAMESPACE") // as after kubectl exec
	isInPod := f.session.isInPod || hasNamespace && os.Getenv("POD_NAME") != "" && f.kubeconfig == ""
	return f.usesCluster() && !isInPod
}

func (f *targetFlags) newPodClient() (*podexec.Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig: specify manifests with -f, or a topic with --brokers and --topic")
	} else if err != nil {
		return nil, err
	}
	return podexec.NewClient(config, f.namespace)
}

// newService returns a service whose connections stay open after Ctrl-C,
// so that requests in flight can be recorded. closeService closes them.
func (f *targetFlags) newService(cmd *cobra.Command) (_ *operations.Service, closeService func(), err error) {
	brokerAddress, stopBroker, err := f.files.openDevBroker(cmd)
	if err != nil {
		return nil, nil, err
	}
	connectionCtx, closeConnections := context.WithCancel(context.WithoutCancel(cmd.Context()))
	closeService = func() {
		closeConnections()
		stopBroker()
	}
	loader, err := f.newLoader(cmd, admin.NewPool(connectionCtx, brokerAddress))
	if err != nil {
		closeService()
		return nil, nil, err
	}
	return operations.NewService(loader), closeService, nil
}

func (f *targetFlags) newLoader(cmd *cobra.Command, clientPool *admin.Pool) (operations.Loader, error) {
	if f.usesCluster() {
		return operations.NewClusterLoader(clientPool)
	}
	if f.topic == "" {
		source, err := manifest.NewSource(f.files.paths, cmd.InOrStdin())
		return operations.NewFileLoader(clientPool, source), err
	}
	var credentials auth.Credentials
	if f.secretFile != "" {
		source, err := manifest.NewSource([]string{f.secretFile}, cmd.InOrStdin())
		if err == nil {
			credentials, err = source.LoadSecret()
		}
		if err != nil {
			return nil, fmt.Errorf("--secret: %w", err)
		}
	}
	client := clientPool.GetClient(v1alpha1.SplitBrokers(f.brokers...), credentials)
	return operations.NewTopicLoader(client, f.topic), nil
}

// runWithService calls run in this process, or forwards the command and its input to a pod.
func (f *targetFlags) runWithService(cmd *cobra.Command, input localInput, run func(*operations.Service) error) error {
	if f.needsRemoteExecution() {
		return f.runInPod(cmd, input)
	}
	service, closeService, err := f.newService(cmd)
	if err != nil {
		return err
	}
	defer closeService()
	return run(service)
}
