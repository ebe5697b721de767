package manifest

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
)

// decodeStrictly rejects unknown fields. It ignores status, which kubectl includes in its output.
func decodeStrictly[T any](d document) (*T, *knative.FieldError) {
	var members map[string]jsontext.Value
	resource := new(T)
	err := json.Unmarshal(d.json, &members)
	if err == nil {
		delete(members, "status")
		value, _ := json.Marshal(members, json.Deterministic(true)) // cannot fail: members is valid JSON
		err = json.Unmarshal(value, resource, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return nil, translateDecodeError(d, err)
	}
	return resource, nil
}

// translateDecodeError describes a decoding error with manifest fields instead of Go types.
func translateDecodeError(d document, err error) *knative.FieldError {
	semanticErr, ok := errors.AsType[*json.SemanticError](err)
	if !ok || semanticErr.GoType == nil {
		return v1alpha1.NewFieldError(knative.CurrentField, "%v", err)
	}
	field, goType := formatFieldPath(semanticErr.JSONPointer), semanticErr.GoType
	switch kind := goType.Kind(); {
	case errors.Is(err, json.ErrUnknownName):
		return v1alpha1.NewFieldError(field, "unknown field: the fields here are %s",
			strings.Join(listFieldNames(goType), ", "))
	case goType == reflect.TypeFor[v1alpha1.Duration]():
		var value v1alpha1.Duration
		if node, _ := d.findNode(slices.Collect(semanticErr.JSONPointer.Tokens())...); node != nil {
			value = v1alpha1.Duration(node.Value)
		}
		return v1alpha1.NewFieldError(field, "must be an ISO 8601 duration: write %s", value.SuggestCorrection())
	case goType == reflect.TypeFor[knative.URL]():
		return v1alpha1.NewFieldError(field, "is not a valid URL") // the parser's error would quote the password
	case kind == reflect.String && (semanticErr.JSONKind == '{' || semanticErr.JSONKind == '['):
		return v1alpha1.NewFieldError(field, "must be a string")
	case kind == reflect.String:
		return v1alpha1.NewFieldError(field, "must be a string: put it in quotes")
	case kind == reflect.Int16 || kind == reflect.Int32 || kind == reflect.Int64:
		return v1alpha1.NewFieldError(field, "must be an integer up to %d, without quotes",
			uint64(1)<<(goType.Bits()-1)-1)
	case kind == reflect.Float64:
		return v1alpha1.NewFieldError(field, "must be a number, without quotes or a unit")
	case kind == reflect.Bool:
		return v1alpha1.NewFieldError(field, "must be true or false, without quotes")
	case kind == reflect.Slice:
		return v1alpha1.NewFieldError(field, "must be a list: put the value in [ ], or on a line of its own after '- '")
	case semanticErr.Err != nil:
		return v1alpha1.NewFieldError(field, "%v", semanticErr.Err)
	case kind == reflect.Struct:
		return v1alpha1.NewFieldError(field, "must be a mapping with the fields %s",
			strings.Join(listFieldNames(goType), ", "))
	case kind == reflect.Map:
		return v1alpha1.NewFieldError(field, "must be a mapping")
	}
	return v1alpha1.NewFieldError(field, "must be a %s", goType.Kind())
}

func formatFieldPath(pointer jsontext.Pointer) (path string) {
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil || strings.ContainsAny(token, "./") {
			path += fmt.Sprintf("[%s]", token)
		} else {
			path += "." + token
		}
	}
	return strings.TrimPrefix(path, ".")
}

func listFieldNames(t reflect.Type) (names []string) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		} else if field.Anonymous {
			names = append(names, listFieldNames(field.Type)...)
		}
	}
	return names
}
