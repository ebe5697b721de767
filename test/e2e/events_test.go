package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
)

const (
	requiredMembers   = `"specversion":"1.0","id":"e-1","source":"/shop","type":"com.example.order"`
	requiredMembers03 = `"specversion":"0.3","id":"e-1","source":"/shop","type":"com.example.order"`
	jsonTypeMember    = `,"datacontenttype":"application/json"`
	jsonTypeHeader    = "content-type=application/json"
	dataMember        = `,"data":{"n":1}`
	nullValue         = "<null>"
	asEnvelope        = "<structured>"
	envelopeType      = "application/cloudevents+json"
)

func newBinaryRequest(changes ...string) request { return newBinaryRequestWithID("e-1", changes...) }
func newStructuredRequest(members string) request {
	return newEnvelopeRequest("{" + requiredMembers + members + "}")
}

// acceptedInputs lists valid requests with the expected record in each content mode.
var acceptedInputs = []struct {
	name    string
	request request
	// structured has the expected members after the required attributes, or the complete envelope if it starts with a
	// brace.
	structured string
	// value and headers are the expected binary-mode record. Each header is name=value, and adds to or overrides the
	// required ones.
	value   string
	headers []string
}{
	// Data in a binary request.
	{"+json type", newBinaryRequest("content-type: application/vnd.shop+json"),
		`,"datacontenttype":"application/vnd.shop+json"` + dataMember, `{"n":1}`,
		[]string{"content-type=application/vnd.shop+json"}},
	{"untyped text", newBinaryRequest("content-type").withBody("hello"), `,"data_base64":"aGVsbG8="`, "hello", nil},
	{"untyped JSON", newBinaryRequest("content-type"), dataMember, `{"n":1}`, nil},
	{"truncated JSON", newBinaryRequest().withBody(`{"n":`), jsonTypeMember + `,"data_base64":"eyJuIjo="`, `{"n":`,
		[]string{jsonTypeHeader}},
	{"body that would add members", newBinaryRequest().withBody(`1,"id":"other"`),
		jsonTypeMember + `,"data_base64":"MSwiaWQiOiJvdGhlciI="`, `1,"id":"other"`, []string{jsonTypeHeader}},
	{"JSON after a byte order mark", newBinaryRequest().withBody("\ufeff{}"), jsonTypeMember + `,"data_base64":"77u/e30="`,
		"\ufeff{}", []string{jsonTypeHeader}},
	{"JSON that is not UTF-8", newBinaryRequest().withBody("\"\xe9\""), jsonTypeMember + `,"data_base64":"Iuki"`,
		"\"\xe9\"", []string{jsonTypeHeader}},
	{"digits", newBinaryRequest().withBody(`{"big":9007199254740993,"p":1.10}`),
		jsonTypeMember + `,"data":{"big":9007199254740993,"p":1.10}`, `{"big":9007199254740993,"p":1.10}`,
		[]string{jsonTypeHeader}},
	{"spaces and HTML in JSON", newBinaryRequest().withBody(" { \"a\" : \"<&>\" }\n"),
		jsonTypeMember + `,"data":{ "a" : "<&>" }`, " { \"a\" : \"<&>\" }\n", []string{jsonTypeHeader}},
	{"UTF-8 text", newBinaryRequest("content-type: text/plain").withBody("héllo"),
		`,"datacontenttype":"text/plain","data_base64":"aMOpbGxv"`, "héllo", []string{"content-type=text/plain"}},
	{"Latin-1 text", newBinaryRequest("content-type: text/plain; charset=iso-8859-1").withBody("h\xe9"),
		`,"datacontenttype":"text/plain; charset=iso-8859-1","data_base64":"aOk="`, "h\xe9",
		[]string{"content-type=text/plain; charset=iso-8859-1"}},
	{"binary data", newBinaryRequest("content-type: application/octet-stream").withBody("\x00\xff"),
		`,"datacontenttype":"application/octet-stream","data_base64":"AP8="`, "\x00\xff",
		[]string{"content-type=application/octet-stream"}},
	{"multipart form", newBinaryRequest("content-type: multipart/form-data; boundary=x").withBody("--x"),
		`,"datacontenttype":"multipart/form-data; boundary=x","data_base64":"LS14"`, "--x",
		[]string{"content-type=multipart/form-data; boundary=x"}},
	{"no data", newBinaryRequest().withBody(""), jsonTypeMember, nullValue, []string{jsonTypeHeader}},

	// Attributes in headers.
	{"time and source as sent", newBinaryRequest("ce-time: 2027-01-04T03:04:05.120+02:00", "ce-source: /a%20b"),
		`{"specversion":"1.0","id":"e-1","source":"/a%20b","type":"com.example.order"` + jsonTypeMember +
			`,"time":"2027-01-04T03:04:05.120+02:00"` + dataMember + "}",
		`{"n":1}`, []string{jsonTypeHeader, "ce_source=/a%20b", "ce_time=2027-01-04T03:04:05.120+02:00"}},
	{"source that a URL parser rewrites", newBinaryRequest("ce-source: HTTP://Shop/café#"),
		`{"specversion":"1.0","id":"e-1","source":"HTTP://Shop/café#","type":"com.example.order"` + jsonTypeMember +
			dataMember + "}",
		`{"n":1}`, []string{jsonTypeHeader, "ce_source=HTTP://Shop/café#"}},
	{"digits past nanoseconds", newBinaryRequest("ce-time: 2027-01-04T03:04:05.123456789012Z"),
		jsonTypeMember + `,"time":"2027-01-04T03:04:05.123456789012Z"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_time=2027-01-04T03:04:05.123456789012Z"}},
	{"time in year 1", newBinaryRequest("ce-time: 0001-01-01T00:00:00Z"),
		jsonTypeMember + `,"time":"0001-01-01T00:00:00Z"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_time=0001-01-01T00:00:00Z"}},
	{"unparsable dataschema", newBinaryRequest("ce-dataschema: ://%zz"),
		jsonTypeMember + `,"dataschema":"://%zz"` + dataMember, `{"n":1}`, []string{jsonTypeHeader, "ce_dataschema=://%zz"}},
	{"percent sign", newBinaryRequest("ce-subject: 50%"), jsonTypeMember + `,"subject":"50%"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_subject=50%"}},
	{"quotes", newBinaryRequest(`ce-subject: "a"`), jsonTypeMember + `,"subject":"\"a\""` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, `ce_subject="a"`}},
	{"UTF-8 header", newBinaryRequest("ce-subject: café"), jsonTypeMember + `,"subject":"café"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_subject=café"}},
	{"Latin-1 header", newBinaryRequest("ce-subject: caf\xe9"), jsonTypeMember + `,"subject":"café"` + dataMember,
		`{"n":1}`, []string{jsonTypeHeader, "ce_subject=café"}},
	{"empty extension", newBinaryRequest("ce-knativeerrordata:"), jsonTypeMember + `,"knativeerrordata":""` + dataMember,
		`{"n":1}`, []string{jsonTypeHeader, "ce_knativeerrordata="}},
	{"long name", newBinaryRequest("ce-averylongextensionname1: x"),
		jsonTypeMember + `,"averylongextensionname1":"x"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_averylongextensionname1=x"}},
	{"header name in any case", newBinaryRequest("CE-TeNaNt: A"), jsonTypeMember + `,"tenant":"A"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_tenant=A"}},
	{"the same value twice", newBinaryRequest("+ce-id: e-1"), jsonTypeMember + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader}},
	{"type in ce-datacontenttype", newBinaryRequest("content-type", "ce-datacontenttype: application/json"),
		jsonTypeMember + dataMember, `{"n":1}`, []string{jsonTypeHeader}},
	{"other headers are dropped",
		newBinaryRequest("authorization: Bearer secret", "x-request-id: 1", "traceparent: invalid"),
		jsonTypeMember + dataMember, `{"n":1}`, []string{jsonTypeHeader}},

	// Data in an envelope.
	{"untyped data", newStructuredRequest(dataMember), dataMember, `{"n":1}`, []string{jsonTypeHeader}},
	{"+json object", newStructuredRequest(`,"datacontenttype":"application/x+json"` + dataMember),
		`,"datacontenttype":"application/x+json"` + dataMember, `{"n":1}`, []string{"content-type=application/x+json"}},
	{"upper-case JSON type", newStructuredRequest(`,"datacontenttype":"Application/JSON"` + dataMember),
		`,"datacontenttype":"Application/JSON"` + dataMember, `{"n":1}`, []string{"content-type=Application/JSON"}},
	{"text, then its type", newStructuredRequest(`,"data":"hi","datacontenttype":"text/plain"`),
		`,"datacontenttype":"text/plain","data_base64":"aGk="`, "hi", []string{"content-type=text/plain"}},
	{"type, then its text", newStructuredRequest(`,"datacontenttype":"text/plain","data":"hi"`),
		`,"datacontenttype":"text/plain","data_base64":"aGk="`, "hi", []string{"content-type=text/plain"}},
	{"sdk-go's text that is not UTF-8",
		newStructuredRequest(",\"datacontenttype\":\"text/plain\",\"data\":\"\\u0000\xff\\n\""),
		`,"datacontenttype":"text/plain","data_base64":"AP8K"`, "\x00\xff\n", []string{"content-type=text/plain"}},
	{"JSON string", newStructuredRequest(jsonTypeMember + `,"data":"hi"`), jsonTypeMember + `,"data":"hi"`, `"hi"`,
		[]string{jsonTypeHeader}},
	{"null data_base64 after typed data", newStructuredRequest(jsonTypeMember + dataMember + `,"data_base64":null`),
		jsonTypeMember + dataMember, `{"n":1}`, []string{jsonTypeHeader}},
	{"null data_base64 after untyped data", newStructuredRequest(dataMember + `,"data_base64":null`), dataMember,
		`{"n":1}`, []string{jsonTypeHeader}},
	{"space before base64", newStructuredRequest(`,"data_base64": "AP8="`), `,"data_base64":"AP8="`, "\x00\xff", nil},
	{"escaped slash in base64", newStructuredRequest(`,"data_base64":"\/\/8="`), `,"data_base64":"//8="`, "\xff\xff", nil},
	{"JSON in base64, as sdk-go sends bytes", newStructuredRequest(jsonTypeMember + `,"data_base64":"eyJuIjoxfQ=="`),
		jsonTypeMember + dataMember, `{"n":1}`, []string{jsonTypeHeader}},
	{"untyped base64 implies no type", newStructuredRequest(`,"data_base64":"eyJuIjoxfQ=="`),
		`,"data_base64":"eyJuIjoxfQ=="`, `{"n":1}`, nil},
	{"null datacontenttype", newStructuredRequest(`,"datacontenttype":null` + dataMember), dataMember, `{"n":1}`,
		[]string{jsonTypeHeader}},
	{"null JSON data", newStructuredRequest(`,"data":null`), `,"data":null`, "null", []string{jsonTypeHeader}},
	{"null text data", newStructuredRequest(`,"datacontenttype":"text/plain","data":null`),
		`,"datacontenttype":"text/plain","data":null`, nullValue, []string{"content-type=text/plain"}},
	{"empty text data", newStructuredRequest(`,"datacontenttype":"text/plain","data":""`),
		`,"datacontenttype":"text/plain","data_base64":""`, "", []string{"content-type=text/plain"}},
	{"number beyond float64", newStructuredRequest(`,"data":[1e400,1.10]`), `,"data":[1e400,1.10]`, "[1e400,1.10]",
		[]string{jsonTypeHeader}},
	{"an event as data", newStructuredRequest(`,"datacontenttype":"` + envelopeType + `"` + dataMember),
		`,"datacontenttype":"` + envelopeType + `"` + dataMember, asEnvelope, nil},

	// Attributes in an envelope, and the envelope itself.
	{"null, number and boolean", newStructuredRequest(`,"subject":null,"count":5,"ok":true`), `,"count":5,"ok":true`,
		nullValue, []string{"ce_count=5", "ce_ok=true"}},
	{"leap second in lower case", newStructuredRequest(`,"time":"2016-12-31t23:59:60z"`), `,"time":"2016-12-31t23:59:60z"`,
		nullValue, []string{"ce_time=2016-12-31t23:59:60z"}},
	{"control characters", newStructuredRequest(`,"note":"a\nb\r\u0000"`), `,"note":"a\nb\r\u0000"`, nullValue,
		[]string{"ce_note=a\nb\r\x00"}},
	{"object extension", newStructuredRequest(`,"meta":{"a": 1}`), `,"meta":"{\"a\":1}"`, nullValue,
		[]string{`ce_meta={"a":1}`}},
	{"upstream's order", newEnvelopeRequest(`{"data":1,"z":"z","subject":"s","datacontenttype":"application/json",` +
		requiredMembers + "}"), jsonTypeMember + `,"subject":"s","z":"z","data":1`, "1",
		[]string{jsonTypeHeader, "ce_subject=s", "ce_z=z"}},
	{"media type in any case",
		request{[]string{"content-type: Application/CloudEvents+JSON; charset=UTF-8"}, "{" + requiredMembers + "}"},
		"", nullValue, nil},
	{"byte order mark", newEnvelopeRequest("\ufeff{" + requiredMembers + "}"), "", nullValue, nil},

	// Forms that upstream's Java SDK accepts.
	{"time without seconds", newBinaryRequest("ce-time: 2020-09-29T10:15Z"),
		jsonTypeMember + `,"time":"2020-09-29T10:15:00Z"` + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader, "ce_time=2020-09-29T10:15:00Z"}},
	{"offset in hours", newStructuredRequest(`,"time":"2020-09-29T10:15:01.+02"`), `,"time":"2020-09-29T10:15:01+02:00"`,
		nullValue, []string{"ce_time=2020-09-29T10:15:01+02:00"}},
	{"offset with seconds", newStructuredRequest(`,"time":"2020-09-29T10:15:01.5+02:00:30"`),
		`,"time":"2020-09-29T08:14:31.5Z"`, nullValue, []string{"ce_time=2020-09-29T08:14:31.5Z"}},
	{"two content types",
		newBinaryRequest("content-type: application/json; charset=UTF-8", "ce-datacontenttype: application/json"),
		jsonTypeMember + dataMember, `{"n":1}`, []string{jsonTypeHeader}},
	{"header without a name", newBinaryRequest("ce-: x"), jsonTypeMember + dataMember, `{"n":1}`,
		[]string{jsonTypeHeader}},
	{"half of a surrogate pair", newStructuredRequest(`,"subject":"a\ud83d"`), ",\"subject\":\"a\ufffd\"", nullValue,
		[]string{"ce_subject=a\ufffd"}},
	{"concatenated base64", newStructuredRequest(`,"data_base64":" AA==/w== "`), `,"data_base64":"AP8="`, "\x00\xff", nil},
	{"terminated C string", newEnvelopeRequest("{" + requiredMembers + "}\x00"), "", nullValue, nil},
	{"0.3 with an identity encoding",
		newEnvelopeRequest(`{"datacontentencoding":"8bit","data":1,` + requiredMembers03 + "}"),
		"{" + requiredMembers03 + `,"data":1}`, "1", []string{"ce_specversion=0.3", jsonTypeHeader}},

	// Version 0.3 is preserved.
	{"0.3 in binary mode",
		newBinaryRequest("ce-specversion: 0.3", "ce-schemaurl: /s", "content-type: text/plain").withBody("hi"),
		"{" + requiredMembers03 +
			`,"datacontenttype":"text/plain","schemaurl":"/s","datacontentencoding":"base64","data":"aGk="}`,
		"hi", []string{"ce_specversion=0.3", "ce_schemaurl=/s", "content-type=text/plain"}},
	{"0.3 with base64", newEnvelopeRequest(`{"datacontentencoding":"base64","data":"AP8=",` + requiredMembers03 + "}"),
		"{" + requiredMembers03 + `,"datacontentencoding":"base64","data":"AP8="}`, "\x00\xff",
		[]string{"ce_specversion=0.3"}},
}

// rejectedInputs lists requests that are rejected with 400, and the texts that the response must contain.
var rejectedInputs = []struct {
	request       request
	expectedTexts []string
}{
	{newBinaryRequest("ce-tenant-id: x"), []string{`"tenant-id"`, "lower-case letters"}},
	{newBinaryRequest("ce-id"), []string{`"id"`, "missing"}},
	{newBinaryRequest("ce-id:"), []string{`"id"`, "empty"}},
	{newBinaryRequest("ce-source"), []string{`"source"`}},
	{newBinaryRequest("ce-type"), []string{`"type"`}},
	{newBinaryRequest("ce-specversion"), []string{`"specversion"`}},
	{newBinaryRequest("ce-specversion: 2.0"), []string{`"specversion"`, "1.0 or 0.3"}},
	{newBinaryRequest("+ce-id: other"), []string{`"id"`, "twice"}},
	{newBinaryRequest("ce-data: x"), []string{`"data"`, "reserved"}},
	{newBinaryRequest("ce-time: yesterday"), []string{`"time"`, "RFC 3339"}},
	{newBinaryRequest("ce-time: 2027-02-30T00:00:00Z"), []string{`"time"`}},
	{newBinaryRequest("content-encoding: br"), []string{"Content-Encoding"}},
	{newStructuredRequest(`,"data":1,"data_base64":"AA=="`), []string{`"data"`, `"data_base64"`}},
	{newStructuredRequest(`,"data":1,"data":2`), []string{`"data"`, "twice"}},
	{newStructuredRequest(`,"id":"other"`), []string{`"id"`, "twice"}},
	{newStructuredRequest(`,"ratio":1.9`), []string{`"ratio"`, "32-bit integer"}},
	{newStructuredRequest(`,"big":2147483648`), []string{`"big"`, "32-bit integer"}},
	{newStructuredRequest(`,"Data":1`), []string{`"Data"`, "lower-case"}},
	{newStructuredRequest(`,"tenant":"a","Tenant":"b"`), []string{`"Tenant"`}},
	{newStructuredRequest(`,"a-b":"x"`), []string{`"a-b"`}},
	{newStructuredRequest(`,"":"x"` + dataMember), []string{`name ""`}},
	{newStructuredRequest(`,"subject":5`), []string{`"subject"`, "string"}},
	{newStructuredRequest(`,"data_base64":1`), []string{`"data_base64"`}},
	{newStructuredRequest(`,"data_base64":"!"`), []string{`"data_base64"`}},
	{newStructuredRequest(`,"data":` + strings.Repeat("[", 20000)), []string{"depth"}},
	{newEnvelopeRequest(`{"datacontentencoding":"",` + requiredMembers03 + "}"), []string{`"datacontentencoding"`}},
	{newEnvelopeRequest("{" + requiredMembers03 + `,"datacontentencoding":"base64","data":1}`),
		[]string{`"data"`, "base64"}},
	{newEnvelopeRequest(`{"specversion":"1.0"}`), []string{`"id"`}},
	{newEnvelopeRequest("{" + requiredMembers), []string{"not valid JSON"}},
	{newEnvelopeRequest("{" + requiredMembers + "} trailing text"), []string{"after the event"}},
	{newEnvelopeRequest("null"), []string{"JSON object"}},
	{newEnvelopeRequest(""), []string{"JSON object"}},
	{request{[]string{"content-type: application/cloudevents+avro"}, "x"}, []string{"cloudevents+avro", "not supported"}},
}

func TestEdgeCaseEvents(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"structured", "binary"} {
		t.Run(mode, func(t *testing.T) {
			f := newFixture(t)
			p := f.startServer(f.newSinkManifest(createTopicSpec + ", contentMode: " + mode))
			for _, c := range rejectedInputs {
				assertContains(t, p.post(sinkPath, c.request, http.StatusBadRequest).body, c.expectedTexts...)
			}
			for _, c := range acceptedInputs {
				if response := p.sendRaw(c.request.serialize(sinkPath)); response.status != http.StatusAccepted {
					t.Fatalf("%s: actual %d %q, expected 202", c.name, response.status, response.body)
				}
			}
			records := f.readRecords()
			assertEqual(t, "records", len(records), len(acceptedInputs))
			for i, c := range acceptedInputs {
				value, headers := getExpectedRecord(c.structured, c.value, c.headers, mode)
				actual := string(records[i].Value)
				if records[i].Value == nil {
					actual = nullValue
				}
				if actual != value || !maps.Equal(records[i].message.Headers, headers) {
					t.Errorf("%s:\nactual   %s %q\nexpected %s %q", c.name, actual, records[i].message.Headers, value, headers)
				}
			}
		})
	}
}

// getExpectedRecord expands the fields of an entry of acceptedInputs for a content mode.
func getExpectedRecord(
	structured, binaryValue string, binaryHeaders []string, mode string,
) (value string, headers map[string]string) {
	if mode == "binary" && binaryValue != asEnvelope {
		headers = map[string]string{
			"ce_specversion": "1.0", "ce_id": "e-1", "ce_source": "/shop", "ce_type": "com.example.order",
		}
		for _, header := range binaryHeaders {
			name, value, _ := strings.Cut(header, "=")
			headers[name] = value
		}
		return binaryValue, headers
	}
	if !strings.HasPrefix(structured, "{") {
		structured = "{" + requiredMembers + structured + "}"
	}
	return structured, map[string]string{"content-type": envelopeType}
}

// The expected record is the one that upstream writes for this request.
func TestReferenceRecord(t *testing.T) {
	f := newFixture(t)
	example := readFile(t, repositoryRoot+"/examples/kafka-dls.yaml")
	manifest := strings.NewReplacer("127.0.0.1:9092", broker, "deadletters", f.topic).Replace(example)
	response := f.startServer(manifest).post("/default/kafka-dls", request{[]string{
		"ce-specversion: 1.0", "ce-id: 4711", "ce-source: /my/curl/command", "ce-type: demo",
		"ce-smartevent: super-duper-event-extension", "content-type: application/json",
	}, `{"message":"Hallo World"}`}, http.StatusAccepted)

	r := f.waitForRecords(1)[0]
	assertEqual(t, "value", string(r.Value), `{"specversion":"1.0","id":"4711","source":"/my/curl/command","type":"demo",`+
		`"datacontenttype":"application/json","smartevent":"super-duper-event-extension",`+
		`"data":{"message":"Hallo World"}}`)
	assertEqual(t, "headers", fmt.Sprint(r.message.Headers), "map[content-type:application/cloudevents+json]")
	if r.Key != nil {
		t.Errorf("key: actual %q, expected null", r.Key)
	}
	assertEqual(t, "body of the 202", response.body, "")
	assertEqual(t, "position", response.header.Get("Kafka-Partition")+"@"+response.header.Get("Kafka-Offset"),
		fmt.Sprint(r.Partition, "@", r.Offset))
	assertEqual(t, "partitions", len(f.listOffsets(f.admin.ListEndOffsets, f.topic)), 12)
}
