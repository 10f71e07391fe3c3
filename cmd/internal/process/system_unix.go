//go:build unix

package process

import (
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
	return startError(argv[0], syscall.Exec(path, argv, env))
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

// ForwardOthers passes on the signals that programs use for their own ends.
func (cs *Children) ForwardOthers() {
	incoming := make(chan os.Signal, 4)
	for _, sig := range [...]syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(sig) {
			signal.Notify(incoming, sig)
		}
	}
	go func() {
		for sig := range incoming {
			cs.mu.Lock()
			for c := range cs.running {
				_ = c.Process.Signal(sig) // it may have just ended
			}
			cs.mu.Unlock()
		}
	}()
}

// A group is a command and all that it starts.
type group struct {
	process  *os.Process
	attached bool
	// release is called once the command has ended.
	release func()
}

// startGroup gives a job a process group of its own, unless it is attached. On a terminal
// it gets a session too, so that a password prompt fails at once rather than hanging.
func startGroup(x *exec.Cmd, attached bool) (*group, error) {
	x.SysProcAttr = &syscall.SysProcAttr{Setpgid: !attached && !onTerminal(), Setsid: !attached && onTerminal()}
	release, err := start(x, attached)
	return &group{x.Process, attached, release}, err
}

// signalAll signals the group's processes. Some may have gone already.
func (g *group) signalAll(sig syscall.Signal) {
	targets := []int{-g.process.Pid}
	if g.attached {
		_ = g.process.Signal(sig)
		targets = descendants(g.process.Pid)
	}
	for _, pid := range targets {
		_ = syscall.Kill(pid, sig)
		_ = syscall.Kill(pid, syscall.SIGCONT) // a stopped process cannot act on it
	}
}

// FollowSuspend makes Ctrl-Z stop the commands too, which the terminal does not
// reach, and lets them go on when thr does.
func (cs *Children) FollowSuspend() {
	if !onTerminal() || signal.Ignored(syscall.SIGTSTP) {
		return
	}
	incoming := make(chan os.Signal, 4)
	signal.Notify(incoming, syscall.SIGTSTP, syscall.SIGCONT)
	go func() {
		for sig := range incoming {
			if sig == syscall.SIGCONT {
				cs.suspend(syscall.SIGCONT)
				continue
			}
			cs.suspend(syscall.SIGSTOP)
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	}()
}

func (cs *Children) suspend(sig syscall.Signal) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.running {
		_ = syscall.Kill(-c.Process.Pid, sig) // it may have just ended
	}
	if !cs.suspendedAt.IsZero() {
		cs.suspended, cs.suspendedAt = cs.suspended+time.Since(cs.suspendedAt), time.Time{}
	}
	if sig == syscall.SIGSTOP {
		cs.suspendedAt = time.Now()
	}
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
