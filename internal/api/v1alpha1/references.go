package v1alpha1

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	knative "knative.dev/pkg/apis"
)

// GetSinkKey returns the namespace/name of the KafkaSink that destination can refer to, or "".
// namespace is the default namespace of a ref. For a URI, the key is the path, and the host is ignored.
func GetSinkKey(namespace string, destination *Destination) string {
	switch {
	case destination == nil:
	case destination.Ref != nil && destination.Ref.Kind == KafkaSinkKind.Kind:
		return cmp.Or(destination.Ref.Namespace, namespace) + "/" + destination.Ref.Name
	case destination.Ref == nil && destination.URI != nil:
		return strings.Trim(destination.URI.Path, "/")
	}
	return ""
}

// RelayGraph maps each Relay's namespace/name to the Relays to which it sends events or replies.
type RelayGraph map[string][]string

// AddRelay adds the destinations of relay.
// isOwnHost reports whether a URI addresses the process that serves the Relays.
func (g RelayGraph) AddRelay(relay *Relay, isOwnHost func(*url.URL) bool) {
	for _, destination := range []*Destination{relay.Spec.Subscriber, relay.Spec.Reply} {
		switch {
		case destination == nil:
		case RefersTo(destination.Ref, RelayKind):
			namespace := cmp.Or(destination.Ref.Namespace, relay.Namespace)
			g[GetKey(relay)] = append(g[GetKey(relay)], namespace+"/"+destination.Ref.Name)
		case destination.Ref == nil && destination.URI != nil && isOwnHost(destination.URI.URL()):
			path := strings.TrimSuffix(destination.URI.Path, "/")
			if key, ok := strings.CutPrefix(path, FormatPath(RelayKind.Kind, "")); ok {
				g[GetKey(relay)] = append(g[GetKey(relay)], key)
			}
		}
	}
}

// ValidateAcyclic returns an error that names the cycle, if events can return to the Relay with the given key.
func (g RelayGraph) ValidateAcyclic(key string) *knative.FieldError {
	visited := map[string]bool{}
	var findPath func(from string) []string
	findPath = func(from string) []string {
		for _, to := range g[from] {
			if to == key {
				return []string{key, from}
			} else if !visited[to] {
				visited[to] = true
				if path := findPath(to); path != nil {
					return append(path, from)
				}
			}
		}
		return nil
	}
	cycle := findPath(key)
	if cycle == nil {
		return nil
	}
	slices.Reverse(cycle)
	return NewFieldError("spec",
		"its subscriber or reply closes a cycle of Relays, so events would loop indefinitely: %s",
		strings.Join(cycle, " -> "))
}
