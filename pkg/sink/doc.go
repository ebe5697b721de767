// Package sink writes CloudEvents and plain records to Kafka through an idempotent producer with acks=all.
//
// A [Producer] writes the same records as a KafkaSink, through the same code.
package sink
