package auth

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkasink-dev/sink/internal/ingress"
	"github.com/kafkasink-dev/sink/internal/testutil/authtest"
)

func TestVerifierHandlesExpiryKeyRotationAndIssuerOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issuer, otherIssuer := authtest.NewIssuer(t, nil), authtest.NewIssuer(t, nil)
		errUnavailable := errors.New("down")
		fetchCount, issuerErr := 0, errUnavailable
		v := NewVerifier(func(context.Context) (configuration, keys []byte, err error) {
			fetchCount++
			configuration, keys = issuer.GetDocuments()
			return configuration, keys, issuerErr
		})
		assertResult := func(description, token string, expected error) {
			t.Helper()
			subject, err := v.Authenticate([]byte("bearer "+token), "sink")
			if !errors.Is(err, expected) || err == nil && subject != "alice" {
				t.Errorf("%s: actual %q, %v; expected \"alice\" or %v", description, subject, err, expected)
			}
			synctest.Wait()
		}
		shortLivedToken := issuer.IssueToken("alice", "sink", time.Minute)
		longLivedToken := issuer.IssueToken("alice", "sink", 24*time.Hour)

		assertResult("before the first key set", shortLivedToken, errUnavailable)
		issuerErr = nil
		time.Sleep(minRefreshInterval)
		assertResult("a valid token", shortLivedToken, nil)
		assertResult("no token", "", ingress.ErrUnauthenticated)
		assertResult("another audience", issuer.IssueToken("alice", "other", time.Minute), ingress.ErrUnauthenticated)
		assertResult("no signature", "eyJhbGciOiJub25lIn0.e30.", ingress.ErrUnauthenticated)
		start := time.Now()
		for range 20 {
			token := otherIssuer.IssueToken("alice", "sink", time.Minute)
			assertResult("another issuer's key", token, ingress.ErrUnauthenticated)
		}
		elapsed := time.Since(start)
		if actual, expected := fetchCount-2, int(elapsed/minRefreshInterval); actual > expected {
			t.Errorf("fetches for invalid tokens in %s: actual %d, expected at most %d", elapsed, actual, expected)
		}
		time.Sleep(time.Minute)
		assertResult("a cached token that has expired", shortLivedToken, ingress.ErrUnauthenticated)

		issuerErr = errUnavailable
		time.Sleep(2 * keySetTTL)
		assertResult("during an outage", longLivedToken, nil)
		issuer.RotateKey()
		assertResult("a new key during an outage", issuer.IssueToken("alice", "sink", time.Hour), errUnavailable)
		issuerErr = nil
		time.Sleep(minRefreshInterval)
		_, _ = v.Authenticate([]byte("Bearer "+longLivedToken), "sink") // starts the overdue refresh
		synctest.Wait()
		assertResult("a revoked key", longLivedToken, ingress.ErrUnauthenticated)

		issuer.RotateKey()
		assertResult("a new key, immediately after a fetch", issuer.IssueToken("alice", "sink", time.Hour), nil)
	})
}
