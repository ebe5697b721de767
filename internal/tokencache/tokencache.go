// Package tokencache caches a bearer token and renews it in the background.
//
// oauth2.ReuseTokenSource is not used because it blocks every caller during a
// renewal, and discards a token that is still valid when the renewal fails.
package tokencache

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// maxRenewalInterval keeps most of a long-lived token's lifetime in reserve for an outage of its issuer.
	maxRenewalInterval = 10 * time.Minute
	minRenewalInterval = time.Second
	// expiryMargin is the remaining lifetime below which callers wait for the renewal.
	expiryMargin = time.Second
)

var errExpired = errors.New("the issuer returned an expired token")

// FetchFunc requests a new token. It must apply its own timeout.
type FetchFunc func(ctx context.Context) (token string, expiry time.Time, err error)

// Cache stores one token. It is safe for concurrent use.
type Cache struct {
	ctx   context.Context
	fetch FetchFunc

	mu              sync.Mutex
	token           string
	err             error
	renewAt, expiry time.Time
	renewalDone     chan struct{} // nil unless a renewal is in flight
}

// New returns an empty Cache. Cancelling ctx cancels a renewal in flight.
func New(ctx context.Context, fetch FetchFunc) *Cache { return &Cache{ctx: ctx, fetch: fetch} }

// Token returns a valid token. It blocks only if the cached token has expired.
func (c *Cache) Token() (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.renewalDone == nil && !time.Now().Before(c.renewAt) {
		c.renewalDone = make(chan struct{})
		go c.renewToken()
	}
	if done := c.renewalDone; done != nil && time.Until(c.expiry) < expiryMargin {
		c.mu.Unlock()
		<-done
		c.mu.Lock()
	}
	switch {
	case time.Now().Before(c.expiry):
		return c.token, nil
	case c.err != nil:
		return "", c.err
	}
	return "", errExpired
}

func (c *Cache) renewToken() {
	token, expiry, err := c.fetch(c.ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	interval := time.Until(c.expiry) / 4
	c.err = err
	if err == nil {
		c.token, c.expiry, interval = token, expiry, time.Until(expiry)/2
	}
	if time.Until(c.expiry) <= 0 || err != nil {
		interval = max(interval, minRenewalInterval)
	}
	close(c.renewalDone)
	c.renewAt, c.renewalDone = time.Now().Add(min(interval, maxRenewalInterval)), nil
}
