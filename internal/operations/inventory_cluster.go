package operations

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/tenant"
)

// NewClusterLoader returns a Loader for the cluster that this process runs in. It uses the pod's service account.
func NewClusterLoader(clusters *admin.Pool) (Loader, error) {
	restConfig, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	restConfig.QPS, restConfig.Burst = 100, 200
	kube, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	client := dynamic.NewForConfigOrDie(restConfig) // NewForConfig has validated restConfig
	return func(ctx context.Context) (*Inventory, error) {
		resolved, err := fetchConfig(ctx, client)
		if err != nil {
			return nil, err
		}
		return buildInventory(clusters, resolved, true, func(s config.Sink) (auth.Credentials, error) {
			// RBAC permits the pods to list and watch Secrets, but not to get them.
			options := metav1.ListOptions{FieldSelector: "metadata.name=" + s.SecretName()}
			secrets, err := kube.CoreV1().Secrets(s.Namespace).List(ctx, options)
			if err != nil {
				return auth.Credentials{}, err
			} else if len(secrets.Items) == 0 {
				return auth.Credentials{}, fmt.Errorf("there is no Secret %s/%s", s.Namespace, s.SecretName())
			}
			return tenant.ParseCredentials(s.Namespace, secrets.Items[0].Data)
		}), nil
	}, nil
}

// fetchConfig returns the cluster's resources, without credentials and endpoints.
func fetchConfig(ctx context.Context, client dynamic.Interface) (config.Config, error) {
	sinks, err := listValidResources[v1alpha1.KafkaSink](ctx, client, v1alpha1.KafkaSinkKind)
	if err != nil {
		return config.Config{}, err
	}
	relays, err := listValidResources[v1alpha1.Relay](ctx, client, v1alpha1.RelayKind)
	if err != nil {
		return config.Config{}, err
	}
	builder := config.NewBuilder(config.ConnectionScope)
	for _, sink := range sinks {
		builder.AddSink(sink, auth.Credentials{}, config.IngressOptions{})
	}
	for _, resource := range relays {
		// A Relay that cannot run is included, because it can still have a backlog and dead letters.
		if relay, err := builder.ResolveRelay(resource); !errors.Is(err, config.ErrSinkNotFound) {
			builder.AddRelay(relay)
		}
	}
	return builder.Config(), nil
}

// listValidResources omits resources with an invalid spec. If only annotations are invalid,
// it returns the resource without annotations, because the resource can still have dead letters.
func listValidResources[T any, P interface {
	*T
	metav1.Object
	Validate() *knative.FieldError
}](ctx context.Context, client dynamic.Interface, kind schema.GroupVersionKind) (valid []*T, err error) {
	items, err := client.Resource(v1alpha1.DeriveResource(kind)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range items.Items {
		resource := P(new(T))
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, resource) != nil {
			continue
		}
		if resource.Validate() != nil {
			resource.SetAnnotations(nil)
		}
		if resource.Validate() == nil {
			valid = append(valid, resource)
		}
	}
	return valid, nil
}
