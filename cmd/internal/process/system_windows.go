package process

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// CanReplace says whether Replace works on this system.
const CanReplace = false

// Replace is not supported here.
func Replace(string, []string) error { return errors.ErrUnsupported }

func attributes(attached bool) *syscall.SysProcAttr {
	if attached {
		return nil
	}
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// signalAll ends a command and all that it started, as Windows has no gentler way.
func signalAll(p *os.Process, _ bool, _ syscall.Signal) {
	if p.Signal(syscall.Signal(0)) != os.ErrProcessDone { //nolint:errorlint // Signal returns it bare
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run()
	}
}

func onTerminal() bool { return true }

// Raise does nothing here.
func Raise(syscall.Signal) {}

// awaitStartUp cannot see a process's state here.
func awaitStartUp(int, time.Duration) {}

// FollowSuspend does nothing here.
func (cs *Children) FollowSuspend() {}

// ForwardOthers does nothing here.
func (cs *Children) ForwardOthers() {}

// withLock adds nothing, as a lock here is not inherited.
func withLock(*os.File) []*os.File { return nil }
