package sink

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kafkasink-dev/sink/internal/kafka/producer"
)

// Config has a Producer's settings. Only Brokers is required.
type Config struct {
	// Brokers are the bootstrap servers, as host:port.
	Brokers []string
	// Secret has the credentials, under the keys of a KafkaSink's Secret. Nil means plaintext.
	Secret map[string][]byte
	// Topic is the topic of messages that do not set one. A Producer creates no topics.
	Topic string

	// Structured selects structured mode (JSON envelopes) instead of binary mode.
	Structured bool
	// KeyAttribute is the attribute that becomes an event's key. The default is partitionkey.
	KeyAttribute string
	// Partitioner selects each record's partition. The default is that of Kafka's Java producer.
	Partitioner Partitioner
	// Compression is none (the default), gzip, snappy, lz4 or zstd.
	Compression Compression
	// Linger is how long a record is delayed to form a larger batch. Records are also batched if it is 0.
	Linger time.Duration
	// WriteDeadline is the timeout for Kafka's acknowledgement of a message. The default is 30 s.
	WriteDeadline time.Duration
	// MaxBufferedBytes is the size of unacknowledged messages at which a send blocks. The default is 8 MiB.
	MaxBufferedBytes int64
	// TransactionalID is the ID that SendAtomic uses. The default is random, with the prefix "kafkasink-".
	TransactionalID string
	// Logger logs when a topic becomes unwritable, and when it recovers. The default is slog.Default().
	Logger *slog.Logger
}

// Compression is a codec for record batches.
type Compression string

func (c *Config) setDefaults() {
	c.WriteDeadline = cmp.Or(c.WriteDeadline, 30*time.Second)
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, 8<<20)
	c.TransactionalID = cmp.Or(c.TransactionalID, "kafkasink-"+rand.Text())
	c.Logger = cmp.Or(c.Logger, slog.Default())
}

// validate returns one error for each invalid field except Secret, which is validated by parsing it.
func (c *Config) validate() error {
	var errs []error
	if len(c.Brokers) == 0 {
		errs = append(errs, errors.New("Config.Brokers is required"))
	}
	if c.Compression != "" && !slices.Contains(producer.Compressions, producer.Compression(c.Compression)) {
		errs = append(errs, fmt.Errorf("Config.Compression is %q: must be one of %v", c.Compression, producer.Compressions))
	}
	if c.Linger < 0 || c.WriteDeadline > 0 && c.Linger >= c.WriteDeadline {
		errs = append(errs, fmt.Errorf("Config.Linger is %s: must be at least 0 and less than Config.WriteDeadline (%s)",
			c.Linger, c.WriteDeadline))
	}
	if c.WriteDeadline < 0 {
		errs = append(errs, fmt.Errorf("Config.WriteDeadline is %s: must be at least 0", c.WriteDeadline))
	}
	if c.MaxBufferedBytes < 0 {
		errs = append(errs, fmt.Errorf("Config.MaxBufferedBytes is %d: must be at least 0", c.MaxBufferedBytes))
	}
	return errors.Join(errs...)
}
