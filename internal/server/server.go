// Package server wires the receiver, the sinks and the Relays into one process.
// Files and Kubernetes both configure it through Apply.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/ingress"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/telemetry"
)

// Options are a Server's settings.
type Options struct {
	Listen, AdminListen string
	TLSListen           string // "" disables TLS
	// DevBroker, if set, replaces every sink's bootstrap servers. All missing topics are then created.
	DevBroker string
	// IsMultiTenant denies Relays access to addresses that are local to this process.
	IsMultiTenant bool
	// RelaysOnly disables serving KafkaSinks and creating their topics.
	RelaysOnly bool
	// IsLeader, if set, reports whether this replica creates topics.
	IsLeader func() bool
	// ShutdownDelay is how long requests are served after /readyz starts to fail, so that load balancers can react.
	ShutdownDelay time.Duration
	Log           *slog.Logger
}

// Server is a running process's resources and listeners.
type Server struct {
	// Admin is the admin listener's handler, to which callers may add routes before Serve.
	Admin     *http.ServeMux
	Telemetry *telemetry.Telemetry

	options                                   Options
	eventListener, tlsListener, adminListener net.Listener
	receiver                                  *ingress.Receiver
	certificate                               atomic.Pointer[tls.Certificate]

	connectionCtx    context.Context // canceled last; closes the connections to Kafka
	closeConnections context.CancelFunc
	clusters         *admin.Pool
	runningRelays    sync.WaitGroup // includes removed Relays that are still draining

	archivePasses *semaphore.Weighted

	applyMutex sync.Mutex
	isStopped  bool
	current    atomic.Pointer[runningResources]
	closeOnce  sync.Once
}

// ListenError means that New cannot bind a listener.
type ListenError struct {
	Option string // the name of the field in Options
	Err    error
}

func (e *ListenError) Error() string {
	return fmt.Sprintf("cannot listen on Options.%s: %v", e.Option, e.Err)
}

func (e *ListenError) Unwrap() error { return e.Err }

// New binds the listeners. Connections are queued until Serve is called.
func New(options Options) (*Server, error) {
	s := &Server{
		options: options, receiver: ingress.NewReceiver(), archivePasses: semaphore.NewWeighted(maxConcurrentPasses),
	}
	if err := s.bindListeners(); err != nil {
		s.closeListeners()
		return nil, err
	}
	s.connectionCtx, s.closeConnections = context.WithCancel(context.Background())
	s.clusters = admin.NewPool(s.connectionCtx, options.DevBroker)
	s.current.Store(new(runningResources))
	s.Telemetry = telemetry.New(options.Log, s.collectMetrics)
	s.Admin = s.newAdminHandler()
	return s, nil
}

func (s *Server) bindListeners() (err error) {
	s.eventListener, err = net.Listen("tcp", s.options.Listen)
	if err != nil {
		return &ListenError{"Listen", err}
	}
	s.adminListener, err = net.Listen("tcp", s.options.AdminListen)
	if err != nil {
		return &ListenError{"AdminListen", err}
	}
	if s.options.TLSListen != "" {
		s.tlsListener, err = net.Listen("tcp", s.options.TLSListen)
		if err != nil {
			return &ListenError{"TLSListen", err}
		}
	}
	return nil
}

func (s *Server) closeListeners() {
	closeNonNilListeners(s.eventListener, s.tlsListener, s.adminListener)
}

func closeNonNilListeners(listeners ...net.Listener) {
	for _, l := range listeners {
		if l != nil {
			_ = l.Close()
		}
	}
}

func (s *Server) getCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := s.certificate.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("there is no server certificate")
}

// Addr returns the address of the plaintext event listener.
func (s *Server) Addr() *net.TCPAddr { return s.eventListener.Addr().(*net.TCPAddr) }

// URL returns the base URL at which this process reaches its own event listener.
func (s *Server) URL() string { return config.NewLocalURL(s.Addr()).String() }

// Close stops the resources, and returns once each Relay has committed and left its group.
// Apply starts Relays, so Close is required even if Serve is never called. It is idempotent.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.stopResources()
		s.runningRelays.Wait()
		s.closeListeners()
		s.Telemetry.Close()
		s.closeConnections()
	})
}

// Serve serves until ctx ends, and then drains: it returns once every request
// has a response and every in-flight delivery is complete and committed.
func (s *Server) Serve(ctx context.Context) error {
	defer s.Close()
	log := s.options.Log
	events := s.receiver.NewServer(log)
	admin := &http.Server{Handler: s.Admin, ReadHeaderTimeout: 10 * time.Second}
	defer admin.Close()

	s.receiver.Ready.Store(true)
	adminErr := make(chan error, 1)
	go func() { adminErr <- admin.Serve(s.adminListener) }()
	go events.Serve(s.eventListener, nil)
	go s.logOrphanedBacklogs(ctx)
	attributes := []any{"reason", "Listening", "events", s.Addr().String(), "admin", s.adminListener.Addr().String()}
	if s.tlsListener != nil {
		go events.Serve(s.tlsListener, s.getCertificate)
		attributes = append(attributes, "tls", s.tlsListener.Addr().String())
	}
	log.Info("listening", attributes...)

	var err error
	select {
	case <-ctx.Done():
	case err = <-adminErr:
	}
	log.Info("draining", "reason", "Draining")
	s.receiver.Ready.Store(false)
	shutdownDelay := time.After(s.options.ShutdownDelay)
	s.stopResources() // before the listeners, because a Relay may deliver to a sink of this process
	s.runningRelays.Wait()
	<-shutdownDelay
	closeNonNilListeners(s.eventListener, s.tlsListener)
	err = errors.Join(err, events.Shutdown())
	log.Info("stopped", "reason", "Stopped")
	return err
}
