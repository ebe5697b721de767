package eventtest

import (
	"strconv"

	"pgregory.net/rapid"
)

var (
	textGenerator = rapid.OneOf(
		rapid.StringN(1, 20, -1),
		rapid.StringMatching(`[!-~]{1,20}`),
		rapid.StringMatching(`[!-~]{1,8} [éü世😀]{1,4}`),
		rapid.SampledFrom([]string{"50%", "/a%20b", "HTTP://Shop/café#", `"quoted"`, `back\slash`, "<&>", "null"}),
	)
	timeGenerator = rapid.SampledFrom([]string{
		"2027-01-04T03:04:05.120+02:00", "2016-12-31t23:59:60z", "0001-01-01T00:00:00Z",
		"2027-01-04T03:04:05.1234567890123-00:00",
	})
	contentTypeGenerator = rapid.SampledFrom([]string{
		"application/json", "Application/JSON; charset=utf-8", "application/vnd.api+json", "text/json",
		"text/plain; charset=iso-8859-1", "application/xml", "application/octet-stream", "multipart/form-data; boundary=x",
	})
	dataGenerator = rapid.OneOf(
		rapid.SliceOfN(rapid.Byte(), 0, 200),
		rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
		rapid.Map(rapid.StringMatching(
			`[ \n]?(\{"a": ?(1\.10|1e400|9007199254740993|null), ?"a":"(\\u00e9|\\ud800|\\/|<é>)"\}|`+
				`\[\]|"text"|null|-0|1,"id":"other"|\{"n":)[ \n]?`,
		), func(s string) []byte { return []byte(s) }),
	)
)

// EventGenerator generates valid events, including many edge cases.
var EventGenerator = rapid.Custom(func(t *rapid.T) Event {
	e := Event{
		Attributes: map[string]string{"specversion": "1.0"}, IsUnquoted: map[string]bool{},
		Data: dataGenerator.Draw(t, "data"),
	}
	for _, name := range []string{"id", "source", "type"} {
		e.Attributes[name] = textGenerator.Draw(t, name)
	}
	for _, optional := range []struct {
		name   string
		values *rapid.Generator[string]
	}{
		{"subject", textGenerator}, {"dataschema", textGenerator}, {"partitionkey", textGenerator}, {"time", timeGenerator},
		{"datacontenttype", contentTypeGenerator},
	} {
		if rapid.IntRange(0, 2).Draw(t, "has "+optional.name) > 0 {
			e.Attributes[optional.name] = optional.values.Draw(t, optional.name)
		}
	}
	extensionNames := rapid.SliceOfNDistinct(rapid.StringMatching(`x[a-z0-9]{0,24}`), 0, 4, rapid.ID)
	for _, name := range extensionNames.Draw(t, "extensions") {
		switch rapid.IntRange(0, 3).Draw(t, "kind") {
		case 0:
			e.Attributes[name], e.IsUnquoted[name] = strconv.Itoa(int(rapid.Int32().Draw(t, name))), true
		case 1:
			e.Attributes[name], e.IsUnquoted[name] = strconv.FormatBool(rapid.Bool().Draw(t, name)), true
		default:
			e.Attributes[name] = rapid.OneOf(textGenerator, rapid.Just("")).Draw(t, name)
		}
	}
	return e
})
