package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// deadLetterFixture is a running KafkaSink to which tests send dead letters like a Broker.
type deadLetterFixture struct {
	*fixture
	server       *process
	manifestPath string
}

func newDeadLetterFixture(t *testing.T, spec string, relays ...string) *deadLetterFixture {
	f := &deadLetterFixture{fixture: newFixture(t), manifestPath: filepath.Join(t.TempDir(), "sink.yaml")}
	writeFile(t, f.manifestPath,
		f.newSinkManifest("numPartitions: 3, replicationFactor: 1, "+spec)+strings.Join(relays, ""))
	f.server = startServer(t, "", "-f", f.manifestPath)
	return f
}

func newDeadLetterJSON(id any, destination string, statusCode int, errorText string, members ...string) string {
	return newEventJSON(id,
		append(members, fmt.Sprintf(`"knativeerrordest":%q,"knativeerrorcode":%d,"knativeerrordata":%q`,
			destination, statusCode, base64.StdEncoding.EncodeToString([]byte(errorText))))...)
}

// writeDeadLetters writes count dead letters with seven keys and IDs from firstID. It formats errorFormat with the ID.
func (f *deadLetterFixture) writeDeadLetters(firstID, count int, destination, errorFormat string) {
	var deadLetters []string
	for i := firstID; i < firstID+count; i++ {
		deadLetters = append(deadLetters, newDeadLetterJSON(i, destination, 500, fmt.Sprintf(errorFormat, i),
			fmt.Sprintf(`"partitionkey":"k%d","data":{"n":%d}`, i%7, i)))
	}
	f.server.post(sinkPath, newBatchRequest(deadLetters...), http.StatusAccepted)
}

func (f *deadLetterFixture) buildArgs(args ...string) []string {
	return append(append([]string{"dlq"}, args...), "-f", f.manifestPath)
}

func (f *deadLetterFixture) runDLQ(expectedExitCode int, args ...string) (stdout, stderr string) {
	f.t.Helper()
	return runCommand(f.t, expectedExitCode, "", f.buildArgs(args...)...)
}

type cause struct {
	ID, Destination, Pattern string
	Count, Code              int
	First, Last              time.Time
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	requireNoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (f *deadLetterFixture) listCauses() []cause {
	f.t.Helper()
	stdout, _ := f.runDLQ(0, "causes", "-o", "json")
	return decodeJSON[[]cause](f.t, stdout)
}

// listStates returns "id:state" of each dead letter, in order.
func (f *deadLetterFixture) listStates(args ...string) (deadLetters []string) {
	f.t.Helper()
	stdout, _ := f.runDLQ(0, append([]string{"list", "-o", "json"}, args...)...)
	for _, l := range decodeJSON[[]struct{ ID, State string }](f.t, stdout) {
		deadLetters = append(deadLetters, l.ID+":"+l.State)
	}
	return deadLetters
}

func TestCausesAndFilters(t *testing.T) {
	for _, mode := range []string{"binary", "structured"} {
		t.Run(mode, func(t *testing.T) {
			f := newDeadLetterFixture(t, "contentMode: "+mode)
			f.writeDeadLetters(0, 300, "http://orders", "database unavailable (request %08x)")
			f.writeDeadLetters(300, 200, "http://orders", "no customer %d")
			outlier := newDeadLetterJSON("outlier", "http://mail", 404, "", `"deadletterrelay":"shop/mail","size":7`)
			f.server.post(sinkPath, newEnvelopeRequest(strings.Replace(outlier, "/shop", "/other", 1)), http.StatusAccepted)
			f.produce(&kgo.Record{Topic: f.topic, Value: []byte("invalid")})
			f.produce(&kgo.Record{Topic: f.topic, Key: []byte("tombstone")})

			causes := f.listCauses()
			assertEqual(t, "causes", len(causes), 3)
			largest := causes[0]
			assertEqual(t, "largest cause",
				fmt.Sprint(largest.Count, largest.Code, " ", largest.Destination, " ", largest.Pattern),
				"300 500 http://orders database unavailable (request *)")
			table, notices := f.runDLQ(0, "causes", "default/dls")
			assertEqual(t, "lines", strings.Count(table, "\n"), 4)
			assertContains(t, table, causes[1].ID, "no customer *", "com.example.order")
			assertContains(t, notices, "1 record that", "partition 0", "1 tombstone")

			for filter, expected := range map[string]int{
				"--cause=" + causes[1].ID[:6]:                  200,
				"--cause=" + causes[1].ID + "," + causes[2].ID: 201,
				"--relay=shop/mail":                            1,
				"--source=/other":                              1,
				"--id=7":                                       1,
				"--type=none":                                  0,
				"--since=1h":                                   501,
				"--until=1h":                                   0,
				"--since=2999-01-01":                           0,
				"--filter=size > 5":                            1,
				"--filter=partitionkey = 'k0'":                 72,
				"--search=CUSTOMER 49":                         10,
				"--limit=3":                                    3,
			} {
				assertEqual(t, filter, len(f.listStates(filter)), expected)
			}
			for _, invalidFlag := range []string{
				"--cause=", "--cause=xyz", "--since=yesterday", "--filter=a ===", "-o=yaml", "--brokers=a:1",
			} {
				f.runDLQ(2, "list", invalidFlag)
			}
			stdout, _ := runCommand(t, 0, "", "dlq", "causes", "--brokers", broker, "--topic", f.topic)
			assertEqual(t, "by topic", stdout, table)
		})
	}
}

func TestControlCharactersAreEscapedInOutput(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	const injectionPayload = "<script>alert(1)</script>\x1b[2J\x07\u009b\u202e"
	quoted, _ := json.Marshal(injectionPayload)
	deadLetter := newDeadLetterJSON("injection", "", 500, injectionPayload, `"subject":`+string(quoted),
		`"datacontenttype":"text/plain","data":`+string(quoted))
	deadLetter = strings.Replace(deadLetter, `"knativeerrordest":""`, `"knativeerrordest":`+string(quoted), 1)
	f.server.post(sinkPath, newEnvelopeRequest(deadLetter), http.StatusAccepted)
	for _, args := range [][]string{{"causes"}, {"list"}, {"show", "injection"}, {"replay", "--to-origin", "--dry-run"}} {
		stdout, stderr := f.runDLQ(0, args...)
		assertContains(t, stdout, `<script>`, `\x1b[2J`)
		assertNotContains(t, stdout+stderr, "\x1b", "\x07", "\u009b", "\u202e")
	}
}

func TestExportAndSendRoundTripExactly(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	bodies := []string{"{\n  \"a\": 1.10\n}\n", " 1", "\x00\xff", `{"a":1}`}
	for i, body := range bodies {
		r := newBinaryRequestWithID(fmt.Sprint(i), "ce-partitionkey: k", "ce-time: 2027-01-04t03:04:05.120+02:00")
		f.server.post(sinkPath, r.withBody(body), http.StatusAccepted)
	}
	f.server.post(sinkPath, newBinaryRequestWithID("untyped", "ce-partitionkey: k", "content-type"), http.StatusAccepted)
	exported, _ := f.runDLQ(0, "export")
	assertEqual(t, "lines", strings.Count(exported, "\n"), 5)
	runCommand(t, 0, exported, "send", "http://"+f.server.addr+sinkPath, "-")
	records := f.waitForRecords(10)
	for i, r := range records[:5] {
		assertEqual(t, "record", fmt.Sprint(records[5+i].message), fmt.Sprint(r.message))
	}
}

func TestKnativeDeadLettersAreGroupedByCause(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	rawRequests, _ := loadKnativeRequests(t)
	for _, raw := range rawRequests {
		assertEqual(t, "status", f.server.sendRaw(raw).status, http.StatusAccepted)
	}
	var actual []string
	for _, c := range f.listCauses() {
		actual = append(actual, fmt.Sprintf("%d×%d %.28s", c.Count, c.Code, c.Pattern))
	}
	assertContains(t, strings.Join(actual, "\n")+"\n", `×500 {"error":"database unavailab`, "1×404 * page not found",
		"1×500 dispatch error: Post", "1×400 \n", "×0 \n", "1×418 old")
	assertEqual(t, "causes", len(actual), 7)
	preview, _ := f.runDLQ(0, "replay", "--to-origin", "--dry-run") // sends no request
	assertContains(t, preview, "skipped, because they have no knativeerrordest", "to http://old.invalid")
}

func TestDiscardAndRestore(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	f.writeDeadLetters(0, 3, "http://a", "down %d")
	runCommand(t, 1, "n\n", f.buildArgs("discard")...)
	runCommand(t, 1, "", f.buildArgs("discard")...)
	stdout, _ := runCommand(t, 0, "y\n", f.buildArgs("discard", "--id", "1", "--reason", "a test order")...)
	assertEqual(t, "result", stdout, "Discarded 1 of 1.\n")
	assertEqual(t, "unresolved", len(f.listStates()), 2)
	assertContains(t, strings.Join(f.listStates("--all"), " "), "1:discarded")
	f.runDLQ(0, "restore", "--yes")
	assertEqual(t, "unresolved", len(f.listStates()), 3)
	shown, _ := f.runDLQ(0, "show", "dls", "1")
	assertContains(t, shown, "down 1", `{"n":1}`, "discard: a test order", "restore", "@")
	assertEqual(t, "records", f.countRecords(f.topic), 3)
	f.runDLQ(1, "show", "nothing")

	f.deleteTopic(f.topic) // the outcomes refer to the deleted topic
	waitUntil(t, "the topic is recreated", func() bool {
		return f.server.sendRaw(newBinaryRequest().serialize(sinkPath)).status == http.StatusAccepted
	})
	shown, _ = f.runDLQ(0, "show", "e-1")
	assertNotContains(t, shown, "Outcome history")
}

func TestRetentionExpiryIsReported(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1, "retention.ms=7200000")
	p := f.startServer(f.newSinkManifest(""))
	p.post(sinkPath, newEnvelopeRequest(newDeadLetterJSON(1, "http://a", 500, "")), http.StatusAccepted)
	_, stderr := runCommand(t, 0, f.newSinkManifest(""), "dlq", "causes", "-f", "-")
	assertContains(t, stderr, "warning: Kafka may delete 1 of", "the first in 1h5")
	waitUntil(t, "the expiry metric is exported", func() bool {
		return p.getMetric("sink_dead_letter_expiry_timestamp_seconds") > 0
	})
	assertEqual(t, "expiry", int64(p.getMetric("sink_dead_letter_expiry_timestamp_seconds")),
		f.waitForRecords(1)[0].Timestamp.Add(2*time.Hour).Unix())
}

func TestAbortedRecordsAreGaps(t *testing.T) {
	f := newDeadLetterFixture(t, "")
	f.writeDeadLetters(0, 1, "http://a", "down %d")
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.TransactionalID(f.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	requireNoError(t, err)
	defer client.Close()
	for i, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		requireNoError(t, client.BeginTransaction())
		requireNoError(t, client.ProduceSync(t.Context(), &kgo.Record{
			Topic: f.topic, Value: []byte(newEventJSON(fmt.Sprint("t", i))),
			Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(envelopeType)}},
		}).FirstErr())
		requireNoError(t, client.EndTransaction(t.Context(), commit))
	}
	waitUntil(t, "the markers are written", func() bool { return f.countRecords(f.topic) == 7 })
	assertEqual(t, "states", fmt.Sprint(f.listStates()), "[0:unresolved t1:unresolved]")
	_, stderr := f.runDLQ(0, "causes")
	assertContains(t, stderr, "5 offsets with no record")
}
