package controller

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	knativecontroller "knative.dev/pkg/controller"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/server"
)

const (
	// resyncInterval renews the resolver's tracking of references before it expires.
	resyncInterval = 5 * time.Minute
	// retryInterval applies to errors whose resolution causes no informer event.
	retryInterval = 5 * time.Second
)

// configReconciler runs on every replica. It passes the cached objects to resolve.Resolve, and
// applies the result to the server. Its work queue has a single key, for all resources.
type configReconciler struct {
	server *server.Server
	// onApplied is called after each result is applied.
	onApplied func()
	result    atomic.Pointer[resolve.Result] // nil until the first reconciliation

	sinks        *objectCache[v1alpha1.KafkaSink]
	relays       *objectCache[v1alpha1.Relay]
	settings     *settingsLoader
	secrets      secretCache
	policies     policyCache
	addressables *addressableInformers
	identities   identityCache
	eventTypes   *eventTypeCreator
	knativeSinks knativeDeadLetterSinks
}

// startCaches starts the informers. It must be called before Reconcile.
func (r *configReconciler) startCaches(factory cacheFactory, clients clients, options Options) {
	specOnly := watchOptions{ignoreStatus: true}
	r.sinks = startCache[v1alpha1.KafkaSink](factory, v1alpha1.DeriveResource(v1alpha1.KafkaSinkKind), specOnly)
	r.relays = startCache[v1alpha1.Relay](factory, v1alpha1.DeriveResource(v1alpha1.RelayKind), specOnly)
	r.settings = newSettingsLoader(factory, clients, r.server.Telemetry, options)
	r.secrets = secretCache{factory: factory, entries: map[string]*secretEntry{}}
	r.policies = policyCache{factory: factory}
	r.addressables = newAddressableInformers(factory)
	r.identities = identityCache{kube: clients.kube, byUID: map[types.UID]*identity{}}
	r.eventTypes = startEventTypeCreator(factory.ctx, clients)
}

func (r *configReconciler) checkSynced() error {
	return errors.Join(r.sinks.checkSynced(), r.relays.checkSynced(), r.settings.checkSynced())
}

// Reconcile implements Knative's controller.Reconciler.
func (r *configReconciler) Reconcile(context.Context, string) error {
	if r.checkSynced() != nil {
		return nil // each informer enqueues the key when it has synced
	}
	settings := r.settings.loadSettings()
	policies := r.policies.loadPolicies(settings.Features.IsOIDCEnabled)
	if settings.Features.IsOIDCEnabled && policies.SyncErr == nil {
		settings.VerifierErr = settings.Verifier.CheckKeys()
	}
	result := resolve.Resolve(resolve.Input{
		Sinks:            r.sinks.listObjects(),
		Relays:           r.relays.listObjects(),
		Settings:         settings,
		Policies:         policies,
		DeadLetterSinks:  r.knativeSinks.getKeys(),
		GetSecret:        r.secrets.getSecret,
		ResolveAddress:   r.addressables.resolveAddress,
		GetIdentity:      r.identities.getIdentity,
		NewEventTypeHook: r.eventTypes.newHook,
	}, r.result.Load())

	r.server.Apply(result.Config)
	r.result.Store(result)
	r.onApplied()

	r.secrets.stopUnused()
	r.addressables.stopUnused()
	uids := result.ListUIDs()
	r.identities.retainOwners(uids)
	r.eventTypes.retainOwners(uids)
	if result.NeedsRetry {
		return knativecontroller.NewRequeueAfter(retryInterval)
	}
	return knativecontroller.NewRequeueAfter(resyncInterval)
}
