package resolve

import (
	"errors"
	"testing"

	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/controller/condition"
	"github.com/kafkasink-dev/sink/internal/ingress"
)

// The cluster suite runs without Knative, so this test covers the policies that Knative's controller resolves.
func TestPoliciesThatKnativeResolves(t *testing.T) {
	const (
		ready        = `status: {from: [listed], conditions: [{type: Ready, status: "True"}]}`
		notReady     = `status: {from: [listed], conditions: [{type: Ready, status: "False"}]}`
		local        = "system:serviceaccount:shop:a"
		otherSinkRef = "{ref: {apiVersion: eventing.knative.dev/v1, kind: KafkaSink, name: other}}"
	)
	newSelector := func(kind, match string) string {
		return "spec: {to: [{selector: {apiVersion: Eventing.Knative.dev/v1, kind: " + kind + ", " + match + "}}]}, " + ready
	}
	for _, test := range []struct{ fields, authorizedSubject string }{
		{"spec: {from: [{sub: ignored}]}, " + ready, "listed"},
		{"spec: {from: [{sub: listed}]}, " + notReady, ""},
		{"spec: {from: [{sub: listed}]}", ""},
		{"spec: {to: [" + otherSinkRef + "]}, " + notReady, local},
		{"spec: {filters: [{all: [{exakt: {id: x}}]}]}, " + ready, ""},
		{newSelector("kafkasink", "matchLabels: {team: a}"), "listed"},
		{newSelector("KafkaSink", "matchExpressions: [{key: team, operator: DoesNotExist}]"), local},
		{newSelector("Broker", "matchLabels: {team: a}"), local},
		{"spec: {filters: [{exact: {id: 1}}]}, " + ready, ""},
	} {
		input := newInput(t, newSink("dls", ""))
		input.Sinks[0].Labels = map[string]string{"team": "a"}
		input.Settings.Features = Features{IsOIDCEnabled: true, DefaultAuthorizationMode: "allow-same-namespace"}
		policy := CompilePolicy(parseObject[EventPolicy](t, "{metadata: {name: p}, "+test.fields+"}"), false)
		input.Policies.ByNamespace = map[string][]*Policy{"shop": {policy}}
		result := Resolve(input, nil)
		for _, subject := range []string{"listed", "ignored", local} {
			err := result.Config.Sinks[0].Ingress.Authorizer.Authorize(subject, new(cloudevent.Event))
			if expected := subject != test.authorizedSubject; errors.Is(err, ingress.ErrForbidden) != expected {
				t.Errorf("%s: %s: actual %v, expected forbidden %t", test.fields, subject, err, expected)
			}
		}
		actual := condition.Aggregate(knative.ConditionReady, result.Resources["/shop/dls"].Conditions)
		if expected := test.authorizedSubject != ""; actual.IsTrue() != expected {
			t.Errorf("%s: actual %+v, expected ready %t", test.fields, actual, expected)
		}
	}
}
