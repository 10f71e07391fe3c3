//go:build unix

package process

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CanReplace says whether Replace works on this system.
const CanReplace = true

// Replace runs the command in thr's place, so that its terminal, signals and
// status need no passing on. It returns only on failure.
func Replace(path string, argv []string) error {
	return startError(argv[0], syscall.Exec(path, argv, os.Environ()))
}

// signalAll signals a command and all that it started. Some may have gone already.
func signalAll(p *os.Process, attached bool, sig syscall.Signal) {
	targets := []int{-p.Pid}
	if attached {
		_ = p.Signal(sig)
		targets = descendants(p.Pid)
	}
	for _, pid := range targets {
		_ = syscall.Kill(pid, sig)
		_ = syscall.Kill(pid, syscall.SIGCONT) // a stopped process cannot act on it
	}
}

// onTerminal reports whether thr is the foreground job of a terminal.
func onTerminal() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && int32(group) == int32(unix.Getpgrp())
}

// Raise ends thr by the signal, as a shell must see in order to stop a loop.
// It returns for signals that Go cannot die by.
func Raise(sig syscall.Signal) {
	if sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP || sig == syscall.SIGKILL {
		signal.Reset(sig)
		if syscall.Kill(os.Getpid(), sig) == nil {
			time.Sleep(time.Second) // another thread may be the one to get it
		}
	}
}
