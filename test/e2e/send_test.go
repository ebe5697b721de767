package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// runCommand runs the binary until it exits, and fails the test unless it exits with expectedExitCode.
func runCommand(t *testing.T, expectedExitCode int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	p := startProcess(t, stdin, args...)
	if actual := p.waitForExit(); actual != expectedExitCode {
		t.Fatalf("exit code of sink %s: actual %d, expected %d\n%s", strings.Join(args, " "), actual, expectedExitCode,
			p.stdout.String())
	}
	return p.stdout.String(), p.stderr.String()
}

func TestSendReportsRejectedLinesAndKeepsKeyOrder(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 3, "max.message.bytes=10000")
	url := "http://" + f.startServer(f.newSinkManifest("")).addr + sinkPath
	lines := []string{"\ufeff", `{"id":1}`, newEventJSON("large", `"data":"`+strings.Repeat("x", 11000)+`"`), "\x1b[2J"}
	for i := range 600 {
		lines = append(lines, newEventJSON(i, fmt.Sprintf(`"partitionkey":"k%d"`, i%5)))
	}
	stdout, stderr := runCommand(t, 1, strings.Join(lines, "\r\n"), "send", url, "-")
	assertEqual(t, "result", stdout, "Sent 600 events.\n")
	assertContains(t, stderr, `line 2: attribute "id"`, "line 3: 413", "line 4: ", "3 lines not accepted")
	assertNotContains(t, stderr, "\x1b")
	assertKeyOrder(t, f.waitForRecords(600))

	utf16Input, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(newEventJSON("é") + "\r\n")
	requireNoError(t, err)
	runCommand(t, 0, utf16Input, "send", url, "-")
	assertEqual(t, "records", f.countRecords(f.topic), 601)
}

func TestSendRetriesAndStopsAtAnUnavailableDestination(t *testing.T) {
	t.Parallel()
	var requestCount atomic.Int64
	subscriber := newSubscriber(t, func(w http.ResponseWriter, _ subscriberRequest) {
		if requestCount.Add(1) != 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	runCommand(t, 0, "", "send", subscriber.URL, "--type", "t", "--source", "/s", "--data", `{"a":1}`, "--extension",
		"k=v=w", "--token", "abc")
	actual := subscriber.waitForRequest()
	headers := actual.Headers
	assertEqual(t, "request",
		fmt.Sprint(headers["content-type"], headers["ce-k"], headers["authorization"], string(actual.Body)),
		`application/jsonv=wBearer abc{"a":1}`)
	assertEqual(t, "id of the retry", subscriber.waitForRequest().id, actual.id)

	_, stderr := runCommand(t, 1, strings.Repeat(newEventJSON(1)+"\n", 1000), "send", subscriber.URL, "-", "--retry", "0",
		"--concurrency", "1")
	assertContains(t, stderr, "line 1: 503", "does not accept events")
	assertEqual(t, "requests", requestCount.Load(), 3)
	runCommand(t, 2, "", "send", subscriber.URL)
	runCommand(t, 2, "", "send", "localhost:8080", "-")
}
