package controller

import (
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/kubernetes"

	"github.com/kafkasink-dev/sink/internal/auth"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/redact"
)

const discoveryPath = "/.well-known/openid-configuration"

// newDiscoverFunc returns a function that fetches the issuer's keys. It requests the cluster's own keys
// through the API server, and those of any other issuer without the pod's token.
func newDiscoverFunc(kube kubernetes.Interface, baseURL, trustBundle string) auth.DiscoverFunc {
	if baseURL == resolve.ClusterIssuer {
		api := kube.Discovery().RESTClient()
		return func(ctx context.Context) (configuration, keySet []byte, err error) {
			configuration, err = api.Get().AbsPath(discoveryPath).DoRaw(ctx)
			if err == nil {
				keySet, err = api.Get().AbsPath("/openid/v1/jwks").DoRaw(ctx)
			}
			return configuration, keySet, err
		}
	}
	client := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: netutil.NewCertPool(trustBundle)},
	}}
	return func(ctx context.Context) (configuration, keySet []byte, err error) {
		var links struct {
			KeySet string `json:"jwks_uri"`
		}
		configuration, err = fetchURL(ctx, client, baseURL+discoveryPath)
		if err != nil {
			return nil, nil, err
		}
		if err := json.Unmarshal(configuration, &links); err != nil {
			return nil, nil, err
		}
		keySet, err = fetchURL(ctx, client, links.KeySet)
		return configuration, keySet, err
	}
}

func fetchURL(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	const maxBytes = 32 << 20
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s returned %s", redact.URL(url), response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxBytes))
}
