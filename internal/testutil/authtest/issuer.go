// Package authtest provides an OIDC issuer for tests.
package authtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Issuer signs tokens with one key at a time.
type Issuer struct {
	URL string

	t   *testing.T
	key atomic.Pointer[ecdsa.PrivateKey]
}

// NewIssuer returns an issuer. If listener is not nil, it serves the discovery document and the key set until the test
// ends.
func NewIssuer(t *testing.T, listener net.Listener) *Issuer {
	i := &Issuer{URL: "https://issuer.invalid", t: t}
	i.RotateKey()
	if listener != nil {
		i.URL = "http://" + listener.Addr().String()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			configuration, keys := i.GetDocuments()
			_, _ = w.Write(map[string][]byte{"/.well-known/openid-configuration": configuration, "/keys": keys}[r.URL.Path])
		})}
		go server.Serve(listener) //nolint:errcheck // Serve returns when the test ends
		t.Cleanup(func() { _ = server.Close() })
	}
	return i
}

// GetDocuments returns the discovery document and the key set.
func (i *Issuer) GetDocuments() (configuration, keySet []byte) {
	keySet, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: i.key.Load().Public()}}})
	i.reportError(err)
	return fmt.Appendf(nil, `{"issuer":%q,"jwks_uri":%q}`, i.URL, i.URL+"/keys"), keySet
}

// RotateKey replaces the key.
func (i *Issuer) RotateKey() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	i.reportError(err)
	i.key.Store(key)
}

// IssueToken returns a token that expires after lifetime.
func (i *Issuer) IssueToken(subject, audience string, lifetime time.Duration) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, nil)
	i.reportError(err)
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		Issuer: i.URL, Subject: subject, Audience: jwt.Audience{audience},
		Expiry: jwt.NewNumericDate(time.Now().Add(lifetime)),
	}).Serialize()
	i.reportError(err)
	return token
}

func (i *Issuer) reportError(err error) {
	if err != nil {
		i.t.Error(err)
	}
}
