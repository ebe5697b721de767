package sink_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/pkg/sink"
)

func TestNewProducerReturnsOneErrorForEachInvalidField(t *testing.T) {
	for _, c := range []struct {
		config   sink.Config
		expected string
	}{
		{sink.Config{Brokers: brokers, Linger: 30 * time.Second},
			"Config.Linger is 30s: must be at least 0 and less than Config.WriteDeadline (30s)"},
		{sink.Config{Brokers: brokers, Linger: -time.Second},
			"Config.Linger is -1s: must be at least 0 and less than Config.WriteDeadline (30s)"},
		{sink.Config{Brokers: brokers, WriteDeadline: -time.Second},
			"Config.WriteDeadline is -1s: must be at least 0"},
		{sink.Config{Compression: "zip", MaxBufferedBytes: -1, Secret: map[string][]byte{"protocol": []byte("TCP")}},
			"Config.Brokers is required\n" +
				"Config.Compression is \"zip\": must be one of [none gzip snappy lz4 zstd]\n" +
				"Config.MaxBufferedBytes is -1: must be at least 0\n" +
				`Config.Secret: key "protocol" must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL`},
	} {
		_, err := sink.NewProducer(c.config)
		if actual := fmt.Sprint(err); actual != c.expected {
			t.Errorf("actual error %q, expected %q", actual, c.expected)
		}
	}
}
