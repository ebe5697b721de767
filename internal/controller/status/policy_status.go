package status

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
)

const conditionSubjectsResolved knative.ConditionType = "SubjectsResolved"

var policyConditionSet = knative.NewLivingConditionSet(conditionSubjectsResolved)

// updatePolicyStatuses writes the status of EventPolicies in a cluster without Knative.
func (w *Writer) updatePolicyStatuses(ctx context.Context, policies []*resolve.Policy) (errs error) {
	for _, policy := range policies {
		desired, resolved := resolve.PolicyStatus{From: policy.Rule.Subjects}, condition.NewTrue(conditionSubjectsResolved)
		if policy.NotReadyErr != nil {
			desired.From = nil
			resolved = condition.NewFalse(conditionSubjectsResolved, "InvalidPolicy", "%v", policy.NotReadyErr)
		}
		current := &policy.Object.Value.Status
		desired.ObservedGeneration = policy.Object.Generation
		desired.Conditions = condition.BuildList(policyConditionSet, []knative.Condition{resolved}, nil, &current.Status)
		if !equality.Semantic.DeepEqual(desired, *current) {
			_, err := patchStatus(ctx, w.options.Client, resolve.PolicyKind, &policy.Object.ObjectMeta, desired)
			errs = errors.Join(errs, err)
		}
	}
	return errs
}
