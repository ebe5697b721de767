package controller

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/tenant"
)

// secretCache has one informer for each Secret that a sink refers to, so that no other Secret is fetched.
type secretCache struct {
	factory cacheFactory
	entries map[string]*secretEntry // by namespace/name
}

type secretEntry struct {
	objects *objectCache[corev1.Secret]
	// parsed is cached, because parsing private keys is too slow to repeat in every reconciliation.
	parsed resolve.Secret
	isUsed bool
}

// getSecret implements resolve.Input.GetSecret.
func (c *secretCache) getSecret(namespace, name string) (*resolve.Secret, error) {
	key := namespace + "/" + name
	entry := c.entries[key]
	if entry == nil {
		entry = &secretEntry{objects: startCache[corev1.Secret](c.factory, secretResource, selectByName(namespace, name))}
		c.entries[key] = entry
	}
	entry.isUsed = true
	if err := entry.objects.checkSynced(); err != nil {
		return nil, err
	}
	object := entry.objects.getSingleObject()
	if object == nil {
		return nil, nil
	}
	if entry.parsed.ResourceVersion != object.ResourceVersion {
		credentials, err := tenant.ParseCredentials(namespace, object.Value.Data)
		entry.parsed = resolve.Secret{ResourceVersion: object.ResourceVersion, Credentials: credentials, ParseErr: err}
	}
	return new(entry.parsed), nil
}

// stopUnused stops the informers of the Secrets that were not requested since the last call.
func (c *secretCache) stopUnused() {
	for key, entry := range c.entries {
		if !entry.isUsed {
			entry.objects.stop()
			delete(c.entries, key)
		}
		entry.isUsed = false
	}
}
