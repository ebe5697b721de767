package admin

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka/auth"
)

// closeDelay is how long a pruned Client stays connected. It exceeds the longest write timeout plus a handover.
const closeDelay = 15 * time.Minute

// Pool shares one Client among the resources that have the same bootstrap servers and credentials.
type Pool struct {
	ctx       context.Context
	devBroker string

	mu      sync.Mutex
	clients map[poolKey]pooledClient
}

type poolKey struct {
	bootstrapServers string
	credentials      auth.Credentials
}

type pooledClient struct {
	*Client
	closeConnections context.CancelFunc
}

// NewPool returns a Pool whose clients close when ctx is cancelled. If devBroker
// is an address, it replaces all bootstrap servers and credentials.
func NewPool(ctx context.Context, devBroker string) *Pool {
	return &Pool{ctx: ctx, devBroker: devBroker, clients: map[poolKey]pooledClient{}}
}

// GetClient returns the shared Client for bootstrapServers and credentials.
func (p *Pool) GetClient(bootstrapServers []string, credentials auth.Credentials) *Client {
	if p.devBroker != "" {
		bootstrapServers, credentials = []string{p.devBroker}, auth.Credentials{}
	}
	key := poolKey{strings.Join(bootstrapServers, ","), credentials}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.clients[key]; !ok {
		ctx, cancel := context.WithCancel(p.ctx)
		p.clients[key] = pooledClient{NewClient(ctx, bootstrapServers, credentials), cancel}
	}
	return p.clients[key].Client
}

// Prune removes the clients that are not in inUse, and closes them after closeDelay.
func (p *Pool) Prune(inUse map[*Client]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, pooled := range p.clients {
		if !inUse[pooled.Client] {
			delete(p.clients, key)
			time.AfterFunc(closeDelay, pooled.closeConnections)
		}
	}
}
