package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/config"
)

func TestMultiTenantServerDeniesLoopbackAddresses(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer mock.Close()
	for _, url := range []string{mock.URL, strings.Replace(mock.URL, "127.0.0.1", "localhost", 1)} {
		for _, isMultiTenant := range []bool{false, true} {
			s := &Server{options: Options{IsMultiTenant: isMultiTenant}}
			sender := s.newSender(config.Relay{Relay: new(v1alpha1.Relay)}, config.Endpoint{URL: url})
			outcome := sender.Send(new(cloudevent.Event), 0)
			if outcome.IsDelivered() == isMultiTenant ||
				isMultiTenant && !strings.Contains(string(outcome.Detail), "loopback") {
				t.Errorf("%s: actual %d %s, expected denied %t", url, outcome.Status, outcome.Detail, isMultiTenant)
			}
		}
	}
}
