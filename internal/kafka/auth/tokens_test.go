package auth

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func newBearerSecret(pairs ...string) map[string][]byte {
	return newSecret(append([]string{"protocol", "SASL_SSL", "sasl.mechanism", "OAUTHBEARER"}, pairs...)...)
}

func newOAuthSecret(tokenURL string, pairs ...string) map[string][]byte {
	defaults := []string{
		"tokenProvider", oauthProvider, "tokenUrl", tokenURL, "clientId", "alice", "clientSecret", "hunter2",
	}
	return newBearerSecret(append(defaults, pairs...)...)
}

func mustParseCredentials(t *testing.T, secret map[string][]byte) Credentials {
	t.Helper()
	credentials, err := ParseCredentials(secret)
	if err != nil {
		t.Fatal(err)
	}
	return credentials
}

func startMockServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestClientCredentialsToken(t *testing.T) {
	var issuedCount atomic.Int64
	var isUnavailable atomic.Bool
	idp := startMockServer(t, func(w http.ResponseWriter, r *http.Request) {
		if isUnavailable.Load() || r.FormValue("scope") != "a b" || r.FormValue("audience") != "kafka" {
			http.Error(w, "private body", http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, issuedCount.Add(1))
	})
	secret := newOAuthSecret(idp, "scope", "a b", "audience", "kafka", "extensions", "logicalCluster=lkc-1, pool=p")
	token, err := NewAuthenticator(t.Context(), mustParseCredentials(t, secret)).Token()
	const expected = "t1map[logicalCluster:lkc-1 pool:p]"
	if err != nil || fmt.Sprint(token.Token, token.Extensions) != expected {
		t.Errorf("actual %v (error %v), expected %s", token, err, expected)
	}
	isUnavailable.Store(true)
	_, err = NewAuthenticator(t.Context(), mustParseCredentials(t, secret)).Token()
	actual := fmt.Sprint(err)
	if !strings.Contains(actual, `"tokenUrl" responded with 502`) || strings.Contains(actual, "private") {
		t.Errorf("actual error %q, expected the status without the response body", actual)
	}
}

func TestTenantTokenURLCannotBeLoopback(t *testing.T) {
	idp := startMockServer(t, func(http.ResponseWriter, *http.Request) { t.Error("the loopback server was called") })
	credentials, err := mustParseCredentials(t, newOAuthSecret(idp)).RestrictToTenant(false)
	if err == nil {
		_, _, err = credentials.tokenSource.fetchToken(t.Context())
	}
	if !strings.Contains(fmt.Sprint(err), "loopback") {
		t.Errorf("actual error %v, expected the rejection of a loopback address", err)
	}
}

// No MSK cluster is available, so this test checks the token's format and its signing key.
func TestMSKTokens(t *testing.T) {
	sts := startMockServer(t, func(w http.ResponseWriter, r *http.Request) {
		role := strings.TrimPrefix(r.FormValue("RoleArn"), "arn:aws:iam::1:role/")
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, role)
	})
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "POD", "AWS_SECRET_ACCESS_KEY": "s", "AWS_REGION": "eu-north-1",
		"AWS_ENDPOINT_URL_STS": sts, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": t.TempDir() + "/none", "AWS_SHARED_CREDENTIALS_FILE": t.TempDir() + "/none",
	} {
		t.Setenv(name, value)
	}
	for _, c := range []struct {
		key, region string
		secret      map[string][]byte
	}{
		{"POD", "eu-north-1", newBearerSecret("tokenProvider", mskProvider)},
		{"ROLE", "us-west-2", newBearerSecret(
			"tokenProvider", mskRoleProvider, "roleARN", "arn:aws:iam::1:role/ROLE", "awsRegion", "us-west-2\n")},
		{"OWN", "eu-north-1", newBearerSecret(
			"tokenProvider", mskProvider, "awsAccessKeyId", "OWN", "awsSecretAccessKey", "s")},
	} {
		credentials := mustParseCredentials(t, c.secret)
		if _, err := credentials.RestrictToTenant(false); (err == nil) != (c.key == "OWN") {
			t.Errorf("%s, without allowPodIdentity: actual error %v, expected an error: %t", c.key, err, c.key != "OWN")
		}
		token, expiry, err := credentials.tokenSource.fetchToken(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		text, _ := base64.RawURLEncoding.DecodeString(token)
		u, err := url.Parse(string(text))
		if err != nil {
			t.Fatal(err)
		}
		query := u.Query()
		if u.Host != "kafka."+c.region+".amazonaws.com" || query.Get("Action") != "kafka-cluster:Connect" ||
			!strings.HasPrefix(query.Get("X-Amz-Credential"), c.key+"/") || len(query.Get("X-Amz-Signature")) != 64 ||
			expiry.Before(time.Now()) {
			t.Errorf("actual token %s with expiry %s, expected a valid one for %s signed by %s", text, expiry, c.region, c.key)
		}
	}
}
