package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	knative "knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/auth"
	"github.com/kafkasink-dev/sink/internal/cloudevent/filter"
)

// PolicyKind is the kind of Knative's EventPolicy.
var PolicyKind = schema.GroupVersionKind{Group: "eventing.knative.dev", Version: "v1alpha1", Kind: "EventPolicy"}

// EventPolicy contains the fields of Knative's EventPolicy that a receiver uses.
type EventPolicy struct {
	Spec struct {
		To []struct {
			Ref      *v1alpha1.Reference `json:"ref"`
			Selector *struct {
				metav1.TypeMeta      `json:",inline"`
				metav1.LabelSelector `json:",inline"`
			} `json:"selector"`
		} `json:"to"`
		From []struct {
			Ref *v1alpha1.Reference `json:"ref"`
			Sub string              `json:"sub"`
		} `json:"from"`
		Filters runtime.RawExtension `json:"filters"`
	} `json:"spec"`
	Status PolicyStatus `json:"status"`
}

// PolicyStatus is the status of an EventPolicy.
type PolicyStatus struct {
	duckv1.Status `json:",inline"`
	From          []string `json:"from,omitempty"`
}

// Policy is a compiled EventPolicy.
type Policy struct {
	Object *Object[EventPolicy]
	Rule   auth.Rule
	// NotReadyErr is set if the policy is invalid or unresolved. It then authorizes no requests.
	NotReadyErr error
}

// Policies are the cluster's compiled EventPolicies.
type Policies struct {
	ByNamespace map[string][]*Policy
	// UsesFallbackCRD means that Knative is not installed, so no other controller resolves the policies.
	UsesFallbackCRD bool
	// SyncErr is set if the policies are not cached.
	SyncErr error
}

func (p Policies) listFallbackPolicies() []*Policy {
	if !p.UsesFallbackCRD {
		return nil
	}
	return slices.Concat(slices.Collect(maps.Values(p.ByNamespace))...)
}

// CompilePolicy compiles object. Its subjects are from its spec if usesFallbackCRD is true, or else from its status.
func CompilePolicy(object *Object[EventPolicy], usesFallbackCRD bool) *Policy {
	p := &Policy{Object: object}
	var filterErr, subjectsErr error
	if filters := object.Value.Spec.Filters.Raw; filters != nil {
		p.Rule.Filter, filterErr = filter.Parse(fmt.Appendf(nil, `{"all":%s}`, filters))
	}
	if usesFallbackCRD {
		p.Rule.Subjects, subjectsErr = resolveSubjects(object)
	} else {
		p.Rule.Subjects = object.Value.Status.From
		if !object.Value.Status.GetCondition(knative.ConditionReady).IsTrue() {
			subjectsErr = errors.New("its Ready condition is not true")
		}
	}
	p.NotReadyErr = cmp.Or(object.Err, filterErr, subjectsErr)
	return p
}

func resolveSubjects(object *Object[EventPolicy]) (subjects []string, err error) {
	for _, from := range object.Value.Spec.From {
		switch {
		case from.Ref == nil:
			subjects = append(subjects, from.Sub)
		case v1alpha1.RefersTo(from.Ref, v1alpha1.RelayKind):
			prefix := formatSubjectPrefix(cmp.Or(from.Ref.Namespace, object.Namespace))
			subjects = append(subjects, prefix+FormatServiceAccountName(from.Ref.Name))
		default:
			return nil, fmt.Errorf("without Knative, spec.from can refer to a Relay only: set sub to the subject of %s %s",
				from.Ref.Kind, from.Ref.Name)
		}
	}
	return subjects, nil
}

func formatSubjectPrefix(namespace string) string { return "system:serviceaccount:" + namespace + ":" }

// appliesTo ignores API versions and case, as Knative does.
// A policy that cannot be decoded applies to every resource, so that it fails closed.
func (p *Policy) appliesTo(resource *Resource) bool {
	isKind := func(apiVersion, kind string) bool {
		group, _, _ := strings.Cut(apiVersion, "/")
		return strings.EqualFold(group, resource.Kind.Group) && strings.EqualFold(kind, resource.Kind.Kind)
	}
	for _, to := range p.Object.Value.Spec.To {
		if to.Ref != nil && isKind(to.Ref.APIVersion, to.Ref.Kind) && strings.EqualFold(to.Ref.Name, resource.Meta.Name) {
			return true
		}
		if to.Selector != nil && isKind(to.Selector.APIVersion, to.Selector.Kind) {
			selector, err := metav1.LabelSelectorAsSelector(&to.Selector.LabelSelector)
			if err != nil || selector.Matches(labels.Set(resource.Meta.Labels)) {
				return true
			}
		}
	}
	return len(p.Object.Value.Spec.To) == 0 || p.Object.Err != nil
}
