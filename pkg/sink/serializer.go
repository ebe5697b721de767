package sink

import (
	"encoding/binary"
	"encoding/json"
	"errors"
)

// Serializer encodes a key or a value as bytes. [String], [Bytes], [Int64] and [JSON] are Serializers.
type Serializer[T any] func(T) ([]byte, error)

// String encodes s as UTF-8.
func String(s string) ([]byte, error) { return []byte(s), nil }

// Bytes returns b unchanged.
func Bytes(b []byte) ([]byte, error) { return b, nil }

// Int64 encodes n as eight big-endian bytes, like Java's LongSerializer.
func Int64(n int64) ([]byte, error) { return binary.BigEndian.AppendUint64(nil, uint64(n)), nil }

// JSON encodes value with encoding/json.
func JSON[T any](value T) ([]byte, error) { return json.Marshal(value) }

// Records returns a function that creates plain records from typed keys and values.
// A Serializer's error is returned when the Message is sent.
func Records[K, V any](key Serializer[K], value Serializer[V]) func(K, V) Message {
	return func(k K, v V) Message {
		keyBytes, keyErr := key(k)
		valueBytes, valueErr := value(v)
		m := Record(keyBytes, valueBytes)
		m.err = errors.Join(keyErr, valueErr)
		return m
	}
}
