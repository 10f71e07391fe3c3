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
	path      string
	argv, env []string
	stdin     *os.File
	input     *string // if set, the command reads this instead of stdin
	// A writer that is not a file is filled through a pipe.
	stdout, stderr io.Writer
	timeout        time.Duration
	// attached keeps the child in thr's process group, and so on its terminal.
	attached bool
	started  func(pid int)
	// lock, if set, is inherited, so that the command keeps its place should thr be killed.
	lock *os.File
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
	running map[*child]struct{}
	ending  syscall.Signal // after End, sent to each command that still starts
	// missed came while nothing was running, and goes to the next command that starts.
	missed syscall.Signal
	// suspended is the time spent under Ctrl-Z, which no timeout counts.
	suspended   time.Duration
	suspendedAt time.Time
}

type child struct {
	*group
	outputs []pipedOutput

	mu       sync.Mutex
	reaped   bool
	ended    bool // it was told to end
	timedOut bool
}

// End sends sig to every command, and kills those still there after grace.
func (cs *Children) End(sig syscall.Signal, grace time.Duration) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.ending = sig
	for c := range cs.running {
		c.end(sig, grace)
	}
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
			c.signal(sig)
		}
	}
}

// activeClock tells a time that stands still under Ctrl-Z.
func (cs *Children) activeClock() time.Time {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cmp.Or(cs.suspendedAt, time.Now()).Add(-cs.suspended)
}

// endAt ends the child at a time on the active clock, unless done is closed first.
func (cs *Children) endAt(c *child, end time.Time, done <-chan struct{}) {
	for left := end.Sub(cs.activeClock()); left > 0; left = end.Sub(cs.activeClock()) {
		select {
		case <-time.After(left):
		case <-done:
			return
		}
	}
	c.mu.Lock()
	c.timedOut = true
	c.mu.Unlock()
	c.end(syscall.SIGTERM, killGrace)
}

func (cs *Children) track(c *child) (untrack func()) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.running == nil {
		cs.running = map[*child]struct{}{}
	}
	cs.running[c] = struct{}{}
	if cs.ending != 0 {
		c.end(cs.ending, killGrace)
	} else if cs.missed != 0 {
		c.signal(cs.missed)
		cs.missed = 0
	}
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		delete(cs.running, c)
	}
}

func (c *child) signal(sig syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reaped {
		c.signalAll(sig)
	}
}

func (c *child) end(sig syscall.Signal, grace time.Duration) {
	c.mu.Lock()
	c.ended = true
	c.mu.Unlock()
	c.signal(sig)
	time.AfterFunc(grace, func() {
		c.signal(syscall.SIGKILL)
		// Whatever left the group may still hold the pipes open.
		time.Sleep(100 * time.Millisecond)
		for _, o := range c.outputs {
			_ = o.from.Close()
		}
	})
}

// run returns a *StartError if the command could not start, and any other
// error if its output could not be kept.
func (cs *Children) run(cmd *command) (Exit, error) {
	c := &child{}
	x := &exec.Cmd{Path: cmd.path, Args: cmd.argv, Env: cmd.env, ExtraFiles: withLock(cmd.lock)}
	var feed io.WriteCloser
	var err error
	if cmd.input == nil {
		x.Stdin = cmd.stdin
	} else {
		feed, err = x.StdinPipe()
	}
	err = cmp.Or(err, c.connect(cmd.stdout, &x.Stdout, x.StdoutPipe), c.connect(cmd.stderr, &x.Stderr, x.StderrPipe))
	if err != nil {
		return Exit{}, err
	}
	if c.group, err = startGroup(x, cmd.attached); err != nil {
		return Exit{}, startError(cmd.argv[0], err)
	}
	defer c.release()
	defer cs.track(c)()
	if cmd.started != nil {
		cmd.started(c.process.Pid)
	}
	if cmd.timeout > 0 {
		done := make(chan struct{})
		defer close(done)
		go cs.endAt(c, cs.activeClock().Add(cmd.timeout), done)
	}
	if feed != nil {
		go func() {
			_, _ = io.WriteString(feed, *cmd.input) // a command need not read its input
			_ = feed.Close()
		}()
	}
	// Output ends when the child, and all it started, have closed theirs.
	var copies errgroup.Group
	for _, o := range c.outputs {
		copies.Go(o.copy)
	}
	copyErr := copies.Wait()
	if err := x.Wait(); x.ProcessState == nil {
		return Exit{}, err
	}
	return c.finish(x.ProcessState, cmd.timeout), copyErr
}

// A pipedOutput is a stream that thr copies itself. WaitDelay of os/exec would cut it
// short after any exit, where thr does so only for a command that it has killed.
type pipedOutput struct {
	from io.ReadCloser
	to   io.Writer
}

func (c *child) connect(to io.Writer, stream *io.Writer, pipe func() (io.ReadCloser, error)) error {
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

func (c *child) finish(state *os.ProcessState, timeout time.Duration) Exit {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reaped = true
	if c.ended {
		// A group's id is not reused while it has members, so this reaches only them.
		c.signalAll(syscall.SIGKILL)
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	switch {
	case c.timedOut:
		return Exit{Status: 124, Timeout: timeout}
	case status.Signaled():
		return Exit{Status: 128 + int(status.Signal()), Signal: status.Signal(), ended: c.ended}
	}
	return Exit{Status: state.ExitCode(), ended: c.ended}
}
