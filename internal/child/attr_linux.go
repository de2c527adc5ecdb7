package child

import (
	"os/exec"
	"syscall"
)

// RunAs makes cmd run as another user, which only root may do. It has no
// effect outside Linux.
func RunAs(cmd *exec.Cmd, uid, gid int) {
	attr(cmd).Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func tieToParent(cmd *exec.Cmd, orphaned syscall.Signal) {
	attr(cmd).Pdeathsig = orphaned
	attr(cmd).Setpgid = true
}

func attr(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	return cmd.SysProcAttr
}
