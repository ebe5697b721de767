package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/api/v1alpha1"
	"github.com/kafkasink-dev/sink/internal/dlq"
	"github.com/kafkasink-dev/sink/internal/kafka/auth"
	"github.com/kafkasink-dev/sink/internal/kafka/producer"
	"github.com/kafkasink-dev/sink/internal/redact"
)

func newSink(name, topic, brokers string) *v1alpha1.KafkaSink {
	spec := v1alpha1.KafkaSinkSpec{Topic: topic, BootstrapServers: []string{brokers}}
	return &v1alpha1.KafkaSink{Namespace: "shop", Name: name, Spec: spec}
}

func newRelay(sinkName string) *v1alpha1.Relay {
	relay := &v1alpha1.Relay{Namespace: "shop", Name: sinkName, Spec: v1alpha1.RelaySpec{TopicPrefix: "p"}}
	relay.Spec.Delivery.DeadLetterSink = &v1alpha1.Destination{Ref: &v1alpha1.Reference{Name: sinkName}}
	return relay
}

func TestEqualPrefixesConflictWithinTheScope(t *testing.T) {
	for _, test := range []struct {
		scope    PrefixScope
		brokers  string
		expected bool
	}{
		{GlobalScope, "c:1", true},
		{ConnectionScope, "c:1", false},
		{ConnectionScope, "b:1,a:1", true},
	} {
		builder := NewBuilder(test.scope)
		builder.AddSink(newSink("first", "dead", "a:1,b:1"), auth.Credentials{}, IngressOptions{})
		builder.AddSink(newSink("second", "dead", test.brokers), auth.Credentials{}, IngressOptions{})
		first, err := builder.ResolveRelay(newRelay("first"))
		if err != nil {
			t.Fatal(err)
		}
		builder.AddRelay(first)
		_, err = builder.ResolveRelay(newRelay("second"))
		if _, actual := errors.AsType[*PrefixConflictError](err); actual != test.expected {
			t.Errorf("%+v: actual error %v, expected conflict %t", test, err, test.expected)
		}
	}
}

// Package v1alpha1 imports no runtime package, so it has its own copies of these constants.
func TestAPIConstantsMatchTheRuntime(t *testing.T) {
	if actual, expected := fmt.Sprint(v1alpha1.Compressions), fmt.Sprint(producer.Compressions); actual != expected {
		t.Errorf("compressions: actual %s, expected %s", actual, expected)
	}
	for _, suffix := range []string{dlq.OutcomesSuffix, dlq.ArchiveSuffix} {
		if newSink("dls", "dead"+suffix, "a:1").Validate() == nil {
			t.Errorf("topic suffix %s: actual valid, expected an error", suffix)
		}
	}
	actual := v1alpha1.ValidateBrokers([]string{"user:password@a:1"}).Error()
	if expected := redact.Placeholder + "@a:1"; !strings.Contains(actual, expected) {
		t.Errorf("actual %q, expected it to contain %q", actual, expected)
	}
}
