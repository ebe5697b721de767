package producer

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkasink-dev/sink/internal/kafka"
	"github.com/kafkasink-dev/sink/internal/kafka/admin"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func newSecret(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

func TestBothClientsAuthenticate(t *testing.T) {
	certificate := kafkatest.NewCertificate("alice")
	cert, key, otherCert := certificate.Cert, certificate.PKCS1, kafkatest.NewCertificate("other").Cert
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		t.Fatal(err)
	}
	clientCAs := x509.NewCertPool()
	clientCAs.AppendCertsFromPEM([]byte(cert))
	serverTLS := kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}})
	mutualTLS := kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: clientCAs, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	newSASLOptions := func(mechanism string, options ...kfake.Opt) []kfake.Opt {
		return append(options, kfake.EnableSASL(), kfake.Superuser(mechanism, "alice", "hunter2"))
	}
	for name, c := range map[string]struct {
		broker        []kfake.Opt
		secret        map[string][]byte
		expectedError string
	}{
		"PLAIN": {newSASLOptions("PLAIN"),
			newSecret("protocol", "SASL_PLAINTEXT\n", "user", "alice", "password", "hunter2"), ""},
		"SCRAM with TLS": {newSASLOptions("SCRAM-SHA-512", serverTLS),
			newSecret("protocol", "SASL_SSL", "sasl.mechanism", "SCRAM-SHA-512",
				"user", "alice", "password", "hunter2", "ca.crt", cert), ""},
		"legacy keys": {newSASLOptions("SCRAM-SHA-256", serverTLS),
			newSecret("saslType", "SCRAM-SHA-256", "username", "alice", "password", "hunter2", "ca.crt", cert), ""},
		"mutual TLS": {[]kfake.Opt{mutualTLS},
			newSecret("protocol", "SSL", "ca.crt", cert, "user.crt", cert, "user.key", key), ""},
		"user.skip": {[]kfake.Opt{serverTLS},
			newSecret("protocol", "SSL", "ca.crt", cert, "user.skip", "true"), ""},
		"another CA": {[]kfake.Opt{serverTLS},
			newSecret("protocol", "SSL", "ca.crt", otherCert, "user.skip", "true"), `check "ca.crt"`},
		"wrong password": {newSASLOptions("PLAIN"),
			newSecret("protocol", "SASL_PLAINTEXT", "user", "alice", "password", "hunter3"), "Kafka"},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kfake.MustCluster(append(c.broker, kfake.NumBrokers(1), kfake.SeedTopics(1, topicName))...)
			defer fake.Close()
			credentials, err := auth.ParseCredentials(c.secret)
			if err != nil {
				t.Fatal(err)
			}
			topic := admin.NewClient(t.Context(), fake.ListenAddrs(), credentials).NewTopic(topicName, nil)
			metadataErr := topic.Refresh(t.Context()).MetadataErr
			actual := fmt.Sprint(metadataErr, credentials)
			if (metadataErr == nil) != (c.expectedError == "") || !strings.Contains(actual, c.expectedError) ||
				strings.Contains(actual, "hunter") {
				t.Fatalf("actual %s, expected error %q and no password", actual, c.expectedError)
			}
			if metadataErr == nil {
				requireWritten(t, submitRecord(NewWriter(topic, WriterOptions{WriteTimeout: time.Minute}), 0, "in"))
			}
		})
	}
}

func TestMissingWriteACLIsAWriteError(t *testing.T) {
	newAllowACL := func(op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{
			Resource: kmsg.ACLResourceTypeTopic, Name: topicName, Pattern: kmsg.ACLResourcePatternTypeLiteral,
			Operation: op, Allow: true,
		}
	}
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topicName), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.User("PLAIN", "writer", "p", newAllowACL(kmsg.ACLOperationWrite)),
		kfake.User("PLAIN", "reader", "p", newAllowACL(kmsg.ACLOperationRead)),
		kfake.User("PLAIN", "nobody", "p"))
	defer fake.Close()
	expectedByUser := map[string]string{"writer": "<nil>", "reader": "denies access (Write)", "nobody": "denies access"}
	for user, expected := range expectedByUser {
		credentials, _ := auth.ParseCredentials(newSecret("user", user, "password", "p"))
		state := admin.NewClient(t.Context(), fake.ListenAddrs(), credentials).NewTopic(topicName, nil).Refresh(t.Context())
		if !strings.Contains(fmt.Sprint(state.GetWriteError()), expected) {
			t.Errorf("%s: actual error %v, expected %s", user, state.GetWriteError(), expected)
		}
	}
}

func TestDeniedProducerIDRejectsWritesWithTheMissingACL(t *testing.T) {
	for _, isDeniedAtStart := range []bool{true, false} {
		fake, topic := startCluster(t, 1, 1)
		fault := fake.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.ClusterAuthorizationFailed, Count: 1 << 20,
		})
		if isDeniedAtStart {
			topic = admin.NewClient(t.Context(), fake.ListenAddrs(), auth.Credentials{}).NewTopic(topicName, nil)
			if err := topic.Refresh(t.Context()).GetWriteError(); !errors.Is(err, kafka.ErrDenied) {
				t.Errorf("before any write: actual error %v, expected ErrDenied", err)
			}
		}
		writer := NewWriter(topic, WriterOptions{WriteTimeout: time.Hour})
		err := <-submitRecord(writer, 0, "a")
		if !errors.Is(err, ErrNotWritten) || !strings.Contains(err.Error(), "WriteDataIdempotently") {
			t.Errorf("actual error %v, expected ErrNotWritten with the ACL", err)
		}
		fault.Remove()
		for topic.Refresh(t.Context()).GetWriteError() != nil {
			t.Log("waiting for the next check")
		}
		requireWritten(t, submitRecord(writer, 0, "b"))
	}
}
