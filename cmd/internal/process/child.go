package process

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// killGrace is the time between asking a job to end and killing it.
const killGrace = 2 * time.Second

// A command is one run of a program.
type command struct {
	exec.Cmd
	// attached keeps the child in thr's process group, and so on its terminal.
	attached bool
	started  func(pid int)

	*group
	outputs []pipedOutput
	// The mutex of Children guards these.
	ended    bool // it was told to end
	timedOut bool
}

// An Exit is how a command ended.
type Exit struct {
	// Status is the exit status, or 128 plus the signal, or 124 after a timeout.
	Status  int
	Signal  syscall.Signal
	Timeout time.Duration // set if the command ran longer than this

	ended   bool // it was told to end
	limited bool // it was refused for its rate
}

// statusLimited is the exit status of a command that was refused for its rate.
const statusLimited = 75

func (e Exit) Error() string {
	switch {
	case e.Timeout > 0:
		return fmt.Sprintf("timed out after %v", e.Timeout)
	case e.Signal != 0:
		return fmt.Sprintf("ended by signal %d (%v)", int(e.Signal), e.Signal)
	case e.limited:
		return fmt.Sprintf("exit status %d (rate limited)", e.Status)
	}
	return fmt.Sprintf("exit status %d", e.Status)
}

// Children are the commands that are running. The zero value is ready.
type Children struct {
	mu      sync.Mutex
	running map[*command]bool
	ending  syscall.Signal // after End, sent to each command that still starts
	// missed came while nothing was running, and goes to the next command that starts.
	missed syscall.Signal
	// suspended is the time spent under Ctrl-Z, which no timeout counts.
	suspended   time.Duration
	suspendedAt time.Time
}

// End sends sig to every command, and kills those still there after grace.
func (cs *Children) End(sig syscall.Signal, grace time.Duration) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.ending = sig
	for c := range cs.running {
		cs.endLocked(c, sig, grace)
	}
}

func (cs *Children) endLocked(c *command, sig syscall.Signal, grace time.Duration) {
	c.ended = true
	c.signalAll(sig)
	time.AfterFunc(grace, func() {
		cs.mu.Lock()
		if cs.running[c] {
			c.signalAll(syscall.SIGKILL)
		}
		cs.mu.Unlock()
		// Whatever left the group may still hold the pipes open.
		time.Sleep(100 * time.Millisecond)
		for _, o := range c.outputs {
			_ = o.from.Close()
		}
	})
}

// Forward passes a signal on, and leaves it to the commands what to do.
func (cs *Children) Forward(sig syscall.Signal) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.running) == 0 {
		cs.missed = sig
	}
	for c := range cs.running {
		// The terminal has already sent these to its whole process group.
		if !c.attached || sig != syscall.SIGINT && sig != syscall.SIGQUIT {
			c.signalAll(sig)
		}
	}
}

// activeTimeLocked tells a time that stands still under Ctrl-Z.
func (cs *Children) activeTimeLocked() time.Time {
	return cmp.Or(cs.suspendedAt, time.Now()).Add(-cs.suspended)
}

// track adds a command that has started. The timer that it returns keeps the timeout, and is nil without one.
func (cs *Children) track(c *command, timeout time.Duration) (timer *time.Timer) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.running == nil {
		cs.running = map[*command]bool{}
	}
	cs.running[c] = true
	if cs.ending != 0 {
		cs.endLocked(c, cs.ending, killGrace)
	} else if cs.missed != 0 {
		c.signalAll(cs.missed)
		cs.missed = 0
	}
	if timeout == 0 {
		return nil
	}
	end := cs.activeTimeLocked().Add(timeout)
	timer = time.AfterFunc(timeout, func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if left := end.Sub(cs.activeTimeLocked()); left > 0 {
			timer.Reset(left)
		} else if cs.running[c] {
			c.timedOut = true
			cs.endLocked(c, syscall.SIGTERM, killGrace)
		}
	})
	return timer
}

// run returns a *StartError if the command could not start, and any other error if
// its output could not be kept. A writer that is not a file is filled through a pipe.
func (cs *Children) run(c *command, stdout, stderr io.Writer, timeout time.Duration) (Exit, error) {
	err := cmp.Or(c.connect(stdout, &c.Stdout, c.StdoutPipe), c.connect(stderr, &c.Stderr, c.StderrPipe))
	if err != nil {
		return Exit{}, err
	}
	c.WaitDelay = killGrace // a command need not read its input
	if c.group, err = startGroup(&c.Cmd, c.attached); err != nil {
		return Exit{}, startError(c.Args[0], err)
	}
	defer c.release()
	if timer := cs.track(c, timeout); timer != nil {
		defer timer.Stop()
	}
	if c.started != nil {
		c.started(c.Process.Pid)
	}
	// Output ends when the child, and all it started, have closed theirs.
	var copies errgroup.Group
	for _, o := range c.outputs {
		copies.Go(o.copy)
	}
	copyErr := copies.Wait()
	err = c.Wait()

	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.running, c)
	if c.ended {
		// A group's id is not reused while it has members, so this reaches only them.
		c.signalAll(syscall.SIGKILL)
	}
	if c.ProcessState == nil {
		return Exit{}, err
	}
	status, _ := c.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case c.timedOut:
		return Exit{Status: 124, Timeout: timeout}, copyErr
	case status.Signaled():
		return Exit{Status: 128 + int(status.Signal()), Signal: status.Signal(), ended: c.ended}, copyErr
	}
	return Exit{Status: status.ExitStatus(), ended: c.ended}, copyErr
}

// A pipedOutput is a stream that thr copies itself. WaitDelay of os/exec would cut it
// short after any exit, where thr does so only for a command that it has killed.
type pipedOutput struct {
	from io.ReadCloser
	to   io.Writer
}

func (c *command) connect(to io.Writer, stream *io.Writer, pipe func() (io.ReadCloser, error)) error {
	if _, direct := to.(*os.File); direct {
		*stream = to
		return nil
	}
	from, err := pipe()
	c.outputs = append(c.outputs, pipedOutput{from, to})
	return err
}

func (o pipedOutput) copy() error {
	// Closing it stops a child whose output can no longer be kept.
	defer func() { _ = o.from.Close() }()
	if _, err := io.Copy(o.to, struct{ io.Reader }{o.from}); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
