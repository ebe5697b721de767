package resolve

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"

	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/auth"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
)

// Settings are the controller's options, and the configuration in its own namespace.
type Settings struct {
	// ServiceName and Namespace identify the Service that selects the replicas. ServiceHost is its DNS name.
	ServiceName, Namespace, ServiceHost string
	RelaysOnly                          bool

	Features Features
	// FeaturesErr is set if valid features have never been read. All requests are then denied.
	FeaturesErr error
	// Verifier is set if OIDC is enabled. VerifierErr is set if it has no keys.
	Verifier    *auth.Verifier
	VerifierErr error
	// TrustBundle contains the additional trusted certificates, in PEM.
	TrustBundle string

	// Certificate and CACerts are from the last valid server Secret.
	Certificate *tls.Certificate
	CACerts     string
	// CertificateErr and CertificateVersion describe the current server Secret.
	CertificateErr     error
	CertificateVersion string
}

func (s *Settings) formatVersion() string { return fmt.Sprint(s.Features, s.CertificateVersion) }

// isOwnHost reports whether u has one of the DNS names of the Service.
func (s *Settings) isOwnHost(u *url.URL) bool {
	service := s.ServiceName + "." + s.Namespace
	return u.Hostname() == service || strings.HasPrefix(u.Hostname(), service+".svc")
}

// setAddresses sets the resource's addresses, and returns Addressable. The addresses are set even
// while Kafka is unavailable, because a Broker stops all deliveries if its dead-letter sink has no address.
func (s *Settings) setAddresses(resource *Resource) knative.Condition {
	encryption, schemes := s.Features.Encryption, []string{"http"}
	if encryption == "strict" {
		schemes = []string{"https"}
	} else if encryption == "permissive" && s.Certificate != nil {
		schemes = []string{"https", "http"}
	}
	status := &resource.Status
	for _, scheme := range schemes {
		address := duckv1.Addressable{
			Name: &scheme, URL: &knative.URL{Scheme: scheme, Host: s.ServiceHost, Path: resource.Path()},
		}
		if s.Features.IsOIDCEnabled {
			address.Audience = new(resource.formatAudience())
		}
		if scheme == "https" && s.CACerts != "" {
			address.CACerts = new(s.CACerts)
		}
		status.Addresses = append(status.Addresses, address)
	}
	status.Address = &status.Addresses[len(status.Addresses)-1]
	if (encryption == "strict" || encryption == "permissive") && s.CertificateErr != nil {
		return condition.NewFalse(v1alpha1.ConditionAddressable, "NoServerCertificate",
			"transport-encryption is %s, but %v", encryption, s.CertificateErr)
	}
	return condition.NewTrue(v1alpha1.ConditionAddressable)
}
