// Package controller serves the KafkaSinks and Relays of a Kubernetes cluster. It runs the informers
// and the leader election, and connects them to the packages resolve and status.
//
//	informers → resolve.Resolve → server.Apply              on every replica
//	resolve.Result + replica health → status and Events     on the leader
//
// The leader also creates topics.
package controller

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	knativecontroller "knative.dev/pkg/controller"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/system"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/controller/status"
	"github.com/kafkasink-dev/sink/internal/server"
	"github.com/kafkasink-dev/sink/internal/wait"
)

const (
	// shutdownDelay is how long a terminating replica continues to serve, until it is removed from the endpoints.
	shutdownDelay     = 5 * time.Second
	statusWorkerCount = 8
)

// Options are a controller's settings. Its own namespace is system.Namespace().
type Options struct {
	Server server.Options
	// Service is the name of the Service that selects the replicas.
	Service string
	// InPod is false for a process outside the cluster, which is then the only replica.
	InPod bool
}

// clients are the Kubernetes clients and the logger that the controller's components share.
type clients struct {
	kube     kubernetes.Interface
	dynamic  dynamic.Interface
	recorder record.EventRecorder
	log      *slog.Logger
}

// newClients returns clients whose recorder runs until ctx ends.
func newClients(ctx context.Context, restConfig *rest.Config, log *slog.Logger) (clients, error) {
	restConfig = rest.CopyConfig(restConfig)
	restConfig.UserAgent, restConfig.QPS, restConfig.Burst = resolve.Component, 200, 400
	kube, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return clients{}, err
	}
	dynamicClient, err := dynamic.NewForConfig(restConfig)
	if err != nil {
		return clients{}, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kube.CoreV1().Events("")})
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: resolve.Component})
	return clients{kube: kube, dynamic: dynamicClient, recorder: recorder, log: log}, nil
}

// Run serves the cluster's resources until ctx ends, and then drains.
func Run(ctx context.Context, restConfig *rest.Config, options Options) error {
	klog.SetSlogLogger(options.Server.Log)
	nopLogger := zap.NewNop().Sugar() // disables Knative's logging; the reconcilers log their own errors
	// The informers outlive ctx, because requests and deliveries use them during the drain. The lease ends with ctx.
	informerCtx, stopInformers := context.WithCancel(logging.WithLogger(context.WithoutCancel(ctx), nopLogger))
	defer stopInformers()
	clients, err := newClients(informerCtx, restConfig, options.Server.Log)
	if err != nil {
		return err
	}
	var isLeader atomic.Bool
	options.Server.IsMultiTenant, options.Server.ShutdownDelay = true, shutdownDelay
	options.Server.IsLeader = isLeader.Load
	srv, err := server.New(options.Server)
	if err != nil {
		return err
	}
	defer srv.Close()

	pollRequested := make(chan struct{}, 1)
	requestPoll := func() { wait.Notify(pollRequested) }
	reconciler := &configReconciler{server: srv, onApplied: requestPoll}
	configQueue := knativecontroller.NewContext(informerCtx, reconciler,
		knativecontroller.ControllerOptions{WorkQueueName: "config", Logger: nopLogger})
	requestReconcile := func() { configQueue.EnqueueKey(types.NamespacedName{Name: "all"}) }
	reconciler.startCaches(cacheFactory{informerCtx, clients.dynamic, requestReconcile}, clients, options)

	collector := &status.Collector{GetResult: reconciler.result.Load, GetHealth: srv.GetHealth}
	if options.InPod {
		collector.ListReplicas = watchReplicas(cacheFactory{informerCtx, clients.dynamic, requestPoll}, options.Service)
	}
	srv.Admin.Handle("GET "+status.ReportsPath, collector)
	writer := status.NewWriter(status.Options{
		Client: clients.dynamic, Recorder: clients.recorder, Log: clients.log, Collector: collector,
		GetSink: reconciler.sinks.getObject, GetRelay: reconciler.relays.getObject,
		ListServedSinks: func() []*resolve.Object[v1alpha1.KafkaSink] {
			if options.Server.RelaysOnly {
				return nil
			}
			return reconciler.sinks.listObjects()
		},
		IsLeader: &isLeader, PollRequested: pollRequested,
	})
	statusQueue := knativecontroller.NewContext(informerCtx, writer,
		knativecontroller.ControllerOptions{WorkQueueName: "status", Logger: nopLogger})

	go configQueue.RunContext(informerCtx, 1) //nolint:errcheck // only leader election can fail, and it has none
	if err := reconciler.waitForInitialConfig(ctx, clients.kube); err != nil || ctx.Err() != nil {
		return err
	}

	var leaderTasks sync.WaitGroup
	defer leaderTasks.Wait() // until the lease is released
	electionCtx, releaseLease := context.WithCancel(logging.WithLogger(ctx, nopLogger))
	defer releaseLease()
	electionCtx = leaderelection.WithStandardLeaderElectorBuilder(electionCtx, clients.kube,
		leaderelection.ComponentConfig{
			Component: resolve.Component + "." + options.Service, Buckets: 1,
			LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second,
		})
	leaderTasks.Go(func() { reconciler.knativeSinks.runPoller(electionCtx, clients, isLeader.Load, requestReconcile) })
	leaderTasks.Go(func() { writer.RunHealthPoller(electionCtx, statusQueue.EnqueueKey) })
	leaderTasks.Go(func() {
		if err := statusQueue.RunContext(electionCtx, statusWorkerCount); err != nil {
			clients.log.Error("cannot join the leader election, so this replica writes no status",
				"reason", "LeaderElectionFailed", "error", err)
		}
	})
	return srv.Serve(ctx)
}

// watchReplicas caches the endpoints of service, and returns a function for status.Collector.ListReplicas.
func watchReplicas(factory cacheFactory, service string) func() map[string]string {
	endpointSlices := startCache[discoveryv1.EndpointSlice](factory,
		discoveryv1.SchemeGroupVersion.WithResource("endpointslices"),
		watchOptions{namespace: system.Namespace(), LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	return func() map[string]string { return status.ListReadyReplicas(endpointSlices.listObjects()) }
}
