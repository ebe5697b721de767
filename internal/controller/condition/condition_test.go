package condition

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

func TestReadyHasTheReasonOfTheFirstUnmetDependent(t *testing.T) {
	set := knative.NewLivingConditionSet("C", "B", "A")
	statuses := []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown}
	warnings := []knative.Condition{NewFalse("W", "Warning", "")}
	for combination := range 27 {
		var dependents []knative.Condition
		for i, index := range []int{combination % 3, combination / 3 % 3, combination / 9} {
			name := "BCA"[i : i+1]
			c := NewFalse(knative.ConditionType(name), "Reason"+name, "100%% %s", name)
			c.Status = statuses[index]
			dependents = append(dependents, c)
		}
		status := duckv1.Status{Conditions: BuildList(set, dependents, warnings, new(duckv1.Status))}
		warning := warnings[0]
		warning.Severity = knative.ConditionSeverityWarning
		for _, expected := range append(dependents, warning, Aggregate(knative.ConditionReady, dependents)) {
			if actual := status.GetCondition(expected.Type); !equality.Semantic.DeepEqual(actual, &expected) {
				t.Errorf("%+v: actual %+v, expected %+v", dependents, actual, expected)
			}
		}
	}
}

func TestTransitionTimeChangesOnlyWithTheStatus(t *testing.T) {
	old := NewFalse("A", "Old", "")
	old.LastTransitionTime.Inner = metav1.Unix(1, 0)
	previous := &duckv1.Status{Conditions: duckv1.Conditions{old}}
	for expected, next := range map[bool]knative.Condition{true: NewFalse("A", "New", ""), false: NewTrue("A")} {
		conditions := BuildList(knative.NewLivingConditionSet("A"), []knative.Condition{next}, nil, previous)
		if actual := conditions[0].LastTransitionTime == old.LastTransitionTime; actual != expected {
			t.Errorf("%+v keeps the transition time: actual %t, expected %t", next, actual, expected)
		}
	}
}
