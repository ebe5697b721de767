// Package operations implements the operator's use cases for the CLI and the console. They work on an
// Inventory of KafkaSinks and Relays, loaded from files, from this pod's cluster, or from one topic name.
package operations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/config/manifest"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// Inventory is a snapshot of the KafkaSinks and Relays.
type Inventory struct {
	Sinks []*Sink
}

// Loader loads the current Inventory on each call.
type Loader func(context.Context) (*Inventory, error)

// Sink is a KafkaSink, with the Relays that dead-letter into it.
type Sink struct {
	// Name is namespace/name, or the topic if there is no resource.
	Name, TopicName string
	Relays          []Relay

	settings          config.SinkSettings
	getClient         func() (*admin.Client, error)
	isSharedByTenants bool // the pod is multi-tenant, so replays must not connect to its local addresses
}

// Relay is a Relay with its names in Kafka.
type Relay struct {
	*v1alpha1.Relay
	Names v1alpha1.RelayNames
}

// NewTopicLoader returns a Loader for one topic, without Relays.
func NewTopicLoader(cluster *admin.Client, topic string) Loader {
	return func(context.Context) (*Inventory, error) {
		getClient := func() (*admin.Client, error) { return cluster, nil }
		return &Inventory{Sinks: []*Sink{{Name: topic, TopicName: topic, getClient: getClient}}}, nil
	}
}

// NewFileLoader returns a Loader for the manifests in source.
func NewFileLoader(clusters *admin.Pool, source *manifest.Source) Loader {
	return func(context.Context) (*Inventory, error) {
		files, err := source.Load()
		if err != nil {
			return nil, err
		}
		return buildInventory(clusters, files.Config, false, func(s config.Sink) (auth.Credentials, error) {
			if key := s.Namespace + "/" + s.SecretName(); files.MissingSecrets.Has(key) {
				return auth.Credentials{}, fmt.Errorf("there is no Secret %s in these files", key)
			}
			return s.Credentials, nil
		}), nil
	}
}

// buildInventory calls getCredentials for a sink with a Secret, when that sink is first used.
func buildInventory(
	clusters *admin.Pool, resolved config.Config, isSharedByTenants bool,
	getCredentials func(config.Sink) (auth.Credentials, error),
) *Inventory {
	inventory := new(Inventory)
	for _, sink := range resolved.Sinks {
		s := &Sink{
			Name: v1alpha1.GetKey(sink), TopicName: sink.Spec.Topic,
			settings: sink.Settings, isSharedByTenants: isSharedByTenants,
		}
		s.getClient = sync.OnceValues(func() (*admin.Client, error) {
			if sink.SecretName() == "" {
				return clusters.GetClient(sink.Brokers(), auth.Credentials{}), nil
			}
			credentials, err := getCredentials(sink)
			if err != nil {
				return nil, fmt.Errorf("KafkaSink %s: %w", s.Name, err)
			}
			return clusters.GetClient(sink.Brokers(), credentials), nil
		})
		for _, r := range resolved.ListRelays(sink) {
			s.Relays = append(s.Relays, Relay{r.Relay, r.Names})
		}
		inventory.Sinks = append(inventory.Sinks, s)
	}
	slices.SortFunc(inventory.Sinks, func(a, b *Sink) int { return strings.Compare(a.Name, b.Name) })
	return inventory
}

// FindSink returns the sink with the given name: namespace/name, a unique name, or "" if there is only one sink.
func (s *Inventory) FindSink(name string) (*Sink, error) {
	matching := slices.DeleteFunc(slices.Clone(s.Sinks), func(sink *Sink) bool {
		return name != "" && sink.Name != name && !strings.HasSuffix(sink.Name, "/"+name)
	})
	switch {
	case len(matching) == 1:
		return matching[0], nil
	case len(s.Sinks) == 0:
		return nil, errors.New("there is no KafkaSink")
	case len(matching) > 1:
		return nil, fmt.Errorf("name one of the KafkaSinks: %s", formatSinkNames(matching))
	}
	for _, sink := range s.Sinks {
		for _, r := range sink.Relays {
			if v1alpha1.GetKey(r) == name || r.Name == name {
				return nil, fmt.Errorf("%s is a Relay: name its dead-letter sink, and write %s --relay %s",
					name, sink.Name, v1alpha1.GetKey(r))
			}
		}
	}
	return nil, fmt.Errorf("there is no KafkaSink %q; there are: %s", name, formatSinkNames(s.Sinks))
}

func formatSinkNames(sinks []*Sink) string {
	const maxNameCount = 20
	var list []string
	for _, s := range sinks[:min(len(sinks), maxNameCount)] {
		list = append(list, s.Name)
	}
	if len(sinks) > maxNameCount {
		list = append(list, fmt.Sprintf("and %d more", len(sinks)-maxNameCount))
	}
	return strings.Join(list, ", ")
}
