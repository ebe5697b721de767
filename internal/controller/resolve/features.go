package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// FeaturesConfigMap is the name of Knative's ConfigMap with feature flags.
	FeaturesConfigMap = "config-features"
	// ClusterIssuer is the URL of the cluster's own OIDC issuer.
	ClusterIssuer = "https://kubernetes.default.svc"
)

// Features are the keys of FeaturesConfigMap that the controller uses.
type Features struct {
	IsOIDCEnabled, CreatesEventTypes bool
	Encryption                       string
	DefaultAuthorizationMode         string
	DiscoveryURL                     string
}

// ParseFeatures parses the data of FeaturesConfigMap.
func ParseFeatures(data map[string]string) (Features, error) {
	var errs []error
	// parseEnum returns the value of key. The first of validValues is the default.
	parseEnum := func(key string, validValues ...string) string {
		value := cmp.Or(strings.ToLower(strings.TrimSpace(data[key])), validValues[0])
		if !slices.Contains(validValues, value) {
			errs = append(errs, fmt.Errorf("%s is %.64q in ConfigMap %s: it must be one of %s",
				key, value, FeaturesConfigMap, strings.Join(validValues, ", ")))
		}
		return value
	}
	discoveryURL := cmp.Or(strings.TrimSpace(data["oidc-discovery-base-url"]), ClusterIssuer)
	features := Features{
		IsOIDCEnabled:            parseEnum("authentication-oidc", "disabled", "allowed", "enabled") == "enabled",
		CreatesEventTypes:        parseEnum("eventtype-auto-create", "disabled", "allowed", "enabled") == "enabled",
		Encryption:               parseEnum("transport-encryption", "disabled", "permissive", "strict"),
		DefaultAuthorizationMode: parseEnum("default-authorization-mode", "allow-same-namespace", "allow-all", "deny-all"),
		DiscoveryURL:             strings.TrimSuffix(discoveryURL, "/"),
	}
	return features, errors.Join(errs...)
}
