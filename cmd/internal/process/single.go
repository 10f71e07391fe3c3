package process

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// ErrInputSpent means that a retry would not get the input that the first attempt had.
var ErrInputSpent = errors.New("not retried, because the command read from a pipe; give it its input from a file")

// rewinder returns a function that puts stdin back to where it is now, and reports
// false if input is gone for good. A pipe is not read ahead and replayed,
// because it may belong to a "while read" loop around thr.
func rewinder(stdin *os.File) func() bool {
	if offset, err := stdin.Seek(0, io.SeekCurrent); err == nil {
		return func() bool {
			_, err := stdin.Seek(offset, io.SeekStart)
			return err == nil
		}
	}
	p := pipe.Of(stdin)
	if p == nil {
		return func() bool { return true }
	}
	wasRead := p.WatchReads()
	return func() bool { return !wasRead() }
}

// RunOne runs a single command as thr's child, for when it must be timed,
// retried or recorded. takeSlot is called before each attempt.
// Once ctx has ended there are no more attempts.
func (s *Settings) RunOne(ctx context.Context, stdin *os.File, takeSlot func() (*throttle.Grant, error)) (exit Exit, err error) {
	job := batch.Job[Work]{Item: item.Item{Line: 1}, Work: Work{retries: s.Retries}}
	rewind := func() bool { return false }
	if s.Retries.Failed+s.Retries.Limited > 0 {
		rewind = rewinder(stdin)
	}
	_ = pool.Repeat(ctx, func() pool.Next { // if ctx ends, the last attempt's exit stands
		var grant *throttle.Grant
		grant, err = takeSlot()
		if err != nil {
			return pool.Next{}
		}
		cmd := &command{Cmd: exec.Cmd{Path: s.Path, Args: s.Argv, Env: s.Env, Stdin: stdin}, attached: onTerminal()}
		var outcome batch.Outcome
		exit, outcome = s.attempt(cmd, &job, grant)
		err = errors.Join(outcome.Fatal, outcome.Output.Stdout.CopyTo(s.Stdout), outcome.Output.Stderr.CopyTo(s.Stderr))
		outcome.Output.Close()
		if err == nil && outcome.Again && !rewind() {
			err = ErrInputSpent
		}
		return pool.Next{Again: outcome.Again && err == nil, After: outcome.After}
	})
	return exit, err
}
