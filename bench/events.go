//go:build linux

package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// generator returns approximately size bytes of event data.
type generator func(random *rand.Rand, size int) []byte

// generateOrder generates JSON with a typical mix of names, numbers and text.
func generateOrder(random *rand.Rand, size int) []byte {
	body := fmt.Appendf(nil, `{"order":%d,"customer":"Zoë Müller-%d","paid":true,"items":[`, random.IntN(1e9),
		random.IntN(1e4))
	for len(body) < size-150 {
		body = fmt.Appendf(body, `{"sku":"%016x","quantity":%d,"price":%.2f,"tags":["new","sale"]},`, random.Uint64(),
			random.IntN(20), random.Float64()*500)
	}
	body = append(body, `null],"note":"`...)
	for len(body) < size-2 {
		body = append(body, byte('a'+random.IntN(26)))
	}
	return append(body, `"}`...)
}

func generateNestedJSON(_ *rand.Rand, size int) []byte {
	levels := min(size/8, 400)
	return fmt.Appendf(nil, "%s1%s", bytes.Repeat([]byte(`{"a":[`), levels), bytes.Repeat([]byte("]}"), levels))
}

// newTextGenerator returns a generator of JSON with one long string.
func newTextGenerator(vocabulary ...string) generator {
	return func(random *rand.Rand, size int) []byte {
		body := []byte(`{"text":"`)
		for len(body) < size-2 {
			body = append(append(body, vocabulary[random.IntN(len(vocabulary))]...), ' ')
		}
		return append(body, `"}`...)
	}
}

var (
	generateEscapedText = newTextGenerator("the", `\"quoted\"`, `line\nbreak`, `C:\\path`, `\u00e9t\u00e9`,
		"ordinary", "words")
	generateNonASCIIText = newTextGenerator("注文", "受け付けました", "заказ", "παραγγελία", "🚚", "größer")
)

func generateRandomBytes(random *rand.Rand, size int) []byte {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(random.Uint32())
	}
	return body
}

// requestSpec describes the requests of a load.
type requestSpec struct {
	size         int
	generateData generator // nil means generateOrder
	isStructured bool
	isKeyless    bool
	batchSize    int // events per batch; 0 means one event without a batch
}

// requestBuilder builds the requests of one connection.
type requestBuilder struct {
	requestSpec
	payload     []byte
	contentType string
	dataMember  string // the data member of the envelope
	headers     []byte
	body        []byte
}

func (s requestSpec) newBuilder(seed int) *requestBuilder {
	if s.generateData == nil {
		s.generateData = generateOrder
	}
	r := &requestBuilder{
		requestSpec: s, payload: s.generateData(rand.New(rand.NewPCG(1, uint64(seed))), s.size),
		contentType: "application/json",
	}
	r.dataMember = `"data":` + string(r.payload)
	if r.payload[0] != '{' {
		r.contentType = "application/octet-stream"
		r.dataMember = `"data_base64":"` + base64.StdEncoding.EncodeToString(r.payload) + `"`
	}
	return r
}

// buildRequest returns the header lines and the body of request n. They are valid until the next call.
func (r *requestBuilder) buildRequest(n int64) (headers, body []byte) {
	r.headers, r.body = append(r.headers[:0], "Content-Type: "...), r.body[:0]
	switch {
	case r.batchSize > 0:
		for i := range int64(r.batchSize) {
			r.body = r.appendEnvelope(append(r.body, ','), n*int64(r.batchSize)+i)
		}
		r.body[0] = '['
		r.headers, r.body = append(r.headers, "application/cloudevents-batch+json\r\n"...), append(r.body, ']')
	case r.isStructured:
		r.headers, r.body = append(r.headers, "application/cloudevents+json\r\n"...), r.appendEnvelope(r.body, n)
	default:
		r.headers = append(append(r.headers, r.contentType...),
			"\r\nCe-Specversion: 1.0\r\nCe-Source: /bench/shop\r\nCe-Type: com.example.order\r\nCe-Id: "...)
		r.headers = strconv.AppendInt(r.headers, n, 10)
		if !r.isKeyless {
			r.headers = strconv.AppendInt(append(r.headers, "\r\nCe-Partitionkey: order-"...), n%10000, 10)
		}
		r.headers = append(r.headers, "\r\n"...)
		return r.headers, r.payload
	}
	return r.headers, r.body
}

func (r *requestBuilder) appendEnvelope(dst []byte, n int64) []byte {
	dst = append(dst, `{"specversion":"1.0","source":"/bench/shop","type":"com.example.order","id":"`...)
	dst = strconv.AppendInt(dst, n, 10)
	if !r.isKeyless {
		dst = strconv.AppendInt(append(dst, `","partitionkey":"order-`...), n%10000, 10)
	}
	dst = append(append(append(dst, `","datacontenttype":"`...), r.contentType...), `",`...)
	return append(append(dst, r.dataMember...), '}')
}
