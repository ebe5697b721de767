// Package kafkasink is the input from which `make crds` generates config/crds/kafkasink.yaml.
// controller-gen needs one package for each API group.
//
// +groupName=eventing.knative.dev
// +versionName=v1alpha1
package kafkasink

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// KafkaSink is an Addressable that writes the CloudEvents it receives to a Kafka topic.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=all;knative;eventing
// +kubebuilder:metadata:labels="duck.knative.dev/addressable=true";"knative.dev/crd-install=true"
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.address.url`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type KafkaSink struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   v1alpha1.KafkaSinkSpec     `json:"spec"`
	Status v1alpha1.AddressableStatus `json:"status,omitempty"`
}
