package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
)

// ResolveEndpoints returns r.Config with the Relays' endpoints set, for a server that listens on listener.
// A ref resolves to a path on that server. It returns an error if a resource requires a cluster.
func (r *Result) ResolveEndpoints(listener *net.TCPAddr) (config.Config, error) {
	if len(r.NeedsCluster) > 0 {
		return config.Config{}, errors.New(strings.Join(r.NeedsCluster, "\n"))
	}
	if err := validateAcyclic(r.Relays, listener); err != nil {
		return config.Config{}, err
	}
	resolved := r.Config
	resolved.Relays = slices.Clone(r.Relays)
	for i := range resolved.Relays {
		relay := &resolved.Relays[i]
		relay.Subscriber = resolveEndpoint(relay.Spec.Subscriber, relay.Namespace, listener)
		relay.Reply = resolveEndpoint(relay.Spec.Reply, relay.Namespace, listener)
	}
	return resolved, nil
}

// validateAcyclic detects the cycles that Load cannot: those through a uri with the address of listener.
func validateAcyclic(relays []config.Relay, listener *net.TCPAddr) error {
	graph := v1alpha1.RelayGraph{}
	for _, relay := range relays {
		graph.AddRelay(relay.Relay, func(u *url.URL) bool {
			ip := net.ParseIP(strings.Replace(u.Hostname(), "localhost", "127.0.0.1", 1))
			return cmp.Or(u.Port(), "80") == strconv.Itoa(listener.Port) &&
				(ip.Equal(listener.IP) || ip.IsLoopback() && listener.IP.IsUnspecified())
		})
	}
	for _, relay := range relays {
		if err := graph.ValidateAcyclic(v1alpha1.GetKey(relay)); err != nil {
			return fmt.Errorf("%s %s: %s", v1alpha1.RelayKind.Kind, v1alpha1.GetKey(relay), err.Message)
		}
	}
	return nil
}

func resolveEndpoint(destination *v1alpha1.Destination, namespace string, listener *net.TCPAddr) config.Endpoint {
	if destination == nil {
		return config.Endpoint{}
	}
	target := destination.URI.URL()
	if ref := destination.Ref; ref != nil {
		base := config.NewLocalURL(listener)
		base.Path = v1alpha1.FormatPath(ref.Kind, cmp.Or(ref.Namespace, namespace)+"/"+ref.Name)
		target = base.ResolveReference(target)
	}
	return config.Endpoint{URL: target.String(), CACerts: ptr.Deref(destination.CACerts, "")}
}
