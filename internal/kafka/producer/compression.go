package producer

import "github.com/IBM/sarama"

// Compression is a codec for record batches. The zero value is none.
type Compression string

// Compressions are the supported codecs.
var Compressions = []Compression{"none", "gzip", "snappy", "lz4", "zstd"}

func (c Compression) getCodec() (codec sarama.CompressionCodec) {
	_ = codec.UnmarshalText([]byte(c)) // it fails for "", and codec stays none
	return codec
}

// getUncompressedLimit returns how much of a topic's limit a batch may fill before
// compression. Kafka checks the compressed size, and random data grows slightly.
func (c Compression) getUncompressedLimit(limit int) int {
	if c == "" || c == "none" {
		return limit
	}
	return limit - limit/1024 - 64
}
