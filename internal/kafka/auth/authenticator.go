package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	kgoscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/xdg-go/scram"

	"github.com/kafkasink-dev/sink/internal/tokencache"
)

// Authenticator applies Credentials to both Kafka clients, which share its token cache.
type Authenticator struct {
	credentials Credentials
	tlsConfig   *tls.Config
	tokens      *tokencache.Cache
}

// NewAuthenticator returns an Authenticator. Cancelling ctx cancels its token requests.
func NewAuthenticator(ctx context.Context, credentials Credentials) *Authenticator {
	tlsConfig, _ := credentials.newTLSConfig() // ParseCredentials has validated it
	return &Authenticator{credentials, tlsConfig, tokencache.New(ctx, credentials.tokenSource.fetchToken)}
}

// TLSConfig returns nil for plaintext.
func (a *Authenticator) TLSConfig() *tls.Config { return a.tlsConfig }

// Token implements sarama.AccessTokenProvider.
func (a *Authenticator) Token() (*sarama.AccessToken, error) {
	token, err := a.tokens.Token()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoToken, err)
	}
	extensions, _ := a.credentials.tokenSource.parseExtensions() // validateOAuth has validated them
	return &sarama.AccessToken{Token: token, Extensions: extensions}, nil
}

// ClientOptions returns the SASL options for franz-go.
func (a *Authenticator) ClientOptions() []kgo.Opt {
	var mechanism sasl.Mechanism
	switch c := a.credentials; c.mechanism {
	case sarama.SASLTypePlaintext:
		mechanism = plain.Auth{User: c.user, Pass: c.password}.AsMechanism()
	case sarama.SASLTypeSCRAMSHA256:
		mechanism = kgoscram.Auth{User: c.user, Pass: c.password}.AsSha256Mechanism()
	case sarama.SASLTypeSCRAMSHA512:
		mechanism = kgoscram.Auth{User: c.user, Pass: c.password}.AsSha512Mechanism()
	case sarama.SASLTypeOAuth:
		mechanism = oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			token, err := a.Token()
			if err != nil {
				return oauth.Auth{}, err
			}
			return oauth.Auth{Token: token.Token, Extensions: token.Extensions}, nil
		})
	default:
		return nil
	}
	return []kgo.Opt{kgo.SASL(mechanism)}
}

// ConfigureSarama sets the TLS and SASL fields of config.
func (a *Authenticator) ConfigureSarama(config *sarama.Config) {
	config.Net.TLS.Enable, config.Net.TLS.Config = a.tlsConfig != nil, a.tlsConfig
	settings, c := &config.Net.SASL, a.credentials
	settings.Enable, settings.Mechanism = c.mechanism != "", sarama.SASLMechanism(c.mechanism)
	settings.User, settings.Password, settings.TokenProvider = c.user, c.password, a
	settings.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scramHashes[c.mechanism]} }
}

var scramHashes = map[string]scram.HashGeneratorFcn{
	sarama.SASLTypeSCRAMSHA256: scram.SHA256, sarama.SASLTypeSCRAMSHA512: scram.SHA512,
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (s *scramClient) Begin(user, password, authzID string) error {
	// Without SASLprep, as in Kafka's own clients. SASLprep would also quote an invalid password in its error.
	client, err := s.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

// DiagnoseError names the Secret keys to check if err is franz-go's error for a failed handshake, or returns "".
func (a *Authenticator) DiagnoseError(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	rejected := errors.Is(err, kerr.SaslAuthenticationFailed)
	switch c := a.credentials; {
	case errors.Is(err, errNoToken):
		return `check the keys of "tokenProvider"`
	case rejected && c.tokenSource.provider != "":
		return `the broker rejects the token: check its identity, audience and scope`
	case rejected && strings.HasSuffix(c.password, "\n"):
		return `check "user" and "password", which ends with a newline,`
	case rejected:
		return `check "user" and "password"`
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return `check "protocol" and "sasl.mechanism"`
	case untrusted:
		return `check "ca.crt"`
	case strings.Contains(err.Error(), "remote error: tls"): // crypto/tls does not export the type of its alerts
		return `check "user.crt" and "user.key"`
	}
	return ""
}
