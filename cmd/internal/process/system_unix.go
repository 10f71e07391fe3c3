//go:build unix

package process

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CanReplace says whether Replace works on this system.
const CanReplace = true

// Replace runs the command in thr's place, so that its terminal, signals and
// status need no passing on. It returns only on failure.
func Replace(path string, argv, env []string) error {
	return startError(argv[0], syscall.Exec(path, argv, (&exec.Cmd{Env: env}).Environ())) // of each name, the last
}

const shellCommand = "sh -c"

func isBatchFile(string) bool { return false }

// firstLockDescriptor is past those that shell scripts redirect.
const firstLockDescriptor = 10

// inherited holds what thr was started with from descriptor 3 on, up to a gap that can take a lock.
var inherited = sync.OnceValue(func() (files []*os.File) {
	for fd := uintptr(3); ; fd++ {
		switch flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); {
		case err == nil && flags&unix.FD_CLOEXEC == 0:
			files = append(files, os.NewFile(fd, "inherited"))
		case fd < firstLockDescriptor:
			files = append(files, nil)
		default:
			return files
		}
	}
})

// withLock returns a command's extra files, where its lock hides none of the caller's.
func withLock(lock *os.File) []*os.File {
	if lock == nil {
		return nil
	}
	return append(slices.Clip(inherited()), lock)
}

// onSignal calls handle for each arrival of a signal, unless thr was started with it ignored.
func onSignal(sig syscall.Signal, handle func()) {
	if signal.Ignored(sig) {
		return
	}
	incoming := make(chan os.Signal, 1)
	signal.Notify(incoming, sig)
	go func() {
		for range incoming {
			handle()
		}
	}()
}

// ForwardOthers passes on the signals that programs use for their own ends.
func (cs *Children) ForwardOthers() {
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2} {
		onSignal(sig, func() {
			cs.mu.Lock()
			defer cs.mu.Unlock()
			for c := range cs.running {
				_ = c.Process.Signal(sig) // it may have just ended
			}
		})
	}
}

// A group is a command and all that it starts.
type group struct {
	// release is called once the command has ended.
	release func()
}

// startGroup gives a job a process group of its own, unless it is attached. On a terminal
// it gets a session too, so that a password prompt fails at once rather than hanging.
func (c *command) startGroup() error {
	c.SysProcAttr = &syscall.SysProcAttr{Setpgid: !c.attached && !onTerminal(), Setsid: !c.attached && onTerminal()}
	c.release = func() {}
	return c.start()
}

// signalAll signals the group's processes. Some may have gone already.
func (c *command) signalAll(sig syscall.Signal) {
	targets := []int{-c.Process.Pid}
	if c.attached {
		_ = c.Process.Signal(sig)
		targets = descendants(c.Process.Pid)
	}
	for _, pid := range targets {
		_ = syscall.Kill(pid, sig)
		_ = syscall.Kill(pid, syscall.SIGCONT) // a stopped process cannot act on it
	}
}

// FollowSuspend makes Ctrl-Z stop the commands too, which the terminal does not
// reach, and lets them go on when thr does.
func (cs *Children) FollowSuspend() {
	if onTerminal() {
		onSignal(syscall.SIGTSTP, cs.suspend)
	}
}

// suspend holds the lock throughout, so that no timeout ends before the time is added up.
func (cs *Children) suspend() {
	continued, stop := signal.NotifyContext(context.Background(), syscall.SIGCONT)
	defer stop()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	since := time.Now()
	for c := range cs.running {
		_ = syscall.Kill(-c.Process.Pid, syscall.SIGSTOP)   // it may have just ended
		defer syscall.Kill(-c.Process.Pid, syscall.SIGCONT) //nolint:errcheck // likewise
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	select {
	case <-continued.Done():
	case <-time.After(time.Second): // a container's first process cannot stop itself
	}
	cs.suspended += time.Since(since)
}

// onTerminal reports whether thr started as the foreground job of a terminal.
var onTerminal = sync.OnceValue(func() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && int32(group) == int32(unix.Getpgrp())
})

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
