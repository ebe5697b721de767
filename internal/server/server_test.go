package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

const relayPath = "/relay/default/orders"

func newServer(t *testing.T) *Server {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	s, err := New(Options{Listen: "127.0.0.1:0", AdminListen: "127.0.0.1:0", Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func startServing(t *testing.T, s *Server) {
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
}

// newRelayConfig returns a Relay without retries.
func newRelayConfig(t *testing.T, fake *kafkatest.Fake, subscriber config.Endpoint) config.Config {
	sink := &v1alpha1.KafkaSink{Namespace: "default", Name: "dls"}
	sink.Spec = v1alpha1.KafkaSinkSpec{Topic: "dead", BootstrapServers: fake.ListenAddrs()}
	resource := &v1alpha1.Relay{Namespace: "default", Name: "orders"}
	resource.Spec.Delivery.DeadLetterSink = &v1alpha1.Destination{Ref: &v1alpha1.Reference{Name: "dls"}}
	resource.Spec.Delivery.Retry = new(int32(0))
	builder := config.NewBuilder(config.GlobalScope)
	builder.AddSink(sink, auth.Credentials{}, config.IngressOptions{})
	relay, err := builder.ResolveRelay(resource)
	if err != nil {
		t.Fatal(err)
	}
	relay.Subscriber = subscriber
	builder.AddRelay(relay)
	return builder.Config()
}

func postEvent(t *testing.T, url string) (status int) {
	const body = `{"specversion":"1.0","id":"1","source":"/s","type":"t"}`
	response, err := http.Post(url, "application/cloudevents+json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	http.DefaultClient.CloseIdleConnections()
	return response.StatusCode
}

func assertMetrics(t *testing.T, s *Server, samples ...string) {
	t.Helper()
	response := httptest.NewRecorder()
	s.Admin.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	metrics, _ := io.ReadAll(response.Body)
	for _, sample := range samples {
		if !strings.Contains(string(metrics), sample+"\n") {
			t.Errorf("metrics: actual\n%s\nexpected the sample %s", metrics, sample)
		}
	}
}

func TestResourceThatCannotRunHasMetrics(t *testing.T) {
	s := newServer(t)
	startServing(t, s)
	for range 2 {
		s.Apply(config.Config{Unavailable: []config.UnavailableResource{{
			Object: &metav1.ObjectMeta{Namespace: "default", Name: "dls"}, Kind: "KafkaSink", Reason: errors.New("no Secret"),
		}}})
		if status := postEvent(t, s.URL()+"/default/dls"); status != http.StatusServiceUnavailable {
			t.Errorf("status: actual %d, expected 503", status)
		}
	}
	assertMetrics(t, s, `sink_ready{kind="KafkaSink",name="dls",namespace="default"} 0`,
		`sink_refused_total{code="503",kind="KafkaSink",name="dls",namespace="default"} 2`)
}

type tokenFunc func() (string, error)

func (f *tokenFunc) Token() (string, error) { return (*f)() }

func TestMissingTokenPausesDeliveryWithoutCountingAnAttempt(t *testing.T) {
	authorizations := make(chan string, 10)
	subscriber := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		authorizations <- r.Header.Get("Authorization")
	}))
	defer subscriber.Close()
	var requestCount atomic.Int64
	getToken := tokenFunc(func() (string, error) {
		if requestCount.Add(1) <= 2 {
			return "", errors.New("the API server is unavailable")
		}
		return "token", nil
	})
	s := newServer(t)
	fake := kafkatest.StartFake(t, 1, "dead", 1)
	s.Apply(newRelayConfig(t, fake, config.Endpoint{URL: subscriber.URL, Tokens: &getToken}))
	startServing(t, s)
	if status := postEvent(t, s.URL()+relayPath); status != http.StatusAccepted {
		t.Fatalf("status: actual %d, expected 202", status)
	}
	select {
	case actual := <-authorizations:
		if actual != "Bearer token" {
			t.Errorf("Authorization: actual %q, expected the token", actual)
		}
	case <-time.After(time.Minute):
		t.Fatal("timed out waiting for the delivery")
	}
	s.stopResources()
	s.runningRelays.Wait()
	const labels = `{kind="Relay",name="orders",namespace="default"}`
	assertMetrics(t, s, "sink_relay_attempts_total"+labels+" 1", "sink_relay_dead_lettered_total"+labels+" 0")
}

func TestCloseWithoutServeLeavesTheGroup(t *testing.T) {
	const group = "dead.default.orders.relay"
	s, fake := newServer(t), kafkatest.StartFake(t, 1, "dead", 1)
	s.Apply(newRelayConfig(t, fake, config.Endpoint{URL: "http://orders"}))
	if _, err := fake.WaitGroupStable(t.Context(), group, 1); err != nil {
		t.Fatal(err)
	}
	s.Close()
	if info := fake.GroupInfo(group); info != nil && len(info.Members) > 0 {
		t.Errorf("members after Close: actual %d, expected 0", len(info.Members))
	}
}
