package send

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"
)

// FuzzSplitEvents checks that each event is a part of the input, in order, and starts on the reported line.
func FuzzSplitEvents(f *testing.F) {
	for _, seed := range []string{
		"{\"a\":1}\n\n{\"b\":2}", "[\n{\"a\":\n1},\n2]\n[{}]", "{\n\"a\":1}\n{\n}", "{\"a\"\n{}", "[{},",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		lines, previousLine := bytes.SplitAfter(input, []byte("\n")), 1
		_, _ = splitEvents(bytes.NewReader(input), func(lineNumber int, text []byte) bool {
			firstLine, _, isMultiline := bytes.Cut(text, []byte("\n"))
			if lineNumber < previousLine || lineNumber > len(lines) || !bytes.Contains(lines[lineNumber-1], firstLine) {
				t.Fatalf("%q is reported on line %d, after line %d", text, lineNumber, previousLine)
			}
			isValid := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
			if isMultiline && !isValid {
				t.Fatalf("%q has several lines, and is not one JSON value", text)
			}
			previousLine = lineNumber
			return true
		})
	})
}
