//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
	"github.com/kafkasink-dev/sink/internal/wait"
)

// server is a process under test.
type server struct {
	name, url, tlsURL, adminAddr string
	pid                          int // 0 if unknown
	startedAt                    time.Time
	stop                         func()
}

func newSinkManifest(name, broker, mode string) string {
	return fmt.Sprintf(`{apiVersion: eventing.knative.dev/v1alpha1, kind: KafkaSink, metadata: {name: %s},
  spec: {topic: %[1]s, contentMode: %s, bootstrapServers: ["%s"]}}`, name, mode, broker)
}

// startSink serves the manifests, and returns a server whose URL has the given path.
func (b *bench) startSink(path string, manifests []string, flags ...string) (*server, error) {
	return b.startListeningProcess("sink", path, strings.Join(manifests, "\n---\n"), func(addrs []string) []string {
		return append([]string{"serve", "-f", "-", "--listen", addrs[0], "--admin-listen", addrs[1]}, flags...)
	})
}

// startComparison returns the server to compare with. If -baseline is set, it calls startSink.
func (b *bench) startComparison(broker string, startSink func() (*server, error)) (s *server, err error) {
	if *baselineSource == "" {
		return b.startOther(broker)
	}
	err = b.useBaseline(func() error {
		s, err = startSink()
		if err == nil {
			s.name = baselineDirectory
		}
		return err
	})
	return s, err
}

// startOther starts the reference implementation or -command, or else returns the server at -url.
func (b *bench) startOther(broker string) (*server, error) {
	if *otherURL == "" {
		return b.startListeningProcess("plain", "/", "", func(addrs []string) []string {
			return []string{addrs[0], broker, topic}
		})
	}
	s := &server{name: "other", pid: *otherPID, stop: func() {}}
	if *otherCommand != "" {
		var err error
		if s, err = b.startProcess("other", b.newPinnedCommand(*otherCommand, broker)); err != nil {
			return nil, err
		}
	}
	s.url, s.tlsURL = *otherURL, *otherTLSURL
	for isBeforeDeadline := limitDuration(time.Minute); ; {
		if _, err := newDefaultLoad(s.url, 1).run(b.ctx, limitCount(1)); err == nil {
			return s, nil
		} else if !isBeforeDeadline(0) || !wait.SleepContext(b.ctx, 20*time.Millisecond) {
			s.stop()
			return nil, err
		}
	}
}

// newPinnedCommand returns a command that runs on the servers' core. The program is a path, or the name of a built
// program.
func (b *bench) newPinnedCommand(program string, args ...string) *exec.Cmd {
	if filepath.Base(program) == program {
		program = filepath.Join(b.dir, program)
	}
	commandLine := append([]string{program}, args...)
	if *pinsCores {
		commandLine = append([]string{"taskset", "-c", "0"}, commandLine...)
	}
	if b.cgroup != "" {
		commandLine = append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, b.cgroup}, commandLine...)
	}
	cmd := exec.CommandContext(b.ctx, commandLine[0], commandLine[1:]...)
	kafkatest.KillWithParent(cmd)
	return cmd
}

func (b *bench) startProcess(name string, cmd *exec.Cmd) (*server, error) {
	s := &server{name: name, startedAt: time.Now()}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.pid = cmd.Process.Pid
	s.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	}
	return s, nil
}

// startListeningProcess passes two free addresses to buildArgs, and waits until the program listens on the first.
func (b *bench) startListeningProcess(
	name, path, stdin string, buildArgs func(addrs []string) []string,
) (*server, error) {
	addrs, err := kafkatest.FindFreeAddrs(2)
	if err != nil {
		return nil, err
	}
	cmd := b.newPinnedCommand(name, buildArgs(addrs)...)
	var output bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &output
	s, err := b.startProcess(name, cmd)
	if err != nil {
		return nil, err
	}
	s.url, s.adminAddr = "http://"+addrs[0]+path, addrs[1]
	for time.Since(s.startedAt) < 10*time.Second && wait.SleepContext(b.ctx, time.Millisecond) {
		if conn, err := net.Dial("tcp", addrs[0]); err == nil {
			return s, conn.Close()
		}
	}
	s.stop()
	return nil, fmt.Errorf("timed out after 10 s waiting for %s to listen on %s:\n%s", name, addrs[0], &output)
}

func (s *server) fetchMetrics() []byte {
	_, text, _ := fasthttp.Get(nil, "http://"+s.adminAddr+"/metrics") // empty if the process has exited
	return text
}

// getMetric returns the sum of a metric's samples.
func (s *server) getMetric(name string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+name+`\{.*\} (\S+)$`).FindAllSubmatch(s.fetchMetrics(), -1) {
		value, _ := strconv.ParseFloat(string(match[1]), 64)
		sum += value
	}
	return sum
}

func (b *bench) waitForMetric(s *server, name string, minimum float64) error {
	for isBeforeDeadline := limitDuration(10 * time.Minute); s.getMetric(name) < minimum; {
		if !isBeforeDeadline(0) || !wait.SleepContext(b.ctx, 200*time.Millisecond) {
			return fmt.Errorf("timed out waiting for metric %s: actual %.0f, expected at least %.0f", name,
				s.getMetric(name), minimum)
		}
	}
	return nil
}

// getCPUSeconds returns the CPU seconds of the process, in user and kernel mode.
func (s *server) getCPUSeconds() float64 {
	if process, err := procfs.NewProc(s.pid); err == nil {
		if stat, err := process.Stat(); err == nil {
			return stat.CPUTime()
		}
	}
	return math.NaN()
}

// watchMemory samples anonymous memory until the returned function is called, which returns the peak in MiB.
func (s *server) watchMemory() func() float64 {
	done, result := make(chan struct{}), make(chan float64)
	go func() {
		peak := 0.0
		for tick := time.Tick(50 * time.Millisecond); ; {
			// False for NaN, which is the value after the process has exited.
			if current := s.getMemoryMiB(); current > peak {
				peak = current
			}
			select {
			case <-tick:
			case <-done:
				result <- peak
				return
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}

func (s *server) getMemoryMiB() float64 {
	if process, err := procfs.NewProc(s.pid); err == nil {
		if status, err := process.NewStatus(); err == nil {
			return float64(status.RssAnon) / (1 << 20)
		}
	}
	return math.NaN()
}
