package v1alpha1

import (
	"crypto/x509"

	"k8s.io/apimachinery/pkg/runtime/schema"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

// Destination is a ref to a Service or an Addressable in this namespace, with an optional path in uri; or an
// absolute URL in uri.
// ---
// It has the fields of duckv1.Destination, on which no validation markers can be set.
//
// +kubebuilder:validation:XValidation:rule=`has(self.ref) || has(self.uri) && isURL(self.uri) && url(self.uri).getScheme() in ['http', 'https'] && size(url(self.uri).getHostname()) > 0`,message=`must have a ref, or a uri that is an absolute URL and starts with http:// or https://`
// +kubebuilder:validation:XValidation:rule=`!has(self.ref) || !has(self.uri) || !self.uri.matches('^([a-zA-Z][a-zA-Z0-9+.-]*:|//)') && isURL('http://ref/' + self.uri)`,fieldPath=`.uri`,message=`must be a path if ref is set: remove either ref or the absolute URL`
type Destination struct {
	Ref *Reference `json:"ref,omitempty"`

	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=8192
	URI *knative.URL `json:"uri,omitempty"`

	// CACerts are the PEM certificates of the certificate authorities to trust.
	// +kubebuilder:validation:Pattern=`-----BEGIN CERTIFICATE-----`
	CACerts *string `json:"CACerts,omitempty"`

	// Audience is the audience of the OIDC token to send.
	Audience *string `json:"audience,omitempty"`
}

// Reference names a Kubernetes resource.
type Reference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=320
	APIVersion string `json:"apiVersion"`
	// +kubebuilder:validation:MaxLength=253
	Group string `json:"group,omitempty"`
	// Address selects one of the Addressable's addresses by name.
	// +kubebuilder:validation:MaxLength=253
	Address *string `json:"address,omitempty"`
}

// ToKnative converts d for Knative's resolver.
func (d Destination) ToKnative() duckv1.Destination {
	return duckv1.Destination{Ref: (*duckv1.KReference)(d.Ref), URI: d.URI, CACerts: d.CACerts, Audience: d.Audience}
}

// RefersTo reports whether ref names a resource of the given kind.
func RefersTo(ref *Reference, kind schema.GroupVersionKind) bool {
	return ref != nil && ref.Kind == kind.Kind && ref.APIVersion == kind.GroupVersion().String()
}

// IsRoundTrippable reports whether u.String() can be parsed again, which net/url does not guarantee.
func IsRoundTrippable(u *knative.URL) bool {
	_, err := knative.ParseURL(u.String())
	return err == nil
}

func validateDestination(d *Destination) (errs *knative.FieldError) {
	if d == nil {
		return nil
	}
	switch {
	case d.Ref == nil && d.URI.IsEmpty():
		errs = NewFieldError(knative.CurrentField, "must have a uri or a ref")
	case d.Ref == nil && (d.URI.Scheme != "http" && d.URI.Scheme != "https" || d.URI.URL().Hostname() == ""):
		errs = NewFieldError("uri", "must be an absolute URL that starts with http:// or https://")
	case d.URI != nil && !IsRoundTrippable(d.URI):
		errs = NewFieldError("uri", "is not a valid URL")
	case d.Ref != nil && d.URI != nil && (d.URI.Scheme != "" || d.URI.Host != ""):
		errs = NewFieldError("uri", "must be a path if ref is set: remove either ref or the absolute URL")
	}
	if d.Ref != nil {
		fields := map[string]string{"apiVersion": d.Ref.APIVersion, "kind": d.Ref.Kind, "name": d.Ref.Name}
		for field, value := range fields {
			if value == "" {
				errs = errs.Also(newRequiredError(field).ViaField("ref"))
			}
		}
	}
	if d.CACerts != nil && !x509.NewCertPool().AppendCertsFromPEM([]byte(*d.CACerts)) {
		errs = errs.Also(NewFieldError("CACerts", "contains no PEM-encoded certificate"))
	}
	return errs
}
