package v1alpha1

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	knative "knative.dev/pkg/apis"
)

// AnnotationPrefix is the prefix of the annotations that configure a KafkaSink or a Relay.
const AnnotationPrefix = "kafkasink.dev/"

// defaultWriteTimeout exceeds the 10 s that Kafka needs to replace a failed partition leader.
const defaultWriteTimeout = 30 * time.Second

// Partitioner is a sink's partitioner: Murmur2, RoundRobin, or a partition number.
type Partitioner int32

// The partitioners that do not select one fixed partition.
const (
	Murmur2 Partitioner = -1 - iota
	RoundRobin
)

// Compressions are the valid values of the compression annotation.
var Compressions = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// SinkAnnotations are the parsed annotations of a KafkaSink, with defaults applied.
type SinkAnnotations struct {
	Compression      string
	Linger           time.Duration
	WriteTimeout     time.Duration
	KeyAttribute     string
	Partitioner      Partitioner
	IsPercentEncoded bool
	TopicConfig      map[string]string // by Kafka's configuration names
}

// RelayAnnotations are the parsed annotations of a Relay.
type RelayAnnotations struct {
	// AdoptedRelays are the namespace/name of other Relays whose records this Relay accepts in its topics.
	AdoptedRelays    []string
	IsPercentEncoded bool
}

// annotationParser parses one annotation. If parse returns false, the error message quotes constraint.
type annotationParser struct {
	name, constraint string
	parse            func(text string) bool
}

func runAnnotationParsers(meta *metav1.ObjectMeta, parsers ...annotationParser) (errs *knative.FieldError) {
	for key, text := range meta.Annotations {
		name, hasPrefix := strings.CutPrefix(key, AnnotationPrefix)
		if !hasPrefix {
			continue
		}
		index := slices.IndexFunc(parsers, func(p annotationParser) bool { return p.name == name })
		if index < 0 {
			names := make([]string, len(parsers))
			for i, p := range parsers {
				names[i] = AnnotationPrefix + p.name
			}
			errs = errs.Also(newAnnotationError(name, "is not a known annotation: this kind has %s", strings.Join(names, ", ")))
			continue
		}
		isValid := parsers[index].parse(strings.TrimSpace(text))
		if !isValid {
			errs = errs.Also(newAnnotationError(name, "is %.200q: it must be %s", text, parsers[index].constraint))
		}
	}
	return errs
}

func newAnnotationError(name, format string, args ...any) *knative.FieldError {
	return NewFieldError("metadata.annotations["+AnnotationPrefix+name+"]", format, args...)
}

var attributePattern = regexp.MustCompile(`^[a-z0-9]+$`)

// ParseAnnotations returns the sink's annotations. Validate includes the same errors.
func (s *KafkaSink) ParseAnnotations() (SinkAnnotations, *knative.FieldError) {
	parsed := SinkAnnotations{WriteTimeout: defaultWriteTimeout, Partitioner: Murmur2}
	errs := runAnnotationParsers(&s.ObjectMeta,
		annotationParser{"compression", "none, gzip, snappy, lz4 or zstd", func(text string) bool {
			parsed.Compression = text
			return slices.Contains(Compressions, text)
		}},
		annotationParser{"linger", "a duration from 0s to 5s, such as 5ms or PT0.005S",
			newDurationParser(&parsed.Linger, 0, 5*time.Second)},
		annotationParser{"key-attribute", "an attribute's name, such as subject", func(text string) bool {
			parsed.KeyAttribute = text
			return attributePattern.MatchString(text) && text != "data"
		}},
		annotationParser{"partitioner", "murmur2, round-robin, or a partition's number", parsed.Partitioner.parse},
		annotationParser{"write-deadline", "a duration from 100ms to 10m, such as 30s or PT30S",
			newDurationParser(&parsed.WriteTimeout, 100*time.Millisecond, 10*time.Minute)},
		newHeaderEncodingParser(&parsed.IsPercentEncoded),
		annotationParser{"topic-config", "name=value pairs, each name once, with commas or line breaks between them",
			func(text string) (ok bool) {
				parsed.TopicConfig, ok = parseTopicConfig(text)
				return ok
			}},
	)
	switch partitionCount := s.Spec.NumPartitions; {
	case errs != nil:
	case parsed.Linger >= parsed.WriteTimeout:
		errs = newAnnotationError("linger", "must be shorter than the write deadline, %s", parsed.WriteTimeout)
	case s.CreatesTopic() && *partitionCount > 0 && int32(parsed.Partitioner) >= *partitionCount:
		errs = newAnnotationError("partitioner", "is %d, but the topic's partitions are 0 to %d",
			parsed.Partitioner, *partitionCount-1)
	}
	return parsed, errs
}

// ParseAnnotations returns the Relay's annotations. Validate includes the same errors.
func (r *Relay) ParseAnnotations() (parsed RelayAnnotations, errs *knative.FieldError) {
	errs = runAnnotationParsers(&r.ObjectMeta,
		annotationParser{"adopt", "Relays, each as namespace/name", func(text string) bool {
			parsed.AdoptedRelays = strings.Fields(strings.ReplaceAll(text, ",", " "))
			return !slices.ContainsFunc(parsed.AdoptedRelays, func(key string) bool { return strings.Count(key, "/") != 1 })
		}},
		newHeaderEncodingParser(&parsed.IsPercentEncoded),
	)
	return parsed, errs
}

func newHeaderEncodingParser(isPercentEncoded *bool) annotationParser {
	return annotationParser{"header-encoding", "none or percent", func(text string) bool {
		*isPercentEncoded = text == "percent"
		return text == "percent" || text == "none"
	}}
}

// newDurationParser returns a parser that accepts Go and ISO 8601 durations from minimum to maximum.
func newDurationParser(target *time.Duration, minimum, maximum time.Duration) func(string) bool {
	return func(text string) bool {
		value, err := time.ParseDuration(text)
		if err != nil {
			value, err = Duration(text).parse()
		}
		*target = value
		return err == nil && value >= minimum && value <= maximum
	}
}

func (p *Partitioner) parse(text string) bool {
	number, err := strconv.ParseUint(text, 10, 31)
	*p = cmp.Or(map[string]Partitioner{"murmur2": Murmur2, "round-robin": RoundRobin}[text], Partitioner(number))
	return *p < 0 || err == nil
}

var topicSettingPattern = regexp.MustCompile(`^([a-z][a-z0-9._-]*)\s*=\s*([^=\s;]*)$`)

// parseTopicConfig parses name=value pairs. An item without "=" extends the previous value,
// as in cleanup.policy=compact,delete.
func parseTopicConfig(text string) (map[string]string, bool) {
	config := map[string]string{}
	for line := range strings.Lines(text) {
		var lastName string
		for part := range strings.SplitSeq(line, ",") {
			part = strings.TrimSpace(part)
			match := topicSettingPattern.FindStringSubmatch(part)
			switch {
			case part == "":
			case match != nil && config[match[1]] == "":
				lastName, config[match[1]] = match[1], match[2]
			case lastName != "" && !strings.ContainsAny(part, "= "):
				config[lastName] += "," + part
			default:
				return nil, false
			}
		}
	}
	return config, true
}
