package controller

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

func TestSyncErrorMentionsTheCRDsOnlyIfTheAPIServerResponds(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{}")
	}))
	defer api.Close()
	kube := kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL})

	actual := diagnoseSyncError(t.Context(), kube, resolve.ErrNotSynced).Error()
	if !strings.Contains(actual, "CRDs") {
		t.Errorf("with an API server: actual %q, expected a mention of the CRDs", actual)
	}
	api.Close()
	actual = diagnoseSyncError(t.Context(), kube, resolve.ErrNotSynced).Error()
	if strings.Contains(actual, "CRDs") || !strings.Contains(actual, api.URL) {
		t.Errorf("without an API server: actual %q, expected %s and no mention of the CRDs", actual, api.URL)
	}
}
