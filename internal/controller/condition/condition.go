// Package condition constructs Knative conditions with redacted messages, and computes Ready from them.
package condition

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/redact"
)

// NewTrue returns a condition with status True.
func NewTrue(conditionType knative.ConditionType) knative.Condition {
	return knative.Condition{Type: conditionType, Status: corev1.ConditionTrue}
}

// NewFalse returns a condition for an error that may be persistent. The message should describe the fix.
func NewFalse(conditionType knative.ConditionType, reason, format string, args ...any) knative.Condition {
	message := redact.Text(fmt.Sprintf(format, args...))
	return knative.Condition{Type: conditionType, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

// NewUnknown returns a condition for a transient state.
func NewUnknown(conditionType knative.ConditionType, reason, format string, args ...any) knative.Condition {
	c := NewFalse(conditionType, reason, format, args...)
	c.Status = corev1.ConditionUnknown
	return c
}

// Aggregate returns, with the type conditionType, the first of conditions that is False,
// or else the first that is Unknown, or else a True condition.
func Aggregate(conditionType knative.ConditionType, conditions []knative.Condition) knative.Condition {
	for _, status := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionUnknown} {
		for _, c := range conditions {
			if c.Status == status {
				c.Type = conditionType
				return c
			}
		}
	}
	return NewTrue(conditionType)
}

// BuildList returns the conditions of a status: dependents, warnings, and Ready as set computes it.
// Ready has the reason of the first dependent that is False, or else of the first that is Unknown.
// A condition whose status is the same in previous keeps its transition time.
func BuildList(
	set knative.ConditionSet, dependents, warnings []knative.Condition, previous *duckv1.Status,
) duckv1.Conditions {
	var status duckv1.Status
	manager := set.Manage(&status)
	// Ready copies the condition that is marked last, and MarkTrue recomputes it by transition time.
	// Marking the True conditions first, and the others in reverse order, makes the reason deterministic.
	for _, c := range dependents {
		if c.IsTrue() {
			manager.MarkTrueWithReason(c.Type, c.Reason, "%s", c.Message)
		}
	}
	for _, c := range slices.Backward(dependents) {
		if c.IsFalse() {
			manager.MarkFalse(c.Type, c.Reason, "%s", c.Message)
		} else if c.IsUnknown() {
			manager.MarkUnknown(c.Type, c.Reason, "%s", c.Message)
		}
	}
	for _, c := range warnings {
		c.Severity = knative.ConditionSeverityWarning
		manager.SetCondition(c)
	}
	for i, c := range status.Conditions {
		if old := previous.GetCondition(c.Type); old != nil && old.Status == c.Status {
			status.Conditions[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return status.Conditions
}
