// Package tenant restricts what a namespace may use of the pods that all namespaces share.
package tenant

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// awsNamespacesEnv is an environment variable instead of a flag, so that it also applies to CLI commands in a pod.
const awsNamespacesEnv = "SINK_AWS_IDENTITY_NAMESPACES"

// ParseCredentials parses the data of a Secret in namespace, and applies the restrictions for tenants.
func ParseCredentials(namespace string, secret map[string][]byte) (auth.Credentials, error) {
	credentials, err := auth.ParseCredentials(secret)
	if err != nil {
		return credentials, err
	}
	allowedNamespaces := strings.Fields(strings.ReplaceAll(os.Getenv(awsNamespacesEnv), ",", " "))
	isAllowed := slices.Contains(allowedNamespaces, namespace)
	credentials, err = credentials.RestrictToTenant(isAllowed)
	if err != nil {
		return credentials, fmt.Errorf("%w: the operator must list namespace %s in the Deployment's %s",
			err, namespace, awsNamespacesEnv)
	}
	return credentials, nil
}
