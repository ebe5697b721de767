package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/cloudevent/filter"
	"github.com/kafkasink-dev/sink/internal/ingress"
)

// Rule allows the events of Subjects that match Filter.
type Rule struct {
	// Subjects match exactly, or by prefix if they end in "*".
	Subjects []string
	Filter   filter.Matcher // nil matches every event
}

// Authorizer is the ingress.Authorizer of one resource. Without Rules it denies every subject.
type Authorizer struct {
	Verifier *Verifier
	Audience string
	Rules    []Rule
	// PolicySource names the origin of Rules in the error for a denied event.
	PolicySource string
}

// Authenticate implements ingress.Authorizer.
func (a *Authorizer) Authenticate(authorization []byte) (string, error) {
	return a.Verifier.Authenticate(authorization, a.Audience)
}

// Authorize implements ingress.Authorizer.
func (a *Authorizer) Authorize(subject string, e *cloudevent.Event) error {
	matchesSubject := func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return subject == pattern || isPrefix && strings.HasPrefix(subject, prefix)
	}
	for _, rule := range a.Rules {
		if slices.ContainsFunc(rule.Subjects, matchesSubject) && (rule.Filter == nil || rule.Filter(e)) {
			return nil
		}
	}
	return fmt.Errorf("%w: this event from subject %q is not allowed by %s", ingress.ErrForbidden, subject, a.PolicySource)
}
