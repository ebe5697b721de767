package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/auth"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/ingress"
)

// checkPolicies returns the part of EventPoliciesReady that is common to all resources.
func (r *resolution) checkPolicies() knative.Condition {
	const conditionType = v1alpha1.ConditionEventPoliciesReady
	settings, syncErr := &r.input.Settings, r.input.Policies.SyncErr
	switch {
	case settings.FeaturesErr != nil:
		return condition.NewFalse(conditionType, "InvalidFeatures", "%v", settings.FeaturesErr)
	case errors.Is(syncErr, ErrNotSynced):
		r.result.IsIncomplete = true
		return condition.NewUnknown(conditionType, "ReadingEventPolicies", "the list of EventPolicies %v", syncErr)
	case syncErr != nil:
		return condition.NewFalse(conditionType, "EventPoliciesUnreadable", "the list of EventPolicies %v", syncErr)
	case settings.VerifierErr != nil:
		r.result.NeedsRetry = true
		return condition.NewFalse(conditionType, "OIDCDiscoveryFailed",
			"%v: check oidc-discovery-base-url in ConfigMap %s", settings.VerifierErr, FeaturesConfigMap)
	}
	return condition.NewTrue(conditionType)
}

// resolveAuthorizer returns the resource's authorizer, or nil if OIDC is disabled, and EventPoliciesReady.
func (r *resolution) resolveAuthorizer(resource *Resource) (ingress.Authorizer, knative.Condition) {
	settings, ready := &r.input.Settings, r.policiesCondition
	if !ready.IsTrue() {
		return ingress.DenyAll{Reason: errors.New("not written: " + ready.Message)}, ready
	}
	if !settings.Features.IsOIDCEnabled {
		ready.Reason, ready.Message = "OIDCDisabled", "all senders are authorized, because authentication-oidc is disabled"
		return nil, ready
	}

	authorizer := &auth.Authorizer{
		Verifier: settings.Verifier, Audience: resource.formatAudience(), PolicySource: "any ready EventPolicy",
	}
	var messages []string
	for _, policy := range r.input.Policies.ByNamespace[resource.Meta.Namespace] {
		if !policy.appliesTo(resource) {
			continue
		}
		object := policy.Object
		resource.addToVersion(object.UID, object.Generation, policy.Rule.Subjects, policy.NotReadyErr == nil)
		if policy.NotReadyErr != nil {
			messages = append(messages, fmt.Sprintf("EventPolicy %s authorizes no sender: %v", object.Name, policy.NotReadyErr))
			continue
		}
		authorizer.Rules = append(authorizer.Rules, policy.Rule)
		resource.Status.Policies = append(resource.Status.Policies,
			v1alpha1.AppliedPolicy{APIVersion: PolicyKind.GroupVersion().String(), Name: object.Name})
	}
	slices.SortFunc(resource.Status.Policies, func(a, b v1alpha1.AppliedPolicy) int { return cmp.Compare(a.Name, b.Name) })

	if messages != nil {
		return authorizer, condition.NewFalse(ready.Type, "EventPoliciesNotReady", "%s", strings.Join(messages, "; "))
	}
	if authorizer.Rules == nil {
		mode := settings.Features.DefaultAuthorizationMode
		authorizer.PolicySource = "the default authorization mode, " + mode
		authorizer.Rules = map[string][]auth.Rule{
			"allow-all":            {{Subjects: []string{"*"}}},
			"allow-same-namespace": {{Subjects: []string{formatSubjectPrefix(resource.Meta.Namespace) + "*"}}},
		}[mode]
		ready.Reason = "DefaultAuthorizationMode"
		ready.Message = "no EventPolicy applies, so senders are authorized by " + authorizer.PolicySource
	}
	return authorizer, ready
}
