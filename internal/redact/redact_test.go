package redact

import (
	"net/url"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for text, expected := range map[string]string{
		"http://orders/a%2Fb":                         "http://orders/a%2Fb",
		"https://user:p@ss@host:1/hook?code=S&n=1#S":  "https://host:1/hook?code=REDACTED&n=REDACTED",
		"http://host/a@b?TOKEN":                       "http://host/a@b?REDACTED",
		"http://host?c2VjcmV0==":                      "http://host?REDACTED",
		"http://host?code=REDACTED":                   "http://host?code=REDACTED",
		`Post "http://host/?key=S": EOF`:              `Post "http://host/?key=REDACTED": EOF`,
		`{"error":"Post \"http://u:S@host?k=S\": x"}`: `{"error":"Post \"http://host?k=REDACTED\": x"}`,
		"(failed at http://a?k=S), then http://b?k=S": "(failed at http://a?k=REDACTED), then http://b?k=REDACTED",
		"is it down? yes=no":                          "is it down? yes=no",
	} {
		if actual := Text(text); actual != expected {
			t.Errorf("%s: actual %s, expected %s", text, actual, expected)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("user", "/path", "name")
	f.Fuzz(func(t *testing.T, user, path, name string) {
		const secret = "s3cr3t"
		if strings.Contains(user+path+name, secret) {
			t.Skip()
		}
		u := url.URL{
			Scheme: "http", User: url.UserPassword(user, secret), Host: "host", Path: path,
			RawQuery: url.Values{name: {secret}}.Encode(),
		}
		if actual := URL(u.String()); strings.Contains(actual, secret) || URL(actual) != actual {
			t.Errorf("%s: actual %s, and %s when redacted again; expected one value without the secret", &u, actual, URL(actual))
		}
	})
}

func TestSecretsAreReplacedAlsoAtTheLimit(t *testing.T) {
	token := strings.Repeat("t", 30)
	secrets := FindSecrets("http://user:password@host/hook?code=a%2Bsecret&v=1").WithSecret(token)
	for text, expected := range map[string]string{
		"/hook?code=a%2Bsecret&v=1 line 1": "/hook?code=REDACTED&v=REDACTED line 1",
		"a+secret, password":               "REDACTED, REDACTED",
		token + " and " + token + " more":  "REDACTED and REDACTED",
	} {
		if actual := string(secrets.Redact([]byte(text), 40)); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}
