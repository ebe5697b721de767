package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "", "demo")
	assertEqual(t, "exit code", p.waitForExit(), 0)
	for _, pattern := range []string{
		`"order-2" attempt 3.*delivered`, `"order-3" attempt 4.*500`, `deadletterreason +exhausted`, `database unavailable`,
	} {
		p.waitForOutput(&p.stdout, pattern)
	}
	assertEqual(t, "stderr", p.stderr.String(), "")
}

func TestDemoKeepsRunning(t *testing.T) {
	t.Parallel()
	p := startProcess(t, "", "demo", "--keep")
	p.addr = p.waitForOutput(&p.stdout, `curl -i http://([^/]+)`+relayPath+`(?s:.*)kcat `)[1]
	p.post(relayPath, newBinaryRequestWithID("manual"), http.StatusAccepted)
	p.waitForOutput(&p.stdout, `"manual" attempt 1: 202`)
	p.stop()
}

func TestEmbeddedKafkaRunsAnUnmodifiedKnativeManifest(t *testing.T) {
	t.Parallel()
	args := []string{
		"-f", repositoryRoot + "/examples/broker-with-dls.yaml", "--embedded-kafka", filepath.Join(t.TempDir(), "kafka"),
	}
	p := startServer(t, "", args...)
	assertContains(t, p.stderr.String(), "For development only", "Broker default/my-broker: skipped")
	assertEqual(t, "offset",
		p.post("/default/kafka-dls", newBinaryRequest(), http.StatusAccepted).header.Get("Kafka-Offset"), "0")

	check := startProcess(t, "", append([]string{"check", "--connect"}, args...)...)
	assertEqual(t, "exit code of check", check.waitForExit(), 0)
	assertContains(t, check.stdout.String(), "deadletters: 1 partition")

	p.kill()
	p = startServer(t, "", args...)
	response := p.post("/default/kafka-dls", newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "offset after a restart", response.header.Get("Kafka-Offset"), "1")
}

func TestRelayOnEmbeddedKafkaSurvivesARestartAfterATrim(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	manifest, args := f.newSinkManifest("")+newRelayManifest(subscriber.URL, ""), []string{
		"-f", "-", "--embedded-kafka", t.TempDir(),
	}
	for iteration := range 2 {
		p := startServer(t, manifest, args...)
		for i := range 5 {
			p.post(relayPath, newBinaryRequestWithID(fmt.Sprint(iteration, i), "ce-partitionkey: same"), http.StatusAccepted)
		}
		var err error
		f.admin, err = kadm.NewOptClient(kgo.SeedBrokers(p.waitForLog(`Embedded Kafka at (\S+),`)[1]))
		requireNoError(t, err)
		assertEqual(t, "sum of the end offsets", f.countRecords(f.queueTopic), 5*(iteration+1))
		waitUntil(t, "the queue is trimmed", func() bool {
			for _, start := range f.listOffsets(f.admin.ListStartOffsets, f.queueTopic) {
				if start.Offset >= int64(5*iteration+4) {
					return true
				}
			}
			return false
		})
		f.admin.Close()
		p.stop()
	}
	assertEqual(t, "distinct events delivered", len(subscriber.countRequestsByID()), 10)
}

func TestCheckConnectIsReadOnly(t *testing.T) {
	f := newFixture(t)
	p := startProcess(t, f.newSinkManifest(createTopicSpec), "check", "--connect", "-f", "-")
	assertEqual(t, "exit code", p.waitForExit(), 0)
	assertContains(t, p.stdout.String(), f.topic+": missing; serve will create it")

	p = startProcess(t, f.newSinkManifest(""), "check", "--connect", "-f", "-")
	assertEqual(t, "exit code", p.waitForExit(), 1)
	assertContains(t, p.stderr.String(), "does not exist: create it")
}

func TestExitCodesAndStreams(t *testing.T) {
	t.Parallel()
	sample := readFile(t, repositoryRoot+"/examples/kafka-dls.yaml")
	const brokerWithoutSink = "{apiVersion: eventing.knative.dev/v1, kind: Broker, " +
		"metadata: {name: b}, spec: {delivery: {}}}"
	for _, c := range []struct {
		args, stdin    string
		exitCode       int
		stdout, stderr string
	}{
		{"version", "", 0, "sink ", ""},
		{"completion bash", "", 0, "__start_sink", ""},
		{"__complete ser", "", 0, "serve", "Completion ended"},
		{"check -f -", sample, 0, "5, after 3s, 6s, 12s, 24s, 48s (1m33s in total", ""},
		{"check -f -", sample, 0, "group deadletters.default.orders.relay: Describe, Read", ""},
		{"check -f -", brokerWithoutSink, 0, "2 warnings",
			"warning: standard input:1: Broker default/b: spec.delivery: has no dead-letter sink"},
		{"check -f -", strings.Replace(sample, "PT3S", "3s", 1), 1, "", "write PT3S"},
		{"check -f -", "", 1, "", "no resources"},
		{"check -f nowhere.yaml", "", 1, "", "nowhere.yaml: no such file"},
		{"serve -f -", brokerWithoutSink, 1, "", "no KafkaSink"},
		{"serve -f - --listen " + broker, sample, 1, "", "--listen"},
		{"serve", "", 2, "", "-f"},
		{"check --invalid", "", 2, "", "unknown flag"},
		{"demo extra", "", 2, "", "extra"},
		{"invalid", "", 2, "", "unknown command"},
	} {
		p := startProcess(t, c.stdin, strings.Fields(c.args)...)
		assertEqual(t, "exit code of "+c.args, p.waitForExit(), c.exitCode)
		for stream, expected := range map[*outputBuffer]string{&p.stdout: c.stdout, &p.stderr: c.stderr} {
			if actual := stream.String(); !strings.Contains(actual, expected) || expected == "" && actual != "" {
				t.Errorf("%s: actual %q, expected %q", c.args, actual, expected)
			}
		}
	}
}
