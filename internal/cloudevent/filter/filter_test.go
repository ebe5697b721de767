package filter

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

func parseYAML(t *testing.T, text string) (Matcher, error) {
	converted, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Parse(converted)
}

func TestFiltersMatchEvents(t *testing.T) {
	var e cloudevent.Event
	for name, value := range map[string]string{
		"specversion": "1.0", "id": "1", "source": "/shop", "type": "order.placed", "subject": "7", "empty": "",
	} {
		e.Set(name, value)
	}
	e.SetInt("amount", 30)
	for text, expected := range map[string]bool{
		"{}": true,
		"exact: {type: order.placed, amount: '30'}":            true,
		"exact: {type: order.placed, id: '2'}":                 false,
		"exact: {empty: ''}":                                   true,
		"exact: {missing: ''}":                                 false,
		"prefix: {type: order.}":                               true,
		"prefix: {type: placed}":                               false,
		"suffix: {type: placed}":                               true,
		"not: {suffix: {type: placed}}":                        false,
		"any: [{exact: {id: '2'}}, {exact: {id: '1'}}]":        true,
		"any: [{exact: {id: '2'}}]":                            false,
		"all: [{exact: {id: '1'}}, {not: {exact: {id: '1'}}}]": false,
		"{exact: {id: '1'}, prefix: {source: /other}}":         false,
		`cesql: "amount > 20 AND source = '/shop' AND subject = '7' AND type LIKE 'order.%'"`: true,
		"cesql: amount > 40": false,
		"cesql: missing = 1": false,
		"cesql: amount":      false,
		"cesql: 1 / 0 = 0":   false,
	} {
		if matches, err := parseYAML(t, text); err != nil {
			t.Errorf("%s: actual error %v, expected none", text, err)
		} else if actual := matches(&e); actual != expected {
			t.Errorf("%s: actual %t, expected %t", text, actual, expected)
		}
	}
}

func TestParseRejectsInvalidFilters(t *testing.T) {
	for _, text := range []string{
		"cesql: id LIKE", "cesql: a = = b", "cesql: NOT",
		"cesql: " + strings.Repeat("(", 1024), "cesql: " + strings.Repeat("NOT ", 1024) + "a",
		"exakt: {id: a}", "exact: 5",
	} {
		if _, err := parseYAML(t, "any: [{not: {"+text+"}}]"); err == nil {
			t.Errorf("%q: actual no error, expected one", text)
		}
	}
}
