package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/httpsender"
	"github.com/kafkasink-dev/sink/internal/ingress"
	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/kafkasink"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/relay"
	"github.com/kafkasink-dev/sink/internal/relay/dispatch"
)

// runningResources is an applied configuration, by namespace/name. It is immutable.
type runningResources struct {
	sinks  map[string]*runningSink
	relays map[string]*runningRelay
	// unavailable are the resources that cannot run, by path. They have only metrics.
	unavailable map[string]*monitor
}

type runningSink struct {
	*kafkasink.Sink
	*monitor
	config  config.Sink
	archive archiveState
}

type runningRelay struct {
	*relay.Relay
	*monitor
	config      config.Relay
	deadLetters *runningSink
}

// Apply replaces the running configuration with desired. Unchanged resources continue to run.
func (s *Server) Apply(desired config.Config) {
	s.applyMutex.Lock()
	defer s.applyMutex.Unlock()
	if s.isStopped {
		return
	}
	old := s.current.Load()
	next := &runningResources{
		sinks: map[string]*runningSink{}, relays: map[string]*runningRelay{}, unavailable: map[string]*monitor{},
	}
	routes, clusters := map[string]ingress.Route{}, map[*admin.Client]bool{}
	deadLetterSinks := sets.New(desired.DeadLetterSinks...)
	for _, c := range desired.Relays {
		deadLetterSinks.Insert(c.SinkKey())
	}
	for _, c := range desired.Sinks {
		running := s.applySink(old.sinks[v1alpha1.GetKey(c)], c)
		next.sinks[v1alpha1.GetKey(c)], clusters[running.Topic().Client()] = running, true
		running.archive.setDeadLetterSink(deadLetterSinks.Has(v1alpha1.GetKey(c)))
		if !s.options.RelaysOnly {
			routes[running.Path] = ingress.Route{
				Destination: running, Binding: c.Settings.Binding, IncludePosition: true,
				Authorizer: c.Ingress.Authorizer, OnAccepted: c.Ingress.OnAccepted, Observer: running.ResourceMetrics,
			}
		}
	}
	for _, c := range desired.Relays {
		running := s.applyRelay(old.relays[v1alpha1.GetKey(c)], c, next.sinks[c.SinkKey()])
		next.relays[v1alpha1.GetKey(c)] = running
		routes[running.Path] = ingress.Route{
			Destination: running.Relay, Binding: c.Settings.Binding,
			Authorizer: c.Ingress.Authorizer, OnAccepted: c.Ingress.OnAccepted, Observer: running.ResourceMetrics,
		}
	}
	for _, c := range desired.Unavailable {
		path := v1alpha1.FormatPath(c.Kind, v1alpha1.GetKey(c))
		next.unavailable[path] = old.unavailable[path]
		if next.unavailable[path] == nil {
			next.unavailable[path] = s.newMonitor(c.Kind, c)
			next.unavailable[path].log.Warn("not ready", "reason", "NotReady", "error", c.Reason)
		}
		authorizer := ingress.DenyAll{Reason: fmt.Errorf("%w: %w", producer.ErrNotWritten, c.Reason)}
		routes[path] = ingress.Route{Authorizer: authorizer, Observer: next.unavailable[path].ResourceMetrics}
	}
	s.certificate.Store(desired.Certificate)
	s.receiver.RequireTLS.Store(desired.RequireTLS)
	s.receiver.SetRoutes(routes)
	s.current.Store(next)
	old.stopRemoved(next)
	s.clusters.Prune(clusters)
}

func (s *Server) stopResources() {
	s.applyMutex.Lock()
	defer s.applyMutex.Unlock()
	s.isStopped = true
	for _, m := range s.current.Load().listMonitors() {
		m.stop(nil)
	}
}

// errRemoved is the cancellation cause of a resource that was removed from the configuration.
var errRemoved = errors.New("removed")

func (r *runningResources) stopRemoved(next *runningResources) {
	isRetained := map[*monitor]bool{}
	for _, m := range next.listMonitors() {
		isRetained[m] = true
	}
	for _, m := range r.listMonitors() {
		if !isRetained[m] {
			m.stop(errRemoved)
		}
	}
}

func (r *runningResources) listMonitors() (monitors []*monitor) {
	for _, running := range r.sinks {
		monitors = append(monitors, running.monitor)
	}
	for _, running := range r.relays {
		monitors = append(monitors, running.monitor)
	}
	return slices.AppendSeq(monitors, maps.Values(r.unavailable))
}

func (s *Server) applySink(old *runningSink, c config.Sink) *runningSink {
	settings := c.Settings
	if old != nil && old.config.UID == c.UID && reflect.DeepEqual(old.config.Spec, c.Spec) &&
		reflect.DeepEqual(old.config.Settings, settings) && old.config.Credentials == c.Credentials {
		return old
	}
	spec := s.newTopicSpecFunc(c)
	topic := s.clusters.GetClient(c.Brokers(), c.Credentials).NewTopic(c.Spec.Topic, spec)
	running := &runningSink{
		Sink:    kafkasink.New(producer.NewWriter(topic, settings.WriterOptions), settings.NewEncodingOptions()),
		monitor: s.newMonitor(v1alpha1.KafkaSinkKind.Kind, c),
		config:  c,
	}
	running.archive.archiver = dlq.NewArchiver(topic, running.log)
	running.archive.passRequested = make(chan struct{}, 1)
	go s.runArchiveLoop(running)
	go running.runHealthChecks(func(ctx context.Context) error {
		err := settings.ValidateTopic(topic.Name, topic.Refresh(ctx))
		if errors.Is(err, kafka.ErrTopicMissing) && !c.CreatesTopic() && spec == nil {
			return fmt.Errorf("%w: %s", err, v1alpha1.MissingTopicAdvice)
		}
		return err
	})
	return running
}

// newTopicSpecFunc returns nil if this server must not create the topic.
func (s *Server) newTopicSpecFunc(resource config.Sink) func() (admin.TopicSpec, error) {
	var spec admin.TopicSpec
	switch {
	case s.options.DevBroker != "":
		spec = admin.TopicSpec{PartitionCount: ptr.Deref(resource.Spec.NumPartitions, 1), ReplicationFactor: 1}
	case resource.CreatesTopic() && !s.options.RelaysOnly:
		spec.PartitionCount, spec.ReplicationFactor = *resource.Spec.NumPartitions, *resource.Spec.ReplicationFactor
	default:
		return nil
	}
	spec.Config = resource.Settings.TopicConfig
	return func() (admin.TopicSpec, error) { return spec, s.checkCreationAllowed() }
}

func (s *Server) checkCreationAllowed() error {
	if s.options.IsLeader != nil && !s.options.IsLeader() {
		return admin.ErrCreationPending
	}
	return nil
}

func (s *Server) applyRelay(old *runningRelay, c config.Relay, deadLetters *runningSink) *runningRelay {
	if old != nil && old.config.UID != c.UID {
		old = nil // the resource was recreated, so its health must be checked again
	}
	if old != nil && old.deadLetters == deadLetters && reflect.DeepEqual(old.config.Spec, c.Spec) &&
		old.config.Subscriber == c.Subscriber && old.config.Reply == c.Reply &&
		reflect.DeepEqual(old.config.Settings, c.Settings) {
		return old
	}
	running := &runningRelay{config: c, deadLetters: deadLetters}
	relayConfig := relay.Config{
		DeadLetters: deadLetters.Sink, WriteTimeout: deadLetters.config.Settings.WriteTimeout,
		CheckCreationAllowed: s.checkCreationAllowed,
		MaxBacklog:           ptr.Deref(c.Spec.MaxBacklog, 0),
		Subscriber:           s.newSender(c, c.Subscriber), Reply: s.newSender(c, c.Reply),
		Policy: c.Settings.Policy, MaxInFlight: c.MaxInFlight(), AdoptedRelays: c.Settings.AdoptedRelays,
		IsPaused: c.Spec.Paused, BreakerTimeout: c.BreakerTimeout(), IsOrdered: c.IsOrdered(),
	}
	if c.Spec.MaxRate != nil {
		relayConfig.RateLimiter = httpsender.NewRateLimiter(*c.Spec.MaxRate)
	}
	if old != nil && old.Names == c.Names && old.Queue().Client() == deadLetters.Topic().Client() {
		running.Relay, running.monitor = old.Relay, old.monitor
		running.UpdateConfig(relayConfig)
		return running
	}
	running.monitor = s.newMonitor(v1alpha1.RelayKind.Kind, c)
	running.Relay = relay.New(v1alpha1.GetKey(c), c.Names, relayConfig, running.ResourceMetrics, running.log)
	go running.runHealthChecks(running.CheckHealth)
	s.runningRelays.Go(func() {
		running.Run(running.ctx)
		if errors.Is(context.Cause(running.ctx), errRemoved) {
			s.logRemovedBacklog(running)
		}
	})
	return running
}

// newSender returns nil if to is the zero value.
func (s *Server) newSender(from config.Relay, to config.Endpoint) dispatch.Sender {
	if to == (config.Endpoint{}) {
		return nil
	}
	options := httpsender.Options{
		Mode: from.Settings.Mode, Timeout: from.Settings.AttemptTimeout, Namespace: from.Namespace,
		Binding: from.Settings.Binding, DenyLocalAddresses: s.options.IsMultiTenant,
	}
	options.URL, _ = url.Parse(to.URL) // to.URL is the string form of a valid URL
	if to.CACerts != "" && options.URL.Scheme == "https" {
		options.RootCAs = netutil.NewCertPool(to.CACerts)
	}
	if to.Tokens != nil {
		options.Token = to.Tokens.Token
	}
	return httpsender.New(options)
}
