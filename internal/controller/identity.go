package controller

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/tokencache"
)

const apiTimeout = 10 * time.Second

// identityCache contains the Relays' ServiceAccounts. Only the reconciler uses it.
type identityCache struct {
	kube  kubernetes.Interface
	byUID map[types.UID]*identity
}

func (c *identityCache) getIdentity(relay *resolve.Resource) resolve.Identity {
	meta := relay.Meta
	if c.byUID[meta.UID] == nil {
		c.byUID[meta.UID] = &identity{
			accounts: c.kube.CoreV1().ServiceAccounts(meta.Namespace), name: resolve.FormatServiceAccountName(meta.Name),
			owner: relay.NewOwnerReference(), byAudience: map[string]*tokencache.Cache{},
		}
	}
	return c.byUID[meta.UID]
}

func (c *identityCache) retainOwners(uids sets.Set[types.UID]) {
	maps.DeleteFunc(c.byUID, func(uid types.UID, _ *identity) bool { return !uids.Has(uid) })
}

// identity implements resolve.Identity.
type identity struct {
	accounts   typedcorev1.ServiceAccountInterface
	name       string
	owner      metav1.OwnerReference
	exists     atomic.Bool
	byAudience map[string]*tokencache.Cache // only the reconciler uses it
}

func (id *identity) Name() string { return id.name }

func (id *identity) EnsureCreated(ctx context.Context) error {
	if id.exists.Load() {
		return nil
	}
	return id.createAccount(ctx)
}

// createAccount creates the ServiceAccount if it is missing. It rejects an existing
// one that the Relay does not own, because its tokens would grant another identity.
func (id *identity) createAccount(ctx context.Context) error {
	account, err := id.accounts.Create(ctx, &corev1.ServiceAccount{
		Name: id.name, OwnerReferences: []metav1.OwnerReference{id.owner},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		account, err = id.accounts.Get(ctx, id.name, metav1.GetOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot create ServiceAccount %s: %w", id.name, err)
	}
	if owner := metav1.GetControllerOf(account); owner == nil || owner.UID != id.owner.UID {
		return fmt.Errorf("ServiceAccount %s exists, and is not owned by this Relay: delete it", id.name)
	}
	id.exists.Store(true)
	return nil
}

func (id *identity) GetTokenSource(audience string) config.TokenSource {
	if id.byAudience[audience] == nil {
		fetchToken := func(ctx context.Context) (string, time.Time, error) {
			token, err := id.requestToken(ctx, audience)
			if err != nil {
				return "", time.Time{}, fmt.Errorf("no token for the subscriber: %w", err)
			}
			return token.Status.Token, token.Status.ExpirationTimestamp.Time, nil
		}
		id.byAudience[audience] = tokencache.New(context.Background(), fetchToken)
	}
	return id.byAudience[audience]
}

func (id *identity) requestToken(ctx context.Context, audience string) (*authenticationv1.TokenRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := id.createAccount(ctx); err != nil {
		return nil, err
	}
	return id.accounts.CreateToken(ctx, id.name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}, ExpirationSeconds: new(int64(3600))},
	}, metav1.CreateOptions{})
}
