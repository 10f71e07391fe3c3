package process

import (
	"cmp"
	"fmt"
	"io"
	"math"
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

	group
	// pipes are the streams that thr copies itself. WaitDelay of os/exec would cut them
	// short after any exit, where thr does so only for a command that it has killed.
	pipes  []io.Closer
	copies errgroup.Group
	// The mutex of Children guards these.
	exit  Exit
	timer *time.Timer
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
	suspended time.Duration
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
	c.exit.ended = true
	c.signalAll(sig)
	time.AfterFunc(grace, func() {
		cs.mu.Lock()
		if cs.running[c] {
			c.signalAll(syscall.SIGKILL)
		}
		cs.mu.Unlock()
		// Whatever left the group may still hold the pipes open.
		time.Sleep(100 * time.Millisecond)
		for _, p := range c.pipes {
			_ = p.Close()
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

// track adds a command that has started.
func (cs *Children) track(c *command, timeout time.Duration) {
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
	end := time.Now().Add(timeout - cs.suspended)
	c.timer = time.AfterFunc(cmp.Or(timeout, math.MaxInt64), func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if left := time.Until(end) + cs.suspended; left > 0 {
			c.timer.Reset(left)
		} else if cs.running[c] {
			c.exit.Timeout = timeout
			cs.endLocked(c, syscall.SIGTERM, killGrace)
		}
	})
}

// run returns a *StartError if the command could not start, and any other error if
// its output could not be kept.
func (cs *Children) run(c *command, timeout time.Duration) (Exit, error) {
	err := cmp.Or(c.connect(&c.Stdout, c.StdoutPipe), c.connect(&c.Stderr, c.StderrPipe))
	if err != nil {
		return Exit{}, err
	}
	c.WaitDelay = killGrace // a command need not read its input
	if err := c.startGroup(); err != nil {
		return Exit{}, startError(c.Args[0], err)
	}
	defer c.release()
	cs.track(c, timeout)
	if c.started != nil {
		c.started(c.Process.Pid)
	}
	// Output ends when the child, and all it started, have closed theirs.
	copyErr := c.copies.Wait()
	err = c.Wait()

	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.timer.Stop()
	delete(cs.running, c)
	if c.exit.ended {
		// A group's id is not reused while it has members, so this reaches only them.
		c.signalAll(syscall.SIGKILL)
	}
	if c.ProcessState == nil {
		return Exit{}, err
	}
	switch status, _ := c.ProcessState.Sys().(syscall.WaitStatus); {
	case c.exit.Timeout > 0:
		c.exit.Status = 124
	case status.Signaled():
		c.exit.Status, c.exit.Signal = 128+int(status.Signal()), status.Signal()
	default:
		c.exit.Status = status.ExitStatus()
	}
	return c.exit, copyErr
}

// connect fills a stream's writer through a pipe, unless it is a file.
func (c *command) connect(stream *io.Writer, pipe func() (io.ReadCloser, error)) error {
	to := *stream
	if _, isFile := to.(*os.File); isFile {
		return nil
	}
	*stream = nil
	from, err := pipe()
	if err != nil {
		return err
	}
	c.pipes = append(c.pipes, from)
	c.copies.Go(func() error {
		_, err := io.Copy(to, struct{ io.Reader }{from})
		// Closing it stops a child whose output can no longer be kept.
		if from.Close() != nil {
			return nil //nolint:nilerr // thr closed it before, to cut the copy short
		}
		return err
	})
	return nil
}
