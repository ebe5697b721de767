package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// PrefixScope is the set of Relays within which a topic prefix must be unique.
type PrefixScope int

const (
	// GlobalScope rejects all equal prefixes. Manifest files use it.
	GlobalScope PrefixScope = iota
	// ConnectionScope rejects equal prefixes only if the brokers and credentials are equal too.
	// Clusters use it, so that a tenant cannot reserve a prefix for which Kafka does not authorize it.
	ConnectionScope
)

// ErrSinkNotFound means that a Relay's dead-letter sink was not added to the Builder.
var ErrSinkNotFound = errors.New("dead-letter sink not found")

// PrefixConflictError means that another Relay already uses a topic prefix.
type PrefixConflictError struct {
	Prefix   string
	OwnerKey string // the namespace/name of the other Relay
}

func (e *PrefixConflictError) Error() string {
	return fmt.Sprintf("%q is also the prefix of Relay %s", e.Prefix, e.OwnerKey)
}

// Builder builds a Config from valid resources. Add all sinks before the Relays.
type Builder struct {
	scope        PrefixScope
	config       Config
	sinksByKey   map[string]*Sink
	prefixOwners map[scopedPrefix]string
}

type scopedPrefix struct {
	prefix, brokers string
	credentials     auth.Credentials
}

// NewBuilder returns an empty Builder that requires unique topic prefixes within scope.
func NewBuilder(scope PrefixScope) *Builder {
	return &Builder{scope: scope, sinksByKey: map[string]*Sink{}, prefixOwners: map[scopedPrefix]string{}}
}

// AddSink adds a valid KafkaSink.
func (b *Builder) AddSink(resource *v1alpha1.KafkaSink, credentials auth.Credentials, ingress IngressOptions) {
	sink := Sink{KafkaSink: resource, Settings: newSinkSettings(resource), Credentials: credentials, Ingress: ingress}
	b.config.Sinks = append(b.config.Sinks, sink)
	b.sinksByKey[v1alpha1.GetKey(resource)] = &sink
}

// ResolveRelay resolves the dead-letter sink, names and settings of a valid Relay, without adding it.
// The caller sets the endpoints and ingress options.
//
// The error is ErrSinkNotFound, a *knative.FieldError or a *PrefixConflictError.
// With the last two the result is complete, but the Relay must not run.
func (b *Builder) ResolveRelay(resource *v1alpha1.Relay) (Relay, error) {
	sink := b.sinksByKey[resource.SinkKey()]
	if sink == nil {
		return Relay{}, ErrSinkNotFound
	}
	relay := Relay{
		Relay: resource, Settings: newRelaySettings(resource), Names: resource.GetNames(sink.KafkaSink), DeadLetterSink: sink,
	}
	if err := resource.ValidateWithSink(sink.KafkaSink); err != nil {
		return relay, err
	}
	if ownerKey, isUsed := b.prefixOwners[b.getScopedPrefix(relay)]; isUsed {
		return relay, &PrefixConflictError{Prefix: relay.Names.Prefix, OwnerKey: ownerKey}
	}
	return relay, nil
}

// AddRelay adds a result of ResolveRelay, and reserves its topic prefix.
func (b *Builder) AddRelay(relay Relay) {
	b.config.Relays = append(b.config.Relays, relay)
	b.prefixOwners[b.getScopedPrefix(relay)] = v1alpha1.GetKey(relay)
}

// AddUnavailable adds a resource that cannot run.
func (b *Builder) AddUnavailable(resource UnavailableResource) {
	b.config.Unavailable = append(b.config.Unavailable, resource)
}

// Config returns the resources added so far.
func (b *Builder) Config() Config { return b.config }

func (b *Builder) getScopedPrefix(relay Relay) scopedPrefix {
	if b.scope == GlobalScope {
		return scopedPrefix{prefix: relay.Names.Prefix}
	}
	return scopedPrefix{relay.Names.Prefix, relay.GetStorage().BootstrapServers, relay.DeadLetterSink.Credentials}
}

// GetStorage returns the Relay's topic prefix and sorted brokers. ClusterID is empty, because only Kafka reports it.
func (r Relay) GetStorage() v1alpha1.Storage {
	brokers := slices.Sorted(slices.Values(r.DeadLetterSink.Brokers()))
	return v1alpha1.Storage{TopicPrefix: r.Names.Prefix, BootstrapServers: strings.Join(brokers, ",")}
}
