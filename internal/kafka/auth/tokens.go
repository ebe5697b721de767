package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/kafkasink-dev/sink/internal/netutil"
)

// The values of a Secret's tokenProvider. The first two are upstream's.
const (
	mskProvider     = "MSKAccessTokenProvider"
	mskRoleProvider = "MSKRoleAccessTokenProvider"
	oauthProvider   = "ClientCredentials"
)

const (
	tokenTimeout = 5 * time.Second
	// defaultTokenLifetime is for a token whose response has no expiry.
	defaultTokenLifetime = 2 * time.Minute
)

var errNoToken = errors.New("cannot fetch an OAUTHBEARER token")

// tokenSource is the issuer of OAUTHBEARER tokens.
type tokenSource struct {
	provider string

	region, role, accessKey, secretKey string

	url, urlCA, clientID, clientSecret, scope, audience, extensions string
	denyLocalAddresses                                              bool
}

// regionPattern prevents a region from injecting a domain into the host names that contain it.
var regionPattern = regexp.MustCompile(`^[a-z0-9-]+$`)

func parseTokenSource(getValue func(key string) string) (tokenSource, error) {
	s := tokenSource{provider: getValue("tokenProvider")}
	switch s.provider {
	case mskProvider:
		s.accessKey, s.secretKey = getValue("awsAccessKeyId"), getValue("awsSecretAccessKey")
		if (s.accessKey == "") != (s.secretKey == "") {
			return s, errors.New(`set both of the keys "awsAccessKeyId" and "awsSecretAccessKey", or neither`)
		}
	case mskRoleProvider:
		s.role = getValue("roleARN")
		if s.role == "" {
			return s, errors.New(mskRoleProvider + ` needs the key "roleARN"`)
		}
	case oauthProvider:
		s.url, s.urlCA = getValue("tokenUrl"), getValue("tokenCa.crt")
		s.clientID, s.clientSecret = getValue("clientId"), getValue("clientSecret")
		s.scope, s.audience, s.extensions = getValue("scope"), getValue("audience"), getValue("extensions")
		return s, s.validateOAuth()
	default:
		return s, fmt.Errorf(`OAUTHBEARER needs the key "tokenProvider": %s, %s or %s`,
			mskProvider, mskRoleProvider, oauthProvider)
	}
	s.region = cmp.Or(getValue("awsRegion"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
	if !regionPattern.MatchString(s.region) {
		return s, errors.New(`key "awsRegion" must be a region, such as eu-west-1`)
	}
	return s, nil
}

func (s tokenSource) validateOAuth() error {
	if _, err := netutil.ParseHTTPURL(s.url); err != nil {
		return fmt.Errorf(`key "tokenUrl" %w`, err)
	}
	if s.clientID == "" || s.clientSecret == "" {
		return errors.New(oauthProvider + ` needs the keys "clientId" and "clientSecret"`)
	}
	_, extensionsErr := s.parseExtensions()
	_, caErr := parseCAPool("tokenCa.crt", s.urlCA)
	return cmp.Or(extensionsErr, caErr)
}

// extensionPattern is RFC 7628's, without white space.
var extensionPattern = regexp.MustCompile(`^([A-Za-z]+)=([\x21-\x7e]+)$`)

func (s tokenSource) parseExtensions() (map[string]string, error) {
	extensions := map[string]string{}
	for pair := range strings.FieldsSeq(strings.ReplaceAll(s.extensions, ",", " ")) {
		match := extensionPattern.FindStringSubmatch(pair)
		if match == nil || match[1] == sarama.SASLExtKeyAuth {
			return nil, errors.New(`key "extensions" must be name=value pairs with commas between them, and none named auth`)
		}
		extensions[match[1]] = match[2]
	}
	return extensions, nil
}

func (s tokenSource) usesPodIdentity() bool {
	return s.provider == mskRoleProvider || s.provider == mskProvider && s.accessKey == ""
}

func (s tokenSource) fetchToken(ctx context.Context) (token string, expiry time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	var expiryMillis int64
	switch {
	case s.provider == oauthProvider:
		return s.fetchOAuthToken(ctx)
	case s.provider == mskRoleProvider:
		token, expiryMillis, err = signer.GenerateAuthTokenFromRole(ctx, s.region, s.role, "kafkasink")
	case s.accessKey != "":
		provider := awscredentials.NewStaticCredentialsProvider(s.accessKey, s.secretKey, "")
		token, expiryMillis, err = signer.GenerateAuthTokenFromCredentialsProvider(ctx, s.region, provider)
	default:
		token, expiryMillis, err = signer.GenerateAuthToken(ctx, s.region)
	}
	return token, time.UnixMilli(expiryMillis), err
}

// errorCodePattern matches the error codes of RFC 6749.
var errorCodePattern = regexp.MustCompile(`^[a-z_]{1,40}$`)

// fetchOAuthToken omits the response body from errors, because a tenant could otherwise read it in status.
func (s tokenSource) fetchOAuthToken(ctx context.Context) (string, time.Time, error) {
	dialer := new(net.Dialer)
	if s.denyLocalAddresses {
		dialer.Control = netutil.DenyLocalAddresses
	}
	roots, _ := parseCAPool("", s.urlCA) // validateOAuth has validated it
	client := &http.Client{
		Transport: &http.Transport{
			DialContext: dialer.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	config := clientcredentials.Config{
		TokenURL: s.url, ClientID: s.clientID, ClientSecret: s.clientSecret, Scopes: strings.Fields(s.scope),
	}
	if s.audience != "" {
		config.EndpointParams = url.Values{"audience": {s.audience}}
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err == nil {
		return token.AccessToken, cmp.Or(token.Expiry, time.Now().Add(defaultTokenLifetime)), nil
	}
	if retrieveErr, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		errorCode := errorCodePattern.FindString(retrieveErr.ErrorCode)
		status := strings.TrimSpace(fmt.Sprint(retrieveErr.Response.StatusCode, " ", errorCode))
		err = fmt.Errorf(`"tokenUrl" responded with %s: check "clientId", "clientSecret" and "scope"`, status)
	} else if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = fmt.Errorf(`check "tokenCa.crt": %w`, untrusted)
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		err = fmt.Errorf(`"tokenUrl" did not respond within %s`, tokenTimeout)
	} else if netErr, ok := errors.AsType[*net.OpError](err); ok {
		err = fmt.Errorf(`"tokenUrl" cannot be reached: %w`, netErr.Err)
	} else {
		err = errors.New(`"tokenUrl" did not respond with a token`)
	}
	return "", time.Time{}, err
}
