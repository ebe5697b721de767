//go:build apache && linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/procfs"
)

const memoryLimitMiB = 200

// assertPeakMemory blocks until the process exits. It checks the peak resident set size, which includes the program's
// code.
func (p *process) assertPeakMemory(description string) {
	p.t.Helper()
	// The maximum RSS in rusage is not usable: it includes the test's memory at the time of the fork.
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	requireNoError(p.t, err)
	var peak uint64
	waitUntil(p.t, "the process has exited", func() bool {
		status, err := proc.NewStatus()
		peak = max(peak, status.VmHWM>>20)
		return err != nil || status.VmHWM == 0
	})
	p.t.Logf("peak memory of %s: %d MiB", description, peak)
	if peak == 0 || peak >= memoryLimitMiB {
		p.t.Errorf("peak memory of %s: actual %d MiB, expected under %d", description, peak, memoryLimitMiB)
	}
	assertEqual(p.t, "exit code", p.waitForExit(), 0)
}

func TestManyExtensionsStayWithinTheMemoryLimit(t *testing.T) {
	f := newFixture(t)
	p := startServerWithEnv(t, []string{"GOMEMLIMIT=716MiB"}, f.newSinkManifest(createTopicSpec), "-f", "-")
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	members := newExtensionMembers(1000)[1:]
	for _, r := range []request{
		newStructuredRequest(newExtensionMembers(400_000)), newNumberedBatch(250, func(int) string { return members }),
	} {
		var senders sync.WaitGroup
		for range 21 {
			senders.Go(func() { <-p.postAsync(r) })
		}
		senders.Wait()
	}
	p.terminate()
	p.assertPeakMemory("serve")
}

func TestCompressedTopicsStayWithinTheMemoryLimit(t *testing.T) {
	const eventCount = 1500
	f, manifestPath := newFixture(t), filepath.Join(t.TempDir(), "sink.yaml")
	f.createTopic(f.queueTopic, 4, "retention.ms=-1", "compression.type=zstd", "max.message.bytes=3000000")
	subscriber := newUnstartedSubscriber(t, nil)
	subscriber.Config.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	})
	subscriber.Start()
	manifest := f.newSinkManifest("numPartitions: 12, replicationFactor: 1", "kafkasink.dev/compression: zstd")
	p := f.startServer(manifest, newRelayManifest(subscriber.URL, "", "paused: true"))
	body := strings.Repeat("<line><sku>A-1</sku><count>1</count></line>", 500<<10/43)
	for i := range eventCount {
		r := newBinaryRequestWithID(fmt.Sprint(i), "content-type: application/xml").withBody(body)
		p.post(relayPath, r, http.StatusAccepted)
		p.post(sinkPath, r, http.StatusAccepted)
	}
	p.stop()

	writeFile(t, manifestPath, manifest+newRelayManifest(subscriber.URL, ""))
	p = startServer(t, "", "-f", manifestPath)
	f.waitUntilDrained()
	assertEqual(t, "delivered", p.getMetric("sink_relay_delivered_total"), eventCount)
	p.terminate()
	p.assertPeakMemory("a Relay")
	p = startProcess(t, "", "dlq", "causes", "-f", manifestPath, "-o", "json")
	p.assertPeakMemory("dlq causes")
	assertContains(t, p.stdout.String(), fmt.Sprint(`"count": `, eventCount))
}
