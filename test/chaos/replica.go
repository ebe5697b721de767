//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/testutil/kafkatest"
)

// replica is one `sink serve` process, which keeps its addresses across restarts.
type replica struct {
	dir, addr, adminAddr, logPath string
	process                       *exec.Cmd
	// isEndpoint is true while senders use the replica, like an endpoint of a Service.
	isEndpoint atomic.Bool
}

func (env *environment) startReplica(r *replica) error {
	log, err := os.OpenFile(r.logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.Command(filepath.Join(r.dir, "sink"), "serve", "-f", filepath.Join(r.dir, "sink.yaml"), "--listen",
		r.addr, "--admin-listen", r.adminAddr)
	process.Stderr = log
	kafkatest.KillWithParent(process)
	if err := process.Start(); err != nil {
		return err
	}
	r.process = process
	defer r.isEndpoint.Store(true)
	return env.waitUntil("the replica listens", func() bool { return r.fetchMetrics() != nil })
}

func (r *replica) fetchMetrics() []byte {
	_, body, err := new(fasthttp.Client).GetTimeout(nil, "http://"+r.adminAddr+"/metrics", time.Second)
	if err != nil {
		return nil
	}
	return body
}

func (r *replica) isOwner(s stream) bool {
	return bytes.Contains(r.fetchMetrics(),
		fmt.Appendf(nil, `sink_relay_owner{kind="Relay",name="%s",namespace="default"} 1`, s))
}

// countLogMatches returns the number of occurrences of text in the replica's log.
func (r *replica) countLogMatches(text string) int {
	log, _ := os.ReadFile(r.logPath) // empty before the first start
	return bytes.Count(log, []byte(text))
}

func (r *replica) kill() {
	if r != nil && r.process != nil {
		_ = r.stop(syscall.SIGKILL) // the error only reports the signal
	}
}

// stop returns nil if the replica exits with 0.
func (r *replica) stop(signal syscall.Signal) error {
	_ = r.process.Process.Signal(signal) // Wait reports an earlier exit
	r.isEndpoint.Store(false)
	defer func() { r.process = nil }()
	return r.process.Wait()
}

// findOwner returns the owner of a randomly selected Relay.
func (env *environment) findOwner() (owner *replica, err error) {
	s := unorderedStream + stream(env.random.IntN(2))
	err = env.waitUntil("a replica is the owner", func() bool {
		for _, r := range env.replicas[:2] {
			if r.isOwner(s) {
				owner = r
			}
		}
		return owner != nil
	})
	return owner, err
}
