package controller

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

var crdResource = schema.GroupVersionResource{
	Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
}

// fallbackCRDLabel marks the bundled EventPolicy CRD for clusters without Knative.
const fallbackCRDLabel = "kafkasink.dev/stand-in"

// policyCache watches EventPolicies only while OIDC is enabled and their CRD exists.
type policyCache struct {
	factory  cacheFactory
	crd      *objectCache[metav1.PartialObjectMetadata]
	objects  *objectCache[resolve.EventPolicy]
	compiled map[*resolve.Object[resolve.EventPolicy]]*resolve.Policy
}

// loadPolicies starts or stops the informers as required, and returns the compiled policies.
func (c *policyCache) loadPolicies(isOIDCEnabled bool) resolve.Policies {
	policyResource := v1alpha1.DeriveResource(resolve.PolicyKind)
	var crd *resolve.Object[metav1.PartialObjectMetadata]
	var syncErr error
	if isOIDCEnabled {
		if c.crd == nil {
			options := selectByName("", policyResource.GroupResource().String())
			c.crd = startCache[metav1.PartialObjectMetadata](c.factory, crdResource, options)
		}
		// The sync state is read first. Otherwise a list that arrives in between would appear to contain no CRD.
		syncErr = c.crd.checkSynced()
		crd = c.crd.getSingleObject()
	}
	if crd == nil {
		if c.objects != nil {
			c.objects.stop()
			c.objects = nil
		}
		return resolve.Policies{SyncErr: syncErr}
	}
	if c.objects == nil {
		c.objects = startCache[resolve.EventPolicy](c.factory, policyResource, watchOptions{})
	}
	policies := resolve.Policies{
		ByNamespace:     map[string][]*resolve.Policy{},
		UsesFallbackCRD: crd.Labels[fallbackCRDLabel] == "true",
		SyncErr:         c.objects.checkSynced(),
	}
	compiled := map[*resolve.Object[resolve.EventPolicy]]*resolve.Policy{}
	for _, object := range c.objects.listObjects() {
		policy := c.compiled[object]
		if policy == nil {
			policy = resolve.CompilePolicy(object, policies.UsesFallbackCRD)
		}
		compiled[object] = policy
		policies.ByNamespace[object.Namespace] = append(policies.ByNamespace[object.Namespace], policy)
	}
	c.compiled = compiled
	return policies
}
