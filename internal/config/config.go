// Package config defines the runtime configuration that a server applies, and builds it from
// KafkaSink and Relay resources. Manifest files, the controller and the CLI all use its Builder.
package config

import (
	"crypto/tls"
	"net"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/ingress"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// Config is a set of valid resources with their references resolved.
type Config struct {
	Sinks       []Sink
	Relays      []Relay // the dead-letter sink of each is in Sinks
	Unavailable []UnavailableResource
	// DeadLetterSinks are the namespace/name of the sinks that Knative's resources use as their dead-letter sink.
	DeadLetterSinks []string

	Certificate *tls.Certificate
	RequireTLS  bool
}

// ListRelays returns the Relays whose dead-letter sink is sink.
func (c *Config) ListRelays(sink Sink) (relays []Relay) {
	key := v1alpha1.GetKey(sink)
	for _, relay := range c.Relays {
		if relay.SinkKey() == key {
			relays = append(relays, relay)
		}
	}
	return relays
}

// UnavailableResource is a resource that cannot run. Its path responds with 503 and Reason.
type UnavailableResource struct {
	metav1.Object
	Kind   string
	Reason error
}

// IngressOptions are the hooks of a resource's ingress.Route. Both are optional.
type IngressOptions struct {
	Authorizer ingress.Authorizer
	OnAccepted func(*cloudevent.Event)
}

// Sink is a resolved KafkaSink.
type Sink struct {
	*v1alpha1.KafkaSink
	Settings    SinkSettings
	Credentials auth.Credentials
	Ingress     IngressOptions
}

// Relay is a resolved Relay.
type Relay struct {
	*v1alpha1.Relay
	Settings RelaySettings
	Names    v1alpha1.RelayNames
	// DeadLetterSink is the sink whose Kafka cluster stores the Relay's topics.
	DeadLetterSink    *Sink
	Subscriber, Reply Endpoint
	Ingress           IngressOptions
}

// Endpoint is a resolved destination. The zero value means no destination.
type Endpoint struct {
	URL     string
	CACerts string // PEM certificates, trusted in addition to the system's
	Tokens  TokenSource
}

// TokenSource returns bearer tokens. Implementations must be comparable with ==.
type TokenSource interface{ Token() (string, error) }

// NewLocalURL returns the base URL at which a process reaches its own listener.
func NewLocalURL(listener *net.TCPAddr) *url.URL {
	address := *listener
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &url.URL{Scheme: "http", Host: address.String()}
}
