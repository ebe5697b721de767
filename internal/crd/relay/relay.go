// Package relay is the input from which `make crds` generates config/crds/relay.yaml.
// controller-gen needs one package for each API group.
//
// +groupName=kafkasink.dev
// +versionName=v1alpha1
package relay

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// Relay is an Addressable that delivers CloudEvents to a subscriber, retries them, and dead-letters those that keep
// failing.
// ---
// The plural "relaies" is not a typo: Knative derives it from the kind, instead of using API discovery.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=relaies,shortName=relays,categories=all;knative;eventing
// +kubebuilder:metadata:labels="duck.knative.dev/addressable=true";"knative.dev/crd-install=true"
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.address.url`
// +kubebuilder:printcolumn:name=Backlog,type=integer,JSONPath=`.status.backlog`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Paused,type=boolean,JSONPath=`.spec.paused`,priority=1
// +kubebuilder:printcolumn:name=Subscriber,type=string,JSONPath=`.status.subscriberUri`,priority=1
// +kubebuilder:printcolumn:name=Retries,type=string,JSONPath=`.status.retrySchedule`,priority=1
// +kubebuilder:validation:XValidation:rule=`[dyn(self.spec.subscriber), has(self.spec.reply) ? dyn(self.spec.reply) : dyn(self.spec.subscriber)].all(d, !has(d.ref) || d.ref.apiVersion != 'kafkasink.dev/v1alpha1' || d.ref.kind != 'Relay' || d.ref.name != self.metadata.name)`,message=`refers to this Relay itself, so events would loop indefinitely`
type Relay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   v1alpha1.RelaySpec `json:"spec"`
	Status v1alpha1.Status    `json:"status,omitempty"`
}
