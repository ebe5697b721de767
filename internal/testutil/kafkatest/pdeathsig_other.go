//go:build !linux

package kafkatest

import "os/exec"

// KillWithParent does nothing, because only Linux has a parent-death signal.
func KillWithParent(*exec.Cmd) {}
