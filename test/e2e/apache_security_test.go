//go:build apache

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// securedBroker is a broker with an authorizer, and a listener for each security protocol.
type securedBroker struct {
	*kafkatest.Apache
	admin                                         *kadm.Client
	serverCertificate, clientCertificate          kafkatest.Certificate
	tlsAddr, mutualTLSAddr, saslAddr, saslTLSAddr string
	tokenURL                                      string
	issuedTokenCount                              atomic.Int64
}

func startSecuredBroker(t *testing.T) *securedBroker {
	addrs, err := kafkatest.FindFreeAddrs(4)
	requireNoError(t, err)
	b := &securedBroker{
		serverCertificate: kafkatest.NewCertificate("kafka"), clientCertificate: kafkatest.NewCertificate("alice"),
		tlsAddr: addrs[0], mutualTLSAddr: addrs[1], saslAddr: addrs[2], saslTLSAddr: addrs[3],
	}
	keyStorePath, trustStorePath := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "trusted")
	writeFile(t, keyStorePath, b.serverCertificate.PKCS8+b.serverCertificate.Cert)
	writeFile(t, trustStorePath, b.clientCertificate.Cert)
	properties := `listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,` +
		`TLS:SSL,MUTUAL:SSL,SASL:SASL_PLAINTEXT,BOTH:SASL_SSL
listener.name.mutual.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.truststore.type=PEM
ssl.keystore.location=` + keyStorePath + `
ssl.truststore.location=` + trustStorePath + `
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:alice;User:next;User:CN=alice
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
connections.max.reauth.ms=600000
`
	for _, listener := range []string{"sasl", "both"} {
		for mechanism, module := range map[string]string{
			"plain": `plain.PlainLoginModule required user_alice="hunter2" ` +
				`user_next="hunter3" user_restricted="hunter2"`,
			"scram-sha-256": "scram.ScramLoginModule required",
			"scram-sha-512": "scram.ScramLoginModule required",
			"oauthbearer": `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" ` +
				`unsecuredValidatorRequiredScope="kafka"`,
		} {
			properties += fmt.Sprintf("listener.name.%s.%s.sasl.jaas.config=org.apache.kafka.common.security.%s;\n", listener,
				mechanism, module)
		}
	}
	b.Apache, err = kafkatest.StartApache(t.Context(), kafkatest.Options{
		Listeners: []string{
			"TLS://" + b.tlsAddr, "MUTUAL://" + b.mutualTLSAddr, "SASL://" + b.saslAddr, "BOTH://" + b.saslTLSAddr,
		},
		Properties: properties,
	})
	requireNoError(t, err)
	t.Cleanup(b.Close)
	b.admin, err = kadm.NewOptClient(kgo.SeedBrokers(b.Addr))
	requireNoError(t, err)
	t.Cleanup(b.admin.Close)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		_, err := b.admin.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: "alice", Mechanism: mechanism, Iterations: 4096, Password: "hunter2"}})
		requireNoError(t, err)
	}

	// The tokens are short-lived and unsigned, which Kafka's default validator accepts.
	tokenServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, secret, _ := r.BasicAuth(); secret != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		b.issuedTokenCount.Add(1)
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":"alice","scope":[%q],"exp":%.3f}`, r.FormValue("scope"),
			float64(time.Now().UnixMilli())/1000+4)
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":4}`, encode([]byte(`{"alg":"none"}`)), encode(claims))
	}))
	t.Cleanup(tokenServer.Close)
	b.tokenURL = tokenServer.URL
	return b
}

// newManifest returns a KafkaSink that connects to listener, and its Secret. The secret parameter alternates keys and
// values.
func (b *securedBroker) newManifest(t *testing.T, listener string, secret ...string) string {
	data := map[string]string{}
	for i := 0; i < len(secret); i += 2 {
		data[secret[i]] = secret[i+1]
	}
	text, err := json.Marshal(data)
	requireNoError(t, err)
	s := fixture{topic: fmt.Sprint("topic-", fixtureCount.Add(1)), broker: listener}
	return s.newSinkManifest(createTopicSpec+", auth: {secret: {ref: {name: kafka}}}") +
		fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: kafka}, stringData: %s}\n", text)
}

func TestBrokerThatRequiresCredentials(t *testing.T) {
	t.Parallel()
	b := startSecuredBroker(t)
	newSecret := func(protocol, mechanism string, overrides ...string) []string {
		return append([]string{
			"protocol", protocol + "\n", "sasl.mechanism", mechanism, "user", "alice", "password", "hunter2",
			"ca.crt", b.serverCertificate.Cert, "tokenProvider", "ClientCredentials", "tokenUrl", b.tokenURL,
			"clientId", "alice", "clientSecret", "hunter2", "scope", "kafka",
		}, overrides...)
	}
	type testCase struct {
		listener, expectedError string
		secret                  []string
	}
	testCases := map[string]testCase{
		"TLS": {b.tlsAddr, "", newSecret("SSL", "", "user.skip", "true")},
		"mutual TLS, PKCS#1": {b.mutualTLSAddr, "",
			newSecret("SSL", "", "user.crt", b.clientCertificate.Cert, "user.key", b.clientCertificate.PKCS1)},
		"legacy keys": {b.saslTLSAddr, "",
			[]string{"username", "alice", "password", "hunter2", "saslType", "SCRAM-SHA-512",
				"ca.crt", b.serverCertificate.Cert}},
		"wrong CA": {b.tlsAddr, `check "ca.crt"`,
			newSecret("SSL", "", "user.skip", "true", "ca.crt", b.clientCertificate.Cert)},
		"no certificate":          {b.mutualTLSAddr, `check "user.crt"`, newSecret("SSL", "", "user.skip", "true")},
		"no TLS":                  {b.tlsAddr, `"protocol"`, newSecret("PLAINTEXT", "")},
		"TLS to a plaintext port": {b.saslAddr, `"protocol"`, newSecret("SASL_SSL", "PLAIN")},
		"no SASL":                 {b.saslAddr, `"protocol"`, newSecret("PLAINTEXT", "")},
		"wrong password": {b.saslAddr, `check "user" and "password"`,
			newSecret("SASL_PLAINTEXT", "PLAIN", "password", "hunter9")},
		"newline in password": {b.saslAddr, `ends with a newline`,
			newSecret("SASL_PLAINTEXT", "SCRAM-SHA-256", "password", "hunter2\n")},
		"wrong client secret": {b.saslAddr, `401 invalid_client`,
			newSecret("SASL_PLAINTEXT", "OAUTHBEARER", "clientSecret", "hunter9")},
		"wrong scope": {b.saslAddr, `rejects the token`,
			newSecret("SASL_PLAINTEXT", "OAUTHBEARER", "scope", "other")},
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"} {
		testCases[mechanism] = testCase{b.saslAddr, "", newSecret("SASL_PLAINTEXT", mechanism)}
		testCases[mechanism+" with TLS"] = testCase{b.saslTLSAddr, "", newSecret("SASL_SSL", mechanism)}
	}
	for name, c := range testCases {
		t.Run(name, func(t *testing.T) {
			p := startServer(t, b.newManifest(t, c.listener, c.secret...), "-f", "-")
			if c.expectedError == "" {
				p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
				return
			}
			body := p.post(sinkPath, newBinaryRequest(), http.StatusServiceUnavailable).body
			assertContains(t, body, c.expectedError)
			assertNotContains(t, body+p.waitForLog("reason=NotReady.*")[0], "hunter")
		})
	}

	t.Run("rotation and expiry fail no request", func(t *testing.T) {
		subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
		manifestPath := filepath.Join(t.TempDir(), "sink.yaml")
		manifest := b.newManifest(t, b.saslAddr,
			newSecret("SASL_PLAINTEXT", "PLAIN")...) + newRelayManifest(subscriber.URL, "")
		writeFile(t, manifestPath, manifest)
		p, sentCount := startServer(t, "", "-f", manifestPath), 0
		sendUntil := func(description string, isReached func() bool) {
			waitUntil(t, description, func() bool {
				sentCount++
				p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
				p.post(relayPath, newBinaryRequestWithID(fmt.Sprint(sentCount)), http.StatusAccepted)
				return isReached()
			})
		}
		sendUntil("an event is delivered", func() bool { return len(subscriber.requests) > 0 })
		for i, changes := range [][]string{
			{`"user":"alice"`, `"user":"next"`, `"password":"hunter2"`, `"password":"hunter3"`}, {`"PLAIN"`, `"OAUTHBEARER"`},
		} {
			writeFile(t, manifestPath, strings.NewReplacer(changes...).Replace(manifest))
			sendUntil("the configuration is reloaded", func() bool {
				return strings.Count(p.stderr.String(), "reason=Reloaded") > i
			})
		}
		initialTokenCount := b.issuedTokenCount.Load()
		sendUntil("several tokens have expired", func() bool { return b.issuedTokenCount.Load() > initialTokenCount+4 })
		waitUntil(t, "all events are delivered", func() bool { return len(subscriber.requests) >= sentCount })
		assertEqual(t, "distinct events", len(subscriber.countRequestsByID()), sentCount)
	})

	t.Run("the printed ACLs suffice", func(t *testing.T) {
		b.verifyPrintedACLs(t, newSecret("SASL_PLAINTEXT", "PLAIN", "user", "restricted"))
	})
}

func (b *securedBroker) verifyPrintedACLs(t *testing.T, secret []string) {
	var isHealthy atomic.Bool
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		if !isHealthy.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	manifest := b.newManifest(t, b.saslAddr, secret...) + newRelayManifest(subscriber.URL, "retry: 1")
	_, stderr := runCommand(t, 1, manifest, "check", "--connect", "-f", "-")
	assertContains(t, stderr, "denies access")

	printed, _ := runCommand(t, 0, manifest, "check", "-f", "-")
	createACLs := func(text string) {
		for _, acl := range regexp.MustCompile(`(topic|group) (\S+): ([A-Za-z, ]+)`).FindAllStringSubmatch(text, -1) {
			builder := kadm.NewACLs().Allow("User:restricted").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral)
			if acl[1] == "topic" {
				builder.Topics(acl[2])
			} else {
				builder.Groups(acl[2])
			}
			var operations []kadm.ACLOperation
			for name := range strings.SplitSeq(acl[3], ", ") {
				operation, err := kmsg.ParseACLOperation(name)
				requireNoError(t, err)
				operations = append(operations, operation)
			}
			_, err := b.admin.CreateACLs(t.Context(), builder.Operations(operations...))
			requireNoError(t, err)
		}
	}
	dlqSectionPattern := regexp.MustCompile(`(?s)for sink dlq.*?\n\n`)
	createACLs(dlqSectionPattern.ReplaceAllString(printed, ""))
	p := startServer(t, manifest, "-f", "-")
	p.waitForLog(`kind=Relay name=default/orders reason=Ready`)
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	p.waitForLog("reason=(rejected|exhausted)")
	queue := regexp.MustCompile(`\S+\.relay-queue`).FindString(printed)
	waitUntil(t, "the queue is trimmed", func() bool {
		starts, _ := b.admin.ListStartOffsets(t.Context(), queue)
		isTrimmed := false
		starts.Each(func(o kadm.ListedOffset) { isTrimmed = isTrimmed || o.Offset > 0 })
		return isTrimmed
	})
	createACLs(dlqSectionPattern.FindString(printed))
	isHealthy.Store(true)
	stdout, _ := runCommand(t, 0, manifest, "dlq", "replay", "--relay", "orders", "--yes", "-f", "-")
	assertEqual(t, "replay", stdout, "Delivered 1 of 1.\n")
	p.stop()
	assertEqual(t, "authorization errors in the log",
		regexp.MustCompile(`level=(WARN|ERROR).*(denies|uthoriz|cannot)`).FindString(p.stderr.String()), "")
}
