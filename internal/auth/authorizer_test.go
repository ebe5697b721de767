package auth

import (
	"errors"
	"testing"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/ingress"
)

func TestOnePolicyMustMatchBothSubjectAndEvent(t *testing.T) {
	matchNothing := func(*cloudevent.Event) bool { return false }
	authorizer := Authorizer{Rules: []Rule{{[]string{"ns:*"}, matchNothing}, {[]string{"ns:a", "other:*"}, nil}}}
	for subject, isAllowed := range map[string]bool{
		"ns:a": true, "ns:ab": false, "other:x": true, "other": false, "": false,
	} {
		err := authorizer.Authorize(subject, new(cloudevent.Event))
		expected := ingress.ErrForbidden
		if isAllowed {
			expected = nil
		}
		if !errors.Is(err, expected) {
			t.Errorf("subject %q: actual error %v, expected %v", subject, err, expected)
		}
	}
}
