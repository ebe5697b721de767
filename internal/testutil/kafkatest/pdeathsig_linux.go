package kafkatest

import (
	"os/exec"
	"syscall"
)

// KillWithParent ensures that cmd is killed if the test process panics or is killed.
func KillWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
