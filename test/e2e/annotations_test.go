package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"} // indexed by Kafka's codec ID

// generateRandomBytes returns incompressible data.
func generateRandomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestEachCodecAcceptsTheLargestRandomEvent(t *testing.T) {
	for codecID, codec := range codecNames {
		t.Run(codec, func(t *testing.T) {
			f := newFixture(t)
			p := f.startServer(f.newSinkManifest(createTopicSpec, "kafkasink.dev/compression: "+codec,
				"kafkasink.dev/linger: 5ms"))
			data := generateRandomBytes(2 << 20)
			body := p.post(sinkPath, newBinaryRequest().withBody(string(data)), http.StatusRequestEntityTooLarge).body
			sizes := regexp.MustCompile(`has (\d+) bytes.* is (\d+)`).FindStringSubmatch(body)
			size, _ := strconv.Atoi(sizes[1])
			limit, _ := strconv.Atoi(sizes[2])
			largest := string(data[:len(data)-(size-limit)])
			p.post(sinkPath, newBinaryRequest().withBody(largest), http.StatusAccepted)
			r := f.waitForRecords(1)[0]
			assertEqual(t, "codec", int(r.Attrs.CompressionType()), codecID)
			assertSameData(t, "data", string(r.Data), largest)
		})
	}
}

func TestKeyAttributeAndPartitioners(t *testing.T) {
	for annotation, expected := range map[string]string{
		"key-attribute: subject": "[abc@3 abc@3 abc@3 abc@3]", "partitioner: round-robin": "[k@0 k@1 k@2 k@3]",
		`partitioner: "2"`: "[k@2 k@2 k@2 k@2]",
	} {
		t.Run(annotation, func(t *testing.T) {
			f := newFixture(t)
			p := f.startServer(f.newSinkManifest("numPartitions: 4, replicationFactor: 1", "kafkasink.dev/"+annotation))
			actual := make([]string, 4)
			for i := range actual {
				p.post(sinkPath, newBinaryRequestWithID(fmt.Sprint(i), "ce-subject: abc", "ce-partitionkey: k"),
					http.StatusAccepted)
			}
			for _, r := range f.readRecords() {
				i, _ := strconv.Atoi(r.Attributes["id"])
				actual[i] = fmt.Sprintf("%s@%d", r.Key, r.Partition)
			}
			assertEqual(t, "keys and partitions", fmt.Sprint(actual), expected)
		})
	}
}

func TestAddedPartitionIsUsedWithoutARestart(t *testing.T) {
	f := newFixture(t)
	f.createTopic(f.topic, 1)
	p := f.startServer(f.newSinkManifest("", `kafkasink.dev/partitioner: "1"`))
	assertContains(t, p.post(sinkPath, newBinaryRequest(), http.StatusServiceUnavailable).body, "no partition 1")
	p.waitForLog("reason=NotReady.*partitioner")
	_, err := f.admin.UpdatePartitions(t.Context(), 2, f.topic)
	requireNoError(t, err)
	p.waitForLog(`reason=Ready`)
	assertEqual(t, "partition",
		p.post(sinkPath, newBinaryRequest(), http.StatusAccepted).header.Get("Kafka-Partition"), "1")
}

func TestTopicConfig(t *testing.T) {
	f := newFixture(t)
	p := f.startServer(f.newSinkManifest(createTopicSpec,
		`kafkasink.dev/topic-config: "retention.ms=-1, cleanup.policy=compact,delete\nmax.message.bytes = 5000\n"`))
	p.post(sinkPath, newBinaryRequest("ce-partitionkey: k"), http.StatusAccepted)
	configs, err := f.admin.DescribeTopicConfigs(t.Context(), f.topic)
	requireNoError(t, err)
	var settings []string
	for _, c := range configs[0].Configs {
		settings = append(settings, c.Key+"="+c.MaybeValue())
	}
	assertContains(t, " "+strings.Join(settings, " ")+" ", " retention.ms=-1 ", " cleanup.policy=compact,delete ",
		" max.message.bytes=5000 ")
}

func TestPercentEncoding(t *testing.T) {
	f := newFixture(t)
	subscriber := newSubscriber(t, respondWith(http.StatusAccepted))
	const annotation = "kafkasink.dev/header-encoding: percent"
	relay := strings.Replace(newRelayManifest(subscriber.URL, ""), "name: orders",
		"name: orders, annotations: {"+annotation+"}", 1)
	p := f.startServer(f.newSinkManifest(createTopicSpec, annotation), relay)
	encoded := newBinaryRequest(`ce-subject: Euro%20%E2%82%ac%0A100%25`, `ce-quoted: "a \"b\""`)
	p.post(sinkPath, encoded, http.StatusAccepted)
	stored := f.waitForRecords(1)[0].Attributes
	assertEqual(t, "stored", stored["subject"]+stored["quoted"], "Euro €\n100%a \"b\"")
	for i, unencoded := range []string{"50%", "%C0%A0"} {
		p.post(sinkPath, newBinaryRequest("ce-subject: "+unencoded), http.StatusAccepted)
		assertEqual(t, "subject", f.waitForRecords(i + 2)[i+1].Attributes["subject"], unencoded)
	}
	p.post(relayPath, encoded, http.StatusAccepted)
	actual := subscriber.waitForRequest().Headers
	assertEqual(t, "delivered", actual["ce-subject"]+" "+actual["ce-quoted"], "Euro%20%E2%82%AC%0A100%25 a%20%22b%22")
}

func TestInvalidAnnotationsAreErrors(t *testing.T) {
	f := newFixture(t)
	for annotation, expected := range map[string]string{
		"acks: '1'":                                    "not a known annotation",
		"compression: brotli":                          "zstd",
		"linger: '5'":                                  "5ms",
		"key-attribute: Order-ID":                      "attribute's name",
		"partitioner: '-1'":                            "round-robin",
		"partitioner: '1'":                             "0 to 0",
		"header-encoding: url":                         "percent",
		"topic-config: 'retention.ms: 5'":              "name=value",
		"topic-config: 'a=1,a=2'":                      "once",
		"topic-config: 'a=1;b=2'":                      "commas",
		"linger: 1s, kafkasink.dev/write-deadline: 1s": "shorter",
	} {
		p := startProcess(t, f.newSinkManifest(createTopicSpec, "kafkasink.dev/"+annotation), "check", "-f", "-")
		assertEqual(t, annotation, p.waitForExit(), 1)
		assertContains(t, p.stderr.String(), expected)
	}
}
