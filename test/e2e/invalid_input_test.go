package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

func TestInvalidDeadLetterIsStoredAsUndecodable(t *testing.T) {
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	f := newDeadLetterFixture(t, "", newRelayManifest(subscriber.URL, ""))
	binaryMode := newBinaryRequest("ce-tenant-id: x", "ce-knativeerrordest: http://orders", "ce-knativeerrorcode: 500",
		"authorization: Bearer "+secretValue)
	structuredMode := newEnvelopeRequest(newDeadLetterJSON("e-1", "http://orders", 500, "", `"tenant-id":"x"`))
	pendingBodyCounts := map[string]int{}
	for _, path := range []string{sinkPath, relayPath} {
		for _, r := range []request{binaryMode, structuredMode} {
			f.server.post(path, r, http.StatusAccepted)
			pendingBodyCounts[r.body]++
		}
	}
	f.waitUntilDrained()
	for _, r := range f.waitForRecords(4) {
		attributes := r.Attributes
		assertEqual(t, "attributes", fmt.Sprintln(attributes["type"], attributes["deadletterreason"],
			attributes["knativeerrordest"], attributes["knativeerrorcode"]),
			"dev.kafkasink.undecodable undecodable http://orders 500\n")
		assertContains(t, attributes["decodeerror"], `"tenant-id"`)
		var headers strings.Builder
		for _, header := range decodeJSON[[]struct{ Key, Value []byte }](t, attributes["recordheaders"]) {
			fmt.Fprintf(&headers, "%s: %s\n", strings.ToLower(string(header.Key)), header.Value)
		}
		pendingBodyCounts[string(r.Data)]--
		if string(r.Data) == binaryMode.body {
			assertContains(t, headers.String(), "ce-tenant-id: x\n", "ce-id: e-1\n")
		}
		assertNotContains(t, headers.String(), secretValue)
	}
	assertEqual(t, "bodies that are not stored",
		fmt.Sprint(pendingBodyCounts[binaryMode.body], pendingBodyCounts[structuredMode.body]), "0 0")
	assertEqual(t, "requests to the subscriber", len(subscriber.requests), 0)
	assertEqual(t, "listed", len(f.listStates()), 4)
}

// newExtensionMembers returns count JSON members, each with a leading comma.
func newExtensionMembers(count int) string {
	var members strings.Builder
	for i := range count {
		fmt.Fprintf(&members, `,"x%s":0`, strconv.FormatInt(int64(i), 36))
	}
	return members.String()
}

func TestExtensionLimits(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec))
	p.post(sinkPath, newStructuredRequest(newExtensionMembers(1000)), http.StatusAccepted)
	oversized := newStructuredRequest(newExtensionMembers(1001))
	assertContains(t, p.post(sinkPath, oversized, http.StatusRequestEntityTooLarge).body, "the limit is 1000")
	members := newExtensionMembers(1000)[1:]
	oversized = newNumberedBatch(251, func(int) string { return members })
	assertContains(t, p.post(sinkPath, oversized, http.StatusRequestEntityTooLarge).body, "250000")
	assertEqual(t, "records", f.countRecords(f.topic), 1)
}

func TestRelayCycleIsRejected(t *testing.T) {
	t.Parallel()
	newRelay := func(name, destinations string) string {
		manifest := strings.Replace(newRelayManifest("", ""), `subscriber: {uri: ""}`, destinations, 1)
		return strings.Replace(manifest, "name: orders", "name: "+name, 1)
	}
	const ref = "{ref: {apiVersion: kafkasink.dev/v1alpha1, kind: Relay, name: %s}}"
	sink := (&fixture{topic: "events", broker: broker}).newSinkManifest("")
	chain := sink + newRelay("a", "subscriber: "+fmt.Sprintf(ref, "b")) + newRelay("b",
		"subscriber: "+fmt.Sprintf(ref, "c"))
	runCommand(t, 0, chain+newRelay("c", `subscriber: {uri: "http://orders"}`), "check", "-f", "-")
	for _, destinations := range []string{"subscriber: ", `subscriber: {uri: "http://orders"}, reply: `} {
		_, stderr := runCommand(t, 1, chain+newRelay("c", destinations+fmt.Sprintf(ref, "a")), "check", "-f", "-")
		assertContains(t, stderr, "default/a -> default/b -> default/c -> default/a")
	}
	addresses, err := kafkatest.FindFreeAddrs(1)
	requireNoError(t, err)
	manifest := sink + newRelayManifest("http://"+addresses[0]+relayPath, "")
	_, stderr := runCommand(t, 1, manifest, "serve", "-f", "-", "--listen", addresses[0], "--admin-listen", "127.0.0.1:0")
	assertContains(t, stderr, "default/orders -> default/orders")
}

func TestSendReadsArraysAndPrettyPrintedEvents(t *testing.T) {
	t.Parallel()
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	indent := strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}\n").Replace
	first, second := newEventJSON(1), newEventJSON(2)
	for name, input := range map[string]string{
		"array on one line":    "[" + first + "," + second + "]",
		"pretty-printed array": "\ufeff\r\n[\r\n" + indent(first) + ",\r\n" + indent(second) + "]\r\n",
		"pretty-printed":       indent(first) + indent(second),
		"two arrays":           "[" + first + "]\n[" + second + "]\n",
	} {
		runCommand(t, 0, input, "send", subscriber.URL, "-")
		assertEqual(t, name, fmt.Sprint(subscriber.countRequestsByID()), "map[1:1 2:1]")
	}
	for input, expected := range map[string]string{
		"[\n{\"id\":\"x\"},\n" + second + "]":                    "line 2: the required attribute",
		"[\n" + second + ",\n{\"id\" 1}]":                        "line 3: not valid JSON",
		"[\n" + second + ",\n":                                   "not valid JSON",
		first[:len(first)-1] + "\n" + second:                     "line 1: not valid JSON",
		"[" + second + `,"` + strings.Repeat("x", 17<<20) + `"]`: "over the limit of 16 MiB",
	} {
		_, stderr := runCommand(t, 1, input, "send", subscriber.URL, "-")
		assertContains(t, stderr, expected)
		assertEqual(t, expected, fmt.Sprint(subscriber.countRequestsByID()), "map[2:1]")
	}
}
