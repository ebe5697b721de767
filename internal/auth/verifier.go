// Package auth implements Knative's sender identity: it verifies OIDC tokens,
// and enforces the EventPolicies that define which subject may send which events.
package auth

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/kafkasink-dev/sink/internal/ingress"
)

const (
	// keySetTTL is how long a revoked key is still trusted, provided that the issuer is available.
	keySetTTL = 5 * time.Minute
	// minRefreshInterval limits the rate of requests to the issuer that invalid tokens can cause.
	minRefreshInterval = time.Second
	refreshTimeout     = 5 * time.Second
	maxCachedTokens    = 4096
)

// DiscoverFunc returns the issuer's discovery document and its key set.
type DiscoverFunc func(ctx context.Context) (configuration, keySet []byte, err error)

// Verifier verifies the tokens of one issuer. It caches valid tokens,
// because verifying a signature costs more than the rest of a request.
type Verifier struct {
	discover DiscoverFunc

	refreshMu   sync.Mutex
	requestedAt time.Time
	refreshErr  error

	mu         sync.RWMutex
	keys       *oidc.IDTokenVerifier
	fetchedAt  time.Time
	tokenCache map[string]*oidc.IDToken
}

// NewVerifier returns a Verifier that fetches the keys on first use.
func NewVerifier(discover DiscoverFunc) *Verifier { return &Verifier{discover: discover} }

// Authenticate returns the subject of the bearer token in authorization, which must be valid for audience.
func (v *Verifier) Authenticate(authorization []byte, audience string) (string, error) {
	scheme, rawToken, _ := bytes.Cut(authorization, []byte(" "))
	rawToken = bytes.TrimSpace(rawToken)
	if !bytes.EqualFold(scheme, []byte("Bearer")) || len(rawToken) == 0 {
		return "", fmt.Errorf("%w: send a bearer token for the audience %s", ingress.ErrUnauthenticated, audience)
	}
	v.mu.RLock()
	token, isStale := v.tokenCache[string(rawToken)], v.keys != nil && time.Since(v.fetchedAt) > keySetTTL
	v.mu.RUnlock()
	if isStale && v.refreshMu.TryLock() {
		go func() {
			defer v.refreshMu.Unlock()
			_ = v.refreshKeys() // the cached keys stay in use until the issuer is available
		}()
	}
	if token == nil {
		var err error
		token, err = v.verifyToken(string(rawToken))
		if err != nil {
			return "", err
		}
	}
	switch {
	case !time.Now().Before(token.Expiry):
		return "", fmt.Errorf("%w: the token has expired", ingress.ErrUnauthenticated)
	case !slices.Contains(token.Audience, audience):
		return "", fmt.Errorf("%w: the token is not for the audience %s", ingress.ErrUnauthenticated, audience)
	}
	return token.Subject, nil
}

// CheckKeys returns nil if the issuer's keys are cached or can be fetched.
func (v *Verifier) CheckKeys() error {
	if v.getKeys() != nil {
		return nil
	}
	v.refreshMu.Lock()
	defer v.refreshMu.Unlock()
	return v.refreshKeys()
}

func (v *Verifier) getKeys() *oidc.IDTokenVerifier {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.keys
}

func (v *Verifier) verifyToken(rawToken string) (*oidc.IDToken, error) {
	if _, err := jose.ParseSignedCompact(rawToken, algorithms); err != nil {
		return nil, fmt.Errorf("%w: the token is not a signed JWT", ingress.ErrUnauthenticated)
	}
	token, err := v.verifyAndCacheToken(rawToken)
	if _, isExpired := errors.AsType[*oidc.TokenExpiredError](err); err != nil && !isExpired {
		// The token may be signed with a new key. If the refresh fails, the error is not a client error.
		if err := v.waitForKeysRequestedAfter(time.Now()); err != nil {
			return nil, err
		}
		token, err = v.verifyAndCacheToken(rawToken)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ingress.ErrUnauthenticated, err)
	}
	return token, nil
}

func (v *Verifier) verifyAndCacheToken(rawToken string) (*oidc.IDToken, error) {
	keys := v.getKeys()
	if keys == nil {
		return nil, errors.New("the OIDC issuer's keys have not been fetched")
	}
	token, err := keys.Verify(context.Background(), rawToken)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.tokenCache) >= maxCachedTokens {
		clear(v.tokenCache)
	}
	if v.keys == keys {
		v.tokenCache[rawToken] = token
	}
	return token, nil
}

// waitForKeysRequestedAfter returns the result of a refresh that started after t. Concurrent callers share it.
func (v *Verifier) waitForKeysRequestedAfter(t time.Time) error {
	v.refreshMu.Lock()
	defer v.refreshMu.Unlock()
	if v.requestedAt.After(t) {
		return v.refreshErr
	}
	time.Sleep(minRefreshInterval - time.Since(v.requestedAt))
	return v.refreshKeys()
}

// refreshKeys requires v.refreshMu. Within minRefreshInterval of the previous refresh, it returns that result.
func (v *Verifier) refreshKeys() error {
	if time.Since(v.requestedAt) < minRefreshInterval {
		return v.refreshErr
	}
	v.requestedAt, v.refreshErr = time.Now(), nil
	keys, err := v.fetchKeys()
	if err != nil {
		v.refreshErr = fmt.Errorf("cannot fetch the OIDC issuer's keys: %w", err)
		return v.refreshErr
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.keys, v.fetchedAt, v.tokenCache = keys, time.Now(), map[string]*oidc.IDToken{}
	return nil
}

var algorithms = []jose.SignatureAlgorithm{jose.RS256, jose.RS384, jose.RS512, jose.ES256, jose.ES384, jose.ES512}

func (v *Verifier) fetchKeys() (*oidc.IDTokenVerifier, error) {
	ctx, cancel := context.WithTimeout(context.Background(), refreshTimeout)
	defer cancel()
	rawConfiguration, rawKeys, err := v.discover(ctx)
	if err != nil {
		return nil, err
	}
	var configuration oidc.ProviderConfig
	var keySet jose.JSONWebKeySet
	err = errors.Join(json.Unmarshal(rawConfiguration, &configuration), json.Unmarshal(rawKeys, &keySet))
	if err != nil {
		return nil, err
	}
	if configuration.IssuerURL == "" || len(keySet.Keys) == 0 {
		return nil, errors.New("the discovery document has no issuer, or the key set is empty")
	}
	keys, settings := new(oidc.StaticKeySet), &oidc.Config{SkipClientIDCheck: true} // Authenticate checks the audience
	for _, key := range keySet.Keys {
		keys.PublicKeys = append(keys.PublicKeys, key.Key)
	}
	for _, algorithm := range algorithms {
		settings.SupportedSigningAlgs = append(settings.SupportedSigningAlgs, string(algorithm))
	}
	return oidc.NewVerifier(configuration.IssuerURL, keys, settings), nil
}
