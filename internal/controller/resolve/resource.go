package resolve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	knative "knative.dev/pkg/apis"
	"knative.dev/pkg/kmeta"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
)

// Resource is the resolution of one KafkaSink or Relay.
type Resource struct {
	Kind schema.GroupVersionKind
	Meta *metav1.ObjectMeta
	// Version is a hash that is equal on two replicas if they handle the resource's events identically.
	Version string
	// Conditions and Status contain what does not depend on Kafka or on other replicas.
	Conditions []knative.Condition
	Status     v1alpha1.Status
	// DeadLetterSink is a Relay's sink, or nil if it does not exist.
	DeadLetterSink *Resource
	// IsServed is false for a sink that is resolved only because a Relay refers to it.
	IsServed bool
	// Identity is set if the Relay requires a ServiceAccount.
	Identity Identity
}

// Identity is a Relay's ServiceAccount.
type Identity interface {
	// Name returns the name of the ServiceAccount.
	Name() string
	// EnsureCreated creates the ServiceAccount unless it is known to exist.
	EnsureCreated(ctx context.Context) error
	// GetTokenSource returns the same source for each call with the same audience.
	GetTokenSource(audience string) config.TokenSource
}

// FormatServiceAccountName returns the name of a Relay's ServiceAccount. It follows Knative's pattern.
func FormatServiceAccountName(relayName string) string {
	return kmeta.ChildName(relayName, "-oidc-kafkasink.dev-relay")
}

// Key returns the resource's namespace/name.
func (r *Resource) Key() string { return v1alpha1.GetKey(r.Meta) }

// Path returns the URL path of the resource.
func (r *Resource) Path() string { return v1alpha1.FormatPath(r.Kind.Kind, r.Key()) }

// NewObjectReference returns the reference for Events about the resource.
func (r *Resource) NewObjectReference() *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind,
		Namespace: r.Meta.Namespace, Name: r.Meta.Name, UID: r.Meta.UID,
	}
}

// NewOwnerReference returns the reference for objects that the resource owns.
func (r *Resource) NewOwnerReference() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind,
		Name: r.Meta.Name, UID: r.Meta.UID, Controller: new(true),
	}
}

func (r *Resource) formatAudience() string {
	return strings.ToLower(r.Kind.Group + "/" + r.Kind.Kind + "/" + r.Key())
}

func (r *Resource) addCondition(c knative.Condition) { r.Conditions = append(r.Conditions, c) }

// addToVersion includes values in the hash that is r.Version.
func (r *Resource) addToVersion(values ...any) {
	sum := sha256.Sum256(fmt.Appendln([]byte(r.Version), values...))
	r.Version = fmt.Sprintf("%x", sum[:8])
}
