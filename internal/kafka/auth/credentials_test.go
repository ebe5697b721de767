package auth

import (
	"strings"
	"testing"
)

func newSecret(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

func TestInvalidSecretErrorsNameTheKey(t *testing.T) {
	for expected, data := range map[string]map[string][]byte{
		`"protocol" is missing`: newSecret("bootstrap", "hunter2"),
		`"protocol" must be`:    newSecret("protocol", "hunter2"),
		`"sasl.mechanism"`:      newSecret("protocol", "SASL_SSL", "sasl.mechanism", "GSSAPI"),
		`"tokenProvider"`:       newBearerSecret(),
		`"roleARN"`:             newBearerSecret("tokenProvider", mskRoleProvider),
		`"awsRegion"`:           newBearerSecret("tokenProvider", mskProvider, "awsRegion", "hunter2.example/"),
		`"awsSecretAccessKey"`:  newBearerSecret("tokenProvider", mskProvider, "awsAccessKeyId", "hunter2"),
		`"tokenUrl"`:            newOAuthSecret("hunter2"),
		`"clientSecret"`:        newOAuthSecret("https://idp", "clientSecret", ""),
		`"extensions"`:          newOAuthSecret("https://idp", "extensions", "hunter2"),
		`"tokenCa.crt"`:         newOAuthSecret("https://idp", "tokenCa.crt", "hunter2"),
		`"password"`:            newSecret("user", "hunter2"),
		`"user.skip"`:           newSecret("protocol", "SSL"),
		`"ca.crt"`:              newSecret("ca.crt", "hunter2"),
		`"user.key"`:            newSecret("protocol", "SSL", "user.crt", "hunter2"),
	} {
		_, err := ParseCredentials(data)
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("actual error %v, expected one with %s and without the value", err, expected)
		}
	}
}
