//go:build !linux

package child

import (
	"os/exec"
	"syscall"
)

// RunAs makes cmd run as another user, which only root may do. It has no
// effect outside Linux.
func RunAs(*exec.Cmd, int, int) {}

// tieToParent leaves the process in its parent's group, where Ctrl-C reaches it.
func tieToParent(*exec.Cmd, syscall.Signal) {}
