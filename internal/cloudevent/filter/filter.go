// Package filter matches events with the filters of the CloudEvents Subscriptions API, and with CloudEvents SQL.
package filter

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// expression is a filter of the CloudEvents Subscriptions API. Every field that is set must match.
type expression struct {
	All    []expression      `json:"all,omitempty"`
	Any    []expression      `json:"any,omitempty"`
	Not    *expression       `json:"not,omitempty"`
	Exact  map[string]string `json:"exact,omitempty"`
	Prefix map[string]string `json:"prefix,omitempty"`
	Suffix map[string]string `json:"suffix,omitempty"`
	CESQL  string            `json:"cesql,omitempty"`
}

// Matcher is a compiled filter.
type Matcher func(*cloudevent.Event) bool

// Parse compiles a filter from JSON. An unknown dialect is an error, because ignoring it would match more events.
func Parse(text []byte) (Matcher, error) {
	var f expression
	if err := json.Unmarshal(text, &f, json.RejectUnknownMembers(true)); err != nil {
		if semanticErr, ok := errors.AsType[*json.SemanticError](err); ok {
			return nil, fmt.Errorf("the filter is invalid at %.200q: "+
				"the dialects are exact, prefix, suffix, all, any, not and cesql", semanticErr.JSONPointer)
		}
		return nil, err
	}
	return f.compileMatcher()
}

// compileMatcher fails only for an invalid CESQL expression.
func (f expression) compileMatcher() (Matcher, error) {
	required, err := compileExpressions(f.All)
	if err != nil {
		return nil, err
	}
	if alternatives, err := compileExpressions(f.Any); err != nil {
		return nil, err
	} else if len(alternatives) > 0 {
		required = append(required, func(e *cloudevent.Event) bool {
			return slices.ContainsFunc(alternatives, func(m Matcher) bool { return m(e) })
		})
	}
	if f.Not != nil {
		inner, err := f.Not.compileMatcher()
		if err != nil {
			return nil, err
		}
		required = append(required, func(e *cloudevent.Event) bool { return !inner(e) })
	}
	if f.CESQL != "" {
		expression, err := CompileSQL(f.CESQL)
		if err != nil {
			return nil, err
		}
		required = append(required, expression)
	}
	required = slices.Concat(required,
		newAttributeMatchers(f.Exact, bytes.Equal),
		newAttributeMatchers(f.Prefix, bytes.HasPrefix),
		newAttributeMatchers(f.Suffix, bytes.HasSuffix))
	return func(e *cloudevent.Event) bool {
		return !slices.ContainsFunc(required, func(m Matcher) bool { return !m(e) })
	}, nil
}

func compileExpressions(filters []expression) (matchers []Matcher, err error) {
	for _, f := range filters {
		m, err := f.compileMatcher()
		if err != nil {
			return nil, err
		}
		matchers = append(matchers, m)
	}
	return matchers, nil
}

func newAttributeMatchers(attributes map[string]string, predicate func(value, operand []byte) bool) []Matcher {
	var matchers []Matcher
	for name, text := range attributes {
		operand := []byte(text)
		matchers = append(matchers, func(e *cloudevent.Event) bool {
			value := e.Get(name)
			return value != nil && predicate(value, operand)
		})
	}
	return matchers
}
