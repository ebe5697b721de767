package manifest

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is one YAML document, JSON value or list item.
type document struct {
	file string
	json jsontext.Value
	node *yaml.Node // for line numbers; nil for JSON
}

func (f file) parseDocuments() ([]document, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), f.data)
	if err != nil {
		return nil, newFileError(f.name, err)
	}
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")) // byte order marks of concatenated files
	// Not all JSON is YAML: jq prints a stream of values, and the escape sequences differ.
	if docs, ok := parseJSONDocuments(f.name, text); ok {
		return docs, nil
	}
	var docs []document
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, newYAMLError(f.name, text, err)
		}
		retagAsStrings(&root)
		var tree any
		if err := root.Decode(&tree); err != nil {
			return nil, newYAMLError(f.name, text, err)
		}
		if tree == nil {
			continue
		}
		value, err := json.Marshal(tree, json.Deterministic(true))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: cannot be converted to JSON, which Kubernetes requires: %w", f.name, root.Line, err)
		}
		docs = append(docs, document{f.name, value, root.Content[0]})
	}
}

func parseJSONDocuments(name string, text []byte) (docs []document, ok bool) {
	for decoder := jsontext.NewDecoder(bytes.NewReader(text)); ; {
		value, err := decoder.ReadValue()
		if err != nil {
			return docs, errors.Is(err, io.EOF)
		}
		docs = append(docs, document{file: name, json: value.Clone()})
	}
}

func newYAMLError(name string, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if list, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = strings.Join(list.Errors, "; ")
	}
	// The parser's errors do not identify the characters that copying from a web page introduces.
	for _, artifact := range []struct{ text, name string }{
		{"```", "a Markdown fence"}, {"\u00a0", "a non-breaking space"}, {"\t", "a tab"},
	} {
		if before, _, found := bytes.Cut(text, []byte(artifact.text)); found {
			message += fmt.Sprintf(" (line %d has %s)", bytes.Count(before, []byte("\n"))+1, artifact.name)
		}
	}
	return fmt.Errorf("%s: not valid YAML or JSON: %s", name, message)
}

// retagAsStrings tags dates and keys as strings, as kubectl does.
func retagAsStrings(n *yaml.Node) {
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && (child.Tag == "!!timestamp" || isKey && child.Tag != "!!merge") {
			child.Tag = "!!str"
		}
		retagAsStrings(child)
	}
}

// findNode returns the deepest node on the path, and the line of its key or list item.
func (d document) findNode(path ...string) (node *yaml.Node, line int) {
	if d.node == nil {
		return nil, 0
	}
	node, line = d.node, d.node.Line
	for _, segment := range path {
		parent := node
		i, err := strconv.Atoi(segment)
		if err == nil && parent.Kind == yaml.SequenceNode && i >= 0 && i < len(parent.Content) {
			node, line = parent.Content[i], parent.Content[i].Line
		}
		for i := 0; parent.Kind == yaml.MappingNode && i < len(parent.Content); i += 2 {
			if parent.Content[i].Value == segment {
				node, line = parent.Content[i+1], parent.Content[i].Line
			}
		}
		if node == parent {
			break
		}
	}
	return node, line
}

// formatLocation returns the file and line of a field, such as spec.bootstrapServers[0].
func (d document) formatLocation(field string) string {
	dotted, index, _ := strings.Cut(strings.TrimSuffix(field, "]"), "[")
	if _, line := d.findNode(append(strings.Split(dotted, "."), index)...); line > 0 {
		return fmt.Sprintf("%s:%d", d.file, line)
	}
	return d.file
}
