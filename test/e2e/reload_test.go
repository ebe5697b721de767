package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeFile replaces a file atomically, like an editor or a ConfigMap volume.
func writeFile(t *testing.T, name, text string) {
	t.Helper()
	temporary := filepath.Join(filepath.Dir(name), ".saving")
	requireNoError(t, os.WriteFile(temporary, []byte(text), 0o600))
	requireNoError(t, os.Rename(temporary, name))
}

func TestReload(t *testing.T) {
	f := newFixture(t)
	dir := t.TempDir()
	sinkFile, relayFile := filepath.Join(dir, "sink.yaml"), filepath.Join(dir, "relay.yml")
	first, second := newSubscriber(t, respondWith(http.StatusAccepted)), newSubscriber(t, respondWith(http.StatusAccepted))
	writeFile(t, sinkFile, f.newSinkManifest(createTopicSpec))
	p := startServer(t, "", "-f", dir)
	p.post(relayPath, newBinaryRequest(), http.StatusNotFound)

	writeFile(t, relayFile, newRelayManifest(first.URL, ""))
	p.waitForLog("reason=Reloaded sinks=1 relays=1")
	p.post(relayPath, newBinaryRequestWithID("added"), http.StatusAccepted)
	assertEqual(t, "delivered", first.waitForRequest().id, "added")

	writeFile(t, relayFile, newRelayManifest(second.URL, "backoffDelay: 3s"))
	p.waitForLog(`reason=ReloadRejected.*relay.yml:5: Relay default/orders: spec.delivery.backoffDelay: .*write PT3S`)
	p.post(relayPath, newBinaryRequestWithID("invalid edit"), http.StatusAccepted)
	assertEqual(t, "delivered", first.waitForRequest().id, "invalid edit")

	writeFile(t, sinkFile, f.newSinkManifest(createTopicSpec+", contentMode: structured"))
	writeFile(t, relayFile, newRelayManifest(second.URL, ""))
	p.waitForLog("(?s)reason=Reloaded.*reason=Reloaded")
	p.post(relayPath, newBinaryRequestWithID("edited"), http.StatusAccepted)
	assertEqual(t, "delivered", second.waitForRequest().id, "edited")
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
	assertEqual(t, "structured", f.waitForRecords(1)[0].message.IsStructured(), true)
	assertEqual(t, "interruptions of delivery", strings.Count(p.stderr.String(), "reason=OwnershipReleased"), 0)

	requireNoError(t, os.Remove(relayFile))
	p.waitForLog("reason=Reloaded sinks=1 relays=0")
	p.post(relayPath, newBinaryRequest(), http.StatusNotFound)
	assertEqual(t, "records in the removed Relay's queue", f.countRecords(f.queueTopic), 3)

	writeFile(t, sinkFile, "")
	p.waitForLog("reason=ReloadRejected.*no KafkaSink")
	p.post(sinkPath, newBinaryRequest(), http.StatusAccepted)
}

func TestOrphanedBacklogIsReported(t *testing.T) {
	f := newFixture(t)
	manifestPath := filepath.Join(t.TempDir(), "all.yaml")
	subscriber := newSubscriber(t, respondWith(http.StatusInternalServerError))
	relayManifest := newRelayManifest(subscriber.URL, "backoffDelay: PT1H")
	writeFile(t, manifestPath, f.newSinkManifest(createTopicSpec)+relayManifest)
	p := startServer(t, "", "-f", manifestPath)
	p.post(relayPath, newBinaryRequest(), http.StatusAccepted)
	f.waitUntilQueueDrained()

	sinkWithNewTopic := strings.Replace(f.newSinkManifest(createTopicSpec), f.topic, f.topic+"-new", 1)
	writeFile(t, manifestPath, sinkWithNewTopic+relayManifest)
	pattern := fmt.Sprintf(
		`reason=ReloadRejected.*would orphan 1 undelivered events in topics %s.*set spec.topicPrefix to (\S+)`,
		f.queueTopic)
	prefix := p.waitForLog(pattern)[1]

	writeFile(t, manifestPath,
		sinkWithNewTopic+newRelayManifest(subscriber.URL, "backoffDelay: PT1H", "topicPrefix: "+prefix))
	p.waitForLog("reason=Reloaded sinks=1 relays=1")

	writeFile(t, manifestPath, sinkWithNewTopic)
	p.waitForLog("reason=BacklogLeftBehind.*events=1.*" + f.retryTopic)
}
