// Package auth parses a Kafka Secret, and configures TLS and SASL from it for both Kafka clients.
package auth

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// Credentials authenticate to a cluster. The zero value is plaintext. Equal values are the same identity.
type Credentials struct {
	tls                       bool
	ca, cert, key             string
	mechanism, user, password string
	tokenSource               tokenSource
}

// RestrictToTenant restricts the credentials for a tenant of a shared process: they cannot reach
// local addresses, and use the pod's AWS identity only if allowPodIdentity is true.
func (c Credentials) RestrictToTenant(allowPodIdentity bool) (Credentials, error) {
	if c.tokenSource.usesPodIdentity() && !allowPodIdentity {
		return Credentials{}, errors.New(c.tokenSource.provider + " would use the pod's own AWS identity")
	}
	c.tokenSource.denyLocalAddresses = c.tokenSource.provider == oauthProvider
	return c, nil
}

// String returns a placeholder, so that formatting c does not print its secrets.
func (Credentials) String() string { return "<credentials>" }

// GoString is String for %#v.
func (c Credentials) GoString() string { return c.String() }

// ParseCredentials reads a Secret's data in either of Knative's formats. An error names keys, never values.
func ParseCredentials(secret map[string][]byte) (Credentials, error) {
	getValue := func(key string) string { return strings.TrimSpace(string(secret[key])) }
	isEnabled := func(key string) bool {
		isTrue, _ := strconv.ParseBool(getValue(key))
		return isTrue
	}
	c := Credentials{
		ca: getValue("ca.crt"), cert: getValue("user.crt"), key: getValue("user.key"),
		user: cmp.Or(getValue("user"), getValue("username")), password: string(secret["password"]),
	}
	mechanism, protocol := getValue("sasl.mechanism"), getValue("protocol")
	var usesSASL bool
	switch protocol {
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		c.tls, usesSASL = strings.HasSuffix(protocol, "SSL"), strings.HasPrefix(protocol, "SASL")
	case "": // the legacy format
		c.tls, usesSASL = isEnabled("tls.enabled") || c.ca != "", c.user != "" || c.password != ""
		mechanism = cmp.Or(getValue("saslType"), getValue("sasltype"), mechanism)
		if !c.tls && !usesSASL {
			return c, errors.New(`key "protocol" is missing: set it to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL`)
		}
	default:
		return c, errors.New(`key "protocol" must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL`)
	}
	if isEnabled("user.skip") {
		c.cert, c.key = "", ""
	} else if protocol == "SSL" && c.cert == "" {
		return c, errors.New(`protocol SSL needs the keys "user.crt" and "user.key", or "user.skip" set to true`)
	}
	if usesSASL {
		c.mechanism = cmp.Or(mechanism, sarama.SASLTypePlaintext)
		switch {
		case c.mechanism == sarama.SASLTypeOAuth:
			var err error
			c.tokenSource, err = parseTokenSource(getValue)
			if err != nil {
				return c, err
			}
		case c.mechanism != sarama.SASLTypePlaintext && scramHashes[c.mechanism] == nil:
			return c, errors.New(`key "sasl.mechanism" must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER`)
		case c.user == "" || c.password == "":
			return c, errors.New(`SASL needs the keys "user" and "password"`)
		}
	}
	_, err := c.newTLSConfig()
	return c, err
}

// ParseOptionalCredentials is ParseCredentials, but an empty secret means plaintext.
func ParseOptionalCredentials(secret map[string][]byte) (Credentials, error) {
	if len(secret) == 0 {
		return Credentials{}, nil
	}
	return ParseCredentials(secret)
}

// newTLSConfig returns nil without TLS.
func (c Credentials) newTLSConfig() (*tls.Config, error) {
	if !c.tls {
		return nil, nil
	}
	roots, err := parseCAPool("ca.crt", c.ca)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots}
	if c.cert != "" || c.key != "" {
		pair, err := tls.X509KeyPair([]byte(c.cert), []byte(c.key))
		if err != nil {
			return nil, fmt.Errorf(`keys "user.crt" and "user.key": %w`, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// parseCAPool returns nil, which selects the system's pool, if pem is empty.
func parseCAPool(key, pem string) (*x509.CertPool, error) {
	if pem == "" {
		return nil, nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("key %q has no certificate in PEM", key)
	}
	return pool, nil
}
