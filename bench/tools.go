//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/pkg/sink"
)

// commandResult is the result of one run of a command.
type commandResult struct {
	elapsed time.Duration
	memory  float64 // peak anonymous memory in MiB
	output  []byte
}

// measureCommand runs a command on all cores, as on an operator's machine. It discards stdout unless capturesOutput is
// true.
func (b *bench) measureCommand(capturesOutput bool, name string, args ...string) (result commandResult, err error) {
	if name == "sink" {
		name = filepath.Join(b.dir, name)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(b.ctx, "taskset", append([]string{"-c", b.allCores, name}, args...)...)
	cmd.Stderr = &stderr
	if capturesOutput {
		cmd.Stdout = &stdout
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return result, err
	}
	getPeakMemory := (&server{pid: cmd.Process.Pid}).watchMemory()
	if err := cmd.Wait(); err != nil {
		getPeakMemory()
		return result, fmt.Errorf("%s: %w\n%s", args, err, &stderr)
	}
	return commandResult{time.Since(start), getPeakMemory(), stdout.Bytes()}, nil
}

// createDeadLetterTopic creates a topic of 1 KiB dead letters with three causes. Two causes have status 500 and
// variable IDs.
func (b *bench) createDeadLetterTopic(count int, structured bool, destination string) (name string, err error) {
	name = fmt.Sprint("dead-", time.Now().UnixNano())
	if _, err := b.admin.CreateTopic(b.ctx, 12, 1, nil, name); err != nil {
		return "", err
	}
	producer, err := sink.NewProducer(sink.Config{Brokers: []string{b.broker}, Topic: name, Structured: structured,
		Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return "", err
	}
	defer producer.Close(b.ctx)
	random := rand.New(rand.NewPCG(1, 1))
	data := generateOrder(random, 1024)
	return name, producer.SendStream(b.ctx, func(yield func(sink.Message) bool) {
		for i := range count {
			text := []string{
				fmt.Sprintf(`{"error":"database unavailable","request":"%08x-%04x-%04x"}`, random.Uint32(), random.IntN(1<<16),
					random.IntN(1<<16)),
				fmt.Sprintf("customer %d has no address, at %s", random.IntN(1e6), time.Now().Format(time.RFC3339Nano)),
				"404 page not found",
			}[i%3]
			e := cloudevents.NewEvent()
			e.SetID(fmt.Sprint(i))
			e.SetSource("/bench/shop")
			e.SetType("com.example.order")
			e.SetDataContentType("application/json")
			e.SetExtension("partitionkey", fmt.Sprint(i%10000))
			e.SetExtension("knativeerrordest", destination)
			e.SetExtension("knativeerrorcode", []int{500, 500, 404}[i%3])
			e.SetExtension("knativeerrordata", base64.StdEncoding.EncodeToString([]byte(text)))
			e.DataEncoded = data
			if !yield(sink.Event(e)) {
				return
			}
		}
	}, nil)
}

// measureCauses compares `sink dlq causes` with kcat, which only reads the topic.
func (b *bench) measureCauses() error {
	fmt.Println("Grouping dead letters of 1 KiB on 12 partitions")
	fmt.Println("\n| Dead letters | Mode | Causes found | Seconds | Anonymous MiB | kcat, seconds | Ratio |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- |")
	for _, c := range []struct {
		count int
		mode  string
	}{{*backlogSize, "binary"}, {*backlogSize, "structured"}, {10 * *backlogSize, "structured"}} {
		name, err := b.createDeadLetterTopic(c.count, c.mode == "structured", "http://orders")
		if err != nil {
			return err
		}
		var sinkResults, kcatResults []commandResult
		for range *roundCount {
			sinkResult, sinkErr := b.measureCommand(true, "sink", "dlq", "causes", "--brokers", b.broker, "--topic", name)
			kcatResult, kcatErr := b.measureCommand(false, "kcat", "-C", "-e", "-q", "-b", b.broker, "-t", name)
			if err := errors.Join(sinkErr, kcatErr); err != nil {
				return err
			}
			sinkResults, kcatResults = append(sinkResults, sinkResult), append(kcatResults, kcatResult)
		}
		getSeconds := func(t commandResult) float64 { return t.elapsed.Seconds() }
		fmt.Printf("| %d | %s | %d | %.2f | %.0f | %.2f | **%.2fx** |\n", c.count, c.mode,
			bytes.Count(sinkResults[0].output, []byte("\n"))-1,
			getMedianBy(sinkResults, getSeconds), getMedianBy(sinkResults, func(t commandResult) float64 { return t.memory }),
			getMedianBy(kcatResults, getSeconds), getMedianBy(sinkResults, getSeconds)/getMedianBy(kcatResults, getSeconds))
		if _, err := b.admin.DeleteTopic(b.ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// measureTools measures each of the other commands once, and the console's pages.
func (b *bench) measureTools() error {
	var requestCount atomic.Int64
	subscriber, stop, err := startSubscriber(func(*fasthttp.RequestCtx) { requestCount.Add(1) })
	if err != nil {
		return err
	}
	defer stop()
	name, err := b.createDeadLetterTopic(*backlogSize, true, subscriber)
	if err != nil {
		return err
	}
	defer b.admin.DeleteTopic(b.ctx, name) //nolint:errcheck // only to free the disk
	targetFlags, file := []string{"--brokers", b.broker, "--topic", name}, filepath.Join(b.dir, "events.jsonl")
	fmt.Printf("The tools, on %d structured dead letters of 1 KiB\n\n", *backlogSize)
	fmt.Println("| Command | Seconds | Anonymous MiB |\n| --- | --- | --- |")
	if err := b.measureConsolePages(targetFlags); err != nil {
		return err
	}
	for _, command := range []string{
		"export", "list", "list -o json", "list --filter id='7'", "show 7", "discard --yes", "restore --yes",
		"replay --to-origin --yes", "causes",
	} {
		t, err := b.measureCommand(command == "export", "sink",
			slices.Concat([]string{"dlq"}, strings.Fields(command), targetFlags)...)
		if err == nil && command == "export" {
			err = os.WriteFile(file, t.output, 0o600)
		}
		if err != nil {
			return err
		}
		fmt.Printf("| `sink dlq %s` | %.2f | %.0f |\n", command, t.elapsed.Seconds(), t.memory)
	}
	if requestCount.Load() != int64(*backlogSize) {
		return fmt.Errorf("requests of the replay: actual %d, expected %d", requestCount.Load(), *backlogSize)
	}
	s, err := b.startSink("/default/bench", []string{newSinkManifest(topic, b.broker, "structured")})
	if err != nil {
		return err
	}
	defer s.stop()
	t, err := b.measureCommand(false, "sink", "send", s.url, file)
	fmt.Printf("| `sink send`, the export to a KafkaSink | %.2f | %.0f |\n", t.elapsed.Seconds(), t.memory)
	return err
}

func (b *bench) measureConsolePages(targetFlags []string) error {
	console := exec.CommandContext(b.ctx, "taskset",
		append([]string{"-c", b.allCores, filepath.Join(b.dir, "sink"), "console"}, targetFlags...)...)
	stdout, err := console.StdoutPipe()
	if err == nil {
		err = console.Start()
	}
	if err != nil {
		return err
	}
	defer console.Wait()         //nolint:errcheck // the process is killed
	defer console.Process.Kill() //nolint:errcheck
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	base, token, _ := strings.Cut(strings.TrimSpace(line), "#token=")
	for _, page := range [][3]string{
		{"a sink's page", "summary", "{}"}, {"a search", "summary", `{"search":"customer 12"}`},
		{"one event", "letter", `{"at":{"partition":3,"offset":7}}`},
		{"a replay's preview", "plan", `{"action":"replay","toOrigin":true}`},
	} {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, base+"api/"+page[1], strings.NewReader(page[2]))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		start := time.Now()
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("console status for %s: actual %s, expected 200", page[0], response.Status)
		}
		fmt.Printf("| The console: %s | %.2f | |\n", page[0], time.Since(start).Seconds())
	}
	return nil
}
