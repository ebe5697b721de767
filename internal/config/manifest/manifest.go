// Package manifest reads KafkaSinks and Relays from Kubernetes manifest
// files: YAML documents, JSON values, and lists of resources.
package manifest

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	knative "knative.dev/pkg/apis"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/config"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/terminal"
)

// maxListDepth is the maximum nesting depth of resource lists.
const maxListDepth = 8

// Result is the content of valid files.
type Result struct {
	// Config has no endpoints. ResolveEndpoints returns a copy that has them.
	config.Config
	// NeedsCluster describes the fields that are valid, but cannot be served from files.
	NeedsCluster []string
	// MissingSecrets contains the namespace/name of each Secret that a sink refers to and that is not in the files.
	MissingSecrets sets.Set[string]
	// Notices describe skipped documents. Warnings describe valid settings that can lose events.
	Notices, Warnings []string
}

// Load reads and validates all files. Its error has one line for each invalid field,
// with the file, the resource and the field.
func (s *Source) Load() (*Result, error) {
	l, err := s.loadDocuments()
	if err != nil {
		return nil, err
	}
	if len(l.errs) == 0 { // otherwise an invalid sink would also be reported as missing
		l.buildConfig()
		l.checkKnativeDelivery()
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}
	return &l.Result, nil
}

// LoadSecret returns the credentials in the files, which must contain exactly one Secret.
func (s *Source) LoadSecret() (credentials auth.Credentials, err error) {
	l, err := s.loadDocuments()
	if err != nil {
		return credentials, err
	} else if len(l.errs) == 0 && len(l.secrets) != 1 {
		return credentials, fmt.Errorf("the file must contain one Secret, and has %d", len(l.secrets))
	}
	for _, r := range l.secrets {
		credentials = l.parseSecret(r)
	}
	return credentials, errors.Join(l.errs...)
}

// loadDocuments decodes and validates each document, without resolving references.
func (s *Source) loadDocuments() (*loader, error) {
	files, err := s.readFiles()
	if err != nil {
		return nil, err
	}
	l := &loader{MissingSecrets: sets.New[string](), defined: map[string]resource{}, secrets: map[string]resource{}}
	for _, f := range files {
		docs, err := f.parseDocuments()
		if err != nil {
			l.errs = append(l.errs, errors.New(terminal.EscapeControlCharacters(err.Error())))
		}
		for _, d := range docs {
			l.addDocument(d, 0)
		}
	}
	return l, nil
}

type loader struct {
	Result
	resources        v1alpha1.Resources
	deadLetterSinks  []string
	errs             []error
	defined          map[string]resource // by display name
	secrets          map[string]resource // by namespace/name
	knativeResources []knativeResource
}

// resource is a document with the name that identifies it in messages.
type resource struct {
	document
	displayName string
}

func formatDisplayName(kind, key string) string { return kind + " " + key }

// formatMessage prefixes message with the location, the resource and field.
func (r resource) formatMessage(field, message string) string {
	parts := []string{r.formatLocation(field), r.displayName, field, message}
	parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" })
	return terminal.EscapeControlCharacters(strings.Join(parts, ": "))
}

// recordErrors appends an error for each field in errs, which may be nil.
func (l *loader) recordErrors(r resource, errs *knative.FieldError) {
	for _, err := range errs.WrappedErrors() {
		for _, field := range err.Paths {
			l.errs = append(l.errs, errors.New(r.formatMessage(field, err.Message)))
		}
	}
}

// objectHeader contains the fields that identify a document of any kind.
type objectHeader struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        struct {
		Name      lenientString `json:"name"`
		Namespace lenientString `json:"namespace"`
	} `json:"metadata"`
	Items jsontext.Value `json:"items"`
}

// lenientString accepts any JSON value, so that strict decoding can later report a numeric name with its field.
type lenientString string

func (s *lenientString) UnmarshalJSON(value []byte) error {
	if string(value) != "null" {
		*s = lenientString(strings.Trim(string(value), `"`))
	}
	return nil
}

func (h *objectHeader) getNamespace() string {
	return cmp.Or(string(h.Metadata.Namespace), metav1.NamespaceDefault)
}

func (l *loader) addDocument(d document, depth int) {
	r := resource{document: d}
	if d.json.Kind() == '[' {
		l.addItems(d, d.json, depth)
		return
	}
	if d.json.Kind() != '{' {
		l.recordErrors(r, v1alpha1.NewFieldError("",
			"is not a resource: it must be a mapping with apiVersion, kind, metadata and spec"))
		return
	}
	var h objectHeader
	if err := json.Unmarshal(d.json, &h); err != nil {
		l.recordErrors(r, translateDecodeError(d, err))
		return
	}
	if h.Kind == "" && h.APIVersion == "" {
		l.Notices = append(l.Notices, r.formatMessage("", "skipped a document with no apiVersion and kind"))
		return
	}
	r.displayName = formatDisplayName(cmp.Or(h.Kind, "resource"), h.getNamespace()+"/"+string(h.Metadata.Name))

	switch kind := h.GroupVersionKind(); {
	case strings.HasSuffix(h.Kind, "List") && h.Items != nil:
		l.addItems(d, h.Items, depth, "items")
	case kind == v1alpha1.KafkaSinkKind:
		if sink, ok := decodeAndValidate[v1alpha1.KafkaSink](l, r, h.getNamespace()); ok {
			l.addSink(r, sink)
		}
	case kind == v1alpha1.RelayKind:
		if relay, ok := decodeAndValidate[v1alpha1.Relay](l, r, h.getNamespace()); ok {
			l.resources.Relays = append(l.resources.Relays, relay)
		}
	case kind == corev1.SchemeGroupVersion.WithKind("Secret"):
		l.secrets[h.getNamespace()+"/"+string(h.Metadata.Name)] = r
	default:
		if errs := detectMistypedKind(h.TypeMeta); errs != nil {
			l.recordErrors(r, errs)
			return
		}
		l.Notices = append(l.Notices, r.formatMessage("", "skipped: only KafkaSinks and Relays are served"))
		l.addKnativeResource(r, &h)
	}
}

func (l *loader) addSink(r resource, sink *v1alpha1.KafkaSink) {
	l.resources.Sinks = append(l.resources.Sinks, sink)
	annotations, _ := sink.ParseAnnotations() // the sink is valid
	if (sink.Spec.NumPartitions == nil) != (sink.Spec.ReplicationFactor == nil) {
		l.Warnings = append(l.Warnings, r.formatMessage("spec",
			"the topic is only created if both numPartitions and replicationFactor are set"))
	} else if annotations.TopicConfig != nil && !sink.CreatesTopic() {
		l.Warnings = append(l.Warnings, r.formatMessage("spec",
			"topic-config has no effect, because only a sink with numPartitions and replicationFactor creates its topic"))
	}
}

func (l *loader) addItems(d document, list jsontext.Value, depth int, path ...string) {
	var items []jsontext.Value
	if err := json.Unmarshal(list, &items); err != nil || depth >= maxListDepth {
		l.recordErrors(resource{document: d}, v1alpha1.NewFieldError(strings.Join(path, "."),
			"must be a list of resources, nested at most %d deep", maxListDepth))
		return
	}
	for i, item := range items {
		node, _ := d.findNode(append(path, strconv.Itoa(i))...)
		l.addDocument(document{d.file, item, node}, depth+1)
	}
}

// decodeAndValidate decodes and validates a KafkaSink or a Relay.
func decodeAndValidate[T any, P interface {
	*T
	metav1.Object
	Validate() *knative.FieldError
}](l *loader, r resource, namespace string) (P, bool) {
	decoded, errs := decodeStrictly[T](r.document)
	if errs != nil {
		l.recordErrors(r, errs)
		return nil, false
	}
	object := P(decoded)
	object.SetNamespace(namespace)
	errs = object.Validate()
	if first, isDuplicate := l.defined[r.displayName]; isDuplicate && object.GetName() != "" {
		errs = errs.Also(v1alpha1.NewFieldError("metadata.name",
			"is defined twice; the other is at %s", first.formatLocation("")))
	}
	l.defined[r.displayName] = r
	l.recordErrors(r, errs)
	return object, errs == nil
}

// detectMistypedKind returns an error for a misspelled KafkaSink or Relay.
// If such a document were skipped, its senders would receive 404.
func detectMistypedKind(meta metav1.TypeMeta) *knative.FieldError {
	group, _, _ := strings.Cut(meta.APIVersion, "/")
	for _, supported := range []schema.GroupVersionKind{v1alpha1.KafkaSinkKind, v1alpha1.RelayKind} {
		isRelatedGroup := group == "" || strings.Contains(group, "knative") || group == v1alpha1.RelayKind.Group
		if strings.EqualFold(strings.TrimRight(meta.Kind, "s.,; "), supported.Kind) && isRelatedGroup {
			if meta.Kind != supported.Kind {
				return v1alpha1.NewFieldError("kind", "is %q: write %s", meta.Kind, supported.Kind)
			}
			return v1alpha1.NewFieldError("apiVersion", "is %q: write %s", meta.APIVersion, supported.GroupVersion())
		}
	}
	switch {
	case meta.Kind == "":
		return v1alpha1.NewFieldError("kind", "is required")
	case group == v1alpha1.RelayKind.Group:
		return v1alpha1.NewFieldError("kind", "is %q: the only kind in %s is %s", meta.Kind, group, v1alpha1.RelayKind.Kind)
	}
	return nil
}
