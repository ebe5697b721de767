package tokencache

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTokenIsRenewedInTheBackgroundAndServedDuringAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency, lifetime = 5 * time.Second, 10 * time.Minute
		errUnavailable := errors.New("unavailable")
		var issuerErr error
		issuedCount := 0
		cache := New(t.Context(), func(context.Context) (string, time.Time, error) {
			time.Sleep(latency)
			issuedCount++
			return fmt.Sprint("token-", issuedCount), time.Now().Add(lifetime), issuerErr
		})
		assertToken := func(expected string, expectedErr error, expectedDelay time.Duration) {
			t.Helper()
			start := time.Now()
			actual, err := cache.Token()
			if actual != expected || !errors.Is(err, expectedErr) || time.Since(start) != expectedDelay {
				t.Errorf("actual %q, %v after %s; expected %q, %v after %s",
					actual, err, time.Since(start), expected, expectedErr, expectedDelay)
			}
			synctest.Sleep(latency)
		}
		assertToken("token-1", nil, latency)
		assertToken("token-1", nil, 0)
		synctest.Sleep(lifetime / 2)
		assertToken("token-1", nil, 0) // starts the renewal
		assertToken("token-2", nil, 0)

		issuerErr = errUnavailable
		synctest.Sleep(lifetime / 2)
		assertToken("token-2", nil, 0)
		assertToken("token-2", nil, 0)
		synctest.Sleep(lifetime)
		assertToken("", errUnavailable, latency)
		issuerErr = nil
		assertToken("token-5", nil, latency)
	})
}
