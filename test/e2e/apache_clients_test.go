//go:build apache

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/pkg/sink"
)

// The tests in apache_*_test.go need Apache Kafka, Java and kcat.

func runTool(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return string(stdout)
}

func runJava(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	classPath, err := kafkatest.DownloadApache(t.Context())
	requireNoError(t, err)
	return runTool(t, stdin, "java", append([]string{"-XX:TieredStopAtLevel=1", "-cp", classPath}, args...)...)
}

func (f *fixture) runKcat(args ...string) string {
	return runTool(f.t, "", "kcat", append([]string{"-C", "-e", "-q", "-b", broker, "-t", f.topic}, args...)...)
}

func TestKcatReadsEachCodec(t *testing.T) {
	f := newFixture(t)
	for _, codec := range codecNames {
		p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/compression: "+codec))
		p.post(sinkPath, newBinaryRequest().withBody(strings.Repeat(codec, 1000)), http.StatusAccepted)
	}
	for i, value := range strings.Fields(f.runKcat()) {
		assertSameData(t, codecNames[i], value, strings.Repeat(codecNames[i], 1000))
		assertEqual(t, "codec", int(f.readRecords()[i].Attrs.CompressionType()), i)
	}
	assertEqual(t, "records", len(strings.Fields(f.runKcat())), len(codecNames))
}

func TestPartitionsMatchTheJavaProducer(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 7)
	p := f.startServer(f.newSinkManifest(""))
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	_, err := f.admin.UpdatePartitions(t.Context(), 12, f.topic)
	requireNoError(t, err)
	waitUntil(t, "added partitions are used", func() bool { // "abc" is on partition 3 of 12, and 4 of 7
		response := p.post(sinkPath, newBinaryRequest("ce-partitionkey: abc"), http.StatusAccepted)
		return response.header.Get("Kafka-Partition") == "3"
	})

	var keys, events []string
	for i := range 10000 {
		keys = append(keys, fmt.Sprint(strings.Repeat([]string{"k", "é", "語"}[i%3], i%11), i))
		events = append(events, newEventJSON(i, `"partitionkey":"`+keys[i]+`"`))
	}
	p.post(sinkPath, newBatchRequest(events...), http.StatusAccepted)
	actualPartitions := map[string]int32{}
	for _, r := range f.readRecords() {
		actualPartitions[string(r.Key)] = r.Partition
	}
	expectedPartitions := strings.Fields(runJava(t, strings.Join(keys, "\n"), "testdata/Peer.java", "produce",
		broker, f.topic))
	assertEqual(t, "keys", len(expectedPartitions), len(keys))
	for i, partition := range expectedPartitions {
		assertEqual(t, keys[i], fmt.Sprint(actualPartitions[keys[i]]), partition)
	}
}

func TestJavaReadsBothModes(t *testing.T) {
	f := newFixture(t)
	for _, mode := range []string{"binary", "structured"} {
		p := f.startServer(f.newSinkManifest(createTopicSpec + ", contentMode: " + mode))
		extraHeaders := []string{"ce-time: 2027-01-04T12:00:01+02:00", "ce-tenant: acme"}
		p.post(sinkPath, newBinaryRequestWithID("json", extraHeaders...), http.StatusAccepted)
		image := newBinaryRequestWithID("bytes", append(extraHeaders, "content-type: image/png")...)
		p.post(sinkPath, image.withBody("\x00\xff"), http.StatusAccepted)
	}
	assertEqual(t, "the CloudEvents SDK", runJava(t, "", "testdata/Peer.java", "read", broker, f.topic), strings.Repeat(
		"json /shop com.example.order application/json 2027-01-04T12:00:01+02:00 acme eyJuIjoxfQ==\n"+
			"bytes /shop com.example.order image/png 2027-01-04T12:00:01+02:00 acme AP8=\n", 2))
	assertContains(t, runJava(t, "", "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", broker,
		"--topic", f.topic,
		"--partition", "0", "--offset", "earliest", "--max-messages", "4", "--formatter-property", "print.headers=true"),
		"ce_id:json,", "ce_tenant:acme\t{\"n\":1}",
		"content-type:application/cloudevents+json\t{\"specversion\":\"1.0\",\"id\":\"bytes\"")
}

// cancelAfterWriteContext is cancelled after a transaction's records are written and before its commit.
type cancelAfterWriteContext struct {
	context.Context
	fixture *fixture
}

func (c cancelAfterWriteContext) Err() error {
	if c.fixture.countRecords(c.fixture.topic) > 0 {
		return context.Canceled
	}
	return nil
}

func TestAbortedTransactionIsInvisibleToReadCommitted(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1)
	config := sink.Config{Brokers: []string{broker}, Topic: f.topic, TransactionalID: f.topic}
	newProducer := func() *sink.Producer {
		p, err := sink.NewProducer(config)
		requireNoError(t, err)
		t.Cleanup(func() { _ = p.Close(context.Background()) })
		return p
	}
	p := newProducer()
	_, err := p.Send(t.Context(), sink.Record(nil, nil).Timestamp(time.Now().Add(2*time.Hour)))
	assertErrorIs(t, "timestamp beyond Kafka's default limit", err, sink.ErrFatal)
	_, err = p.SendAtomic(cancelAfterWriteContext{context.Background(), f}, sink.Record(nil, []byte("aborted")))
	assertErrorIs(t, "aborted transaction", err, sink.ErrNotWritten)
	_, err = p.SendAtomic(t.Context(), sink.Record(nil, []byte("one")), sink.Record(nil, []byte("two")))
	requireNoError(t, err)
	waitUntil(t, "the commit is visible", func() bool {
		return f.runKcat("-X", "isolation.level=read_committed") == "one\ntwo\n"
	})
	assertEqual(t, "uncommitted", f.runKcat("-X", "isolation.level=read_uncommitted"), "aborted\none\ntwo\n")

	_, err = newProducer().SendAtomic(t.Context(), sink.Record(nil, nil))
	requireNoError(t, err)
	_, err = p.SendAtomic(t.Context(), sink.Record(nil, nil))
	assertErrorIs(t, "fenced producer", err, sink.ErrFatal)
}

func assertErrorIs(t *testing.T, description string, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Errorf("%s: actual error %v, expected %v", description, actual, expected)
	}
}
