package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// outputBuffer is a buffer that notifies waiters of each write.
type outputBuffer struct {
	mu      sync.Mutex
	text    bytes.Buffer
	changed chan struct{}
}

func (o *outputBuffer) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
	return o.text.Write(b)
}

func (o *outputBuffer) getSnapshot() (string, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.text.String(), o.changed
}

func (o *outputBuffer) String() string {
	text, _ := o.getSnapshot()
	return text
}

// process is a child process. It is killed when its test ends.
type process struct {
	t               *testing.T
	cmd             *exec.Cmd
	stdout, stderr  outputBuffer
	exited          chan struct{}
	addr, adminAddr string // set only for sink serve
}

func startProcess(t *testing.T, stdin string, args ...string) *process {
	t.Helper()
	return startProcessWithEnv(t, nil, stdin, args...)
}

// startProcessWithEnv starts the binary with env added to the test's environment.
func startProcessWithEnv(t *testing.T, env []string, stdin string, args ...string) *process {
	t.Helper()
	path, err := buildBinary()
	requireNoError(t, err)
	return startProgram(t, path, env, stdin, args...)
}

func startProgram(t *testing.T, path string, env []string, stdin string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(context.Background(), path, args...), exited: make(chan struct{})}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	p.cmd.Env = slices.Concat(os.Environ(), env, []string{"TMPDIR=" + t.TempDir()})
	kafkatest.KillWithParent(p.cmd)
	requireNoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		t.Logf("stderr of sink %s:\n%s", strings.Join(args, " "), log)
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("stderr of sink %s reports a data race or a panic", strings.Join(args, " "))
		}
	})
	return p
}

// startServer starts `sink serve`, and waits until it listens.
func startServer(t *testing.T, stdin string, args ...string) *process {
	t.Helper()
	return startServerWithEnv(t, nil, stdin, args...)
}

func startServerWithEnv(t *testing.T, env []string, stdin string, args ...string) *process {
	t.Helper()
	return startProcessWithEnv(t, env, stdin, slices.Concat(serveArgs, args)...).waitUntilListening()
}

var serveArgs = []string{"serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}

func (p *process) waitUntilListening() *process {
	p.t.Helper()
	addrs := p.waitForLog(` events=(\S+) admin=(\S+)`)
	p.addr, p.adminAddr = addrs[1], addrs[2]
	return p
}

// waitForLog waits until stderr matches pattern, and returns the submatches.
func (p *process) waitForLog(pattern string) []string {
	p.t.Helper()
	return p.waitForOutput(&p.stderr, pattern)
}

func (p *process) waitForOutput(stream *outputBuffer, pattern string) []string {
	p.t.Helper()
	re, deadline := regexp.MustCompile(pattern), time.After(testTimeout)
	for exited := false; ; {
		text, changed := stream.getSnapshot()
		if match := re.FindStringSubmatch(text); match != nil {
			return match
		} else if exited {
			p.t.Fatalf("the process exited without output that matches %q", pattern)
		}
		select {
		case <-changed:
		case <-p.exited:
			exited = true
		case <-deadline:
			p.t.Fatalf("timed out waiting for output that matches %q", pattern)
		}
	}
}

func (p *process) waitForExit() int {
	p.t.Helper()
	receiveWithTimeout(p.t, "the process to exit", p.exited)
	return p.cmd.ProcessState.ExitCode()
}

// kill sends SIGKILL, and waits for the process to exit.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) terminate() { requireNoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM)) }

// stop sends SIGTERM, and asserts that the exit code is 0.
func (p *process) stop() {
	p.t.Helper()
	p.terminate()
	assertEqual(p.t, "exit code after SIGTERM", p.waitForExit(), 0)
}

// getMetric returns the first sample whose name and labels match the pattern, or -1.
func (p *process) getMetric(pattern string) int {
	p.t.Helper()
	return int(p.getMetricValue(pattern))
}

func (p *process) getMetricValue(pattern string) float64 {
	p.t.Helper()
	response, err := http.Get("http://" + p.adminAddr + "/metrics")
	requireNoError(p.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	requireNoError(p.t, err)
	match := regexp.MustCompile(`(?m)^` + pattern + `.* (\S+)$`).FindSubmatch(text)
	if match == nil {
		return -1
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	requireNoError(p.t, err)
	return value
}
