package filter

import (
	"fmt"

	sql "github.com/cloudevents/sdk-go/sql/v2/parser"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// maxSQLBytes bounds the parser's time, which grows rapidly with the nesting depth.
const maxSQLBytes = 1024

// CompileSQL compiles a CESQL expression. It recovers from panics of the parser and
// the evaluator, because a tenant's policy must not crash the process.
func CompileSQL(text string) (matches func(*cloudevent.Event) bool, err error) {
	if len(text) > maxSQLBytes {
		return nil, fmt.Errorf("a cesql expression has %d bytes, and the limit is %d", len(text), maxSQLBytes)
	}
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("cesql %.200q is not a valid expression", text)
		}
	}()
	expression, err := sql.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("cesql %.200q: %w", text, err)
	}
	return func(e *cloudevent.Event) (matched bool) {
		defer func() { _ = recover() }()
		result, err := expression.Evaluate(e.ToSDK())
		return err == nil && result == true
	}, nil
}
