package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// runOne runs a single command. If nothing is left to do once it has started,
// it takes thr's place.
func (c *execCommand) runOne(s *process.Settings) error {
	if c.batch.DryRun {
		_, err := fmt.Fprintln(c.Out, text.Command(s.Argv))
		return err
	}
	if process.CanReplace && s.Retries.Limited == 0 && s.Timeout == 0 && !s.JSON && s.LimitedIf == nil && c.settle.Empty() {
		// Only the budget knows whether its limit has places, which thr must stay to hold.
		d, err := c.slot(c.Context(), throttle.Request{CanHold: true})
		if err == nil {
			return process.Replace(s.Path, s.Argv, process.WithSlot(os.Environ(), c.pricer.Key, d.Dropped))
		}
		if !errors.Is(err, throttle.ErrNoHolder) {
			return err
		}
	}
	var dropped int64
	return c.runAttached(s, func(ctx context.Context) (*throttle.Grant, error) {
		d, err := c.slot(ctx, throttle.Request{Open: true})
		dropped += d.Dropped
		s.Env = process.WithSlot(os.Environ(), c.pricer.Key, dropped)
		c.skip = false // a retry that finds no slot leaves work
		return d.Grant, err
	})
}

// maxSkipWait caps what --skip waits for a slot that is nearly due.
const maxSkipWait = 5 * time.Minute

// slot is takeSlot under --skip too. A schedule has jitter, so a slot that is
// within 5% of its period is waited for, where skipping would lose a whole run.
func (c *execCommand) slot(ctx context.Context, req throttle.Request) (throttle.Decision, error) {
	d, err := c.takeSlot(ctx, req)
	skips := func() bool { return c.skip && errors.As(err, new(*throttle.RefusedError)) }
	if skips() && d.Cause == throttle.Spent && d.Window.Zone == nil && d.Wait <= min(d.Window.Period/20, maxSkipWait) {
		c.pool.MaxWait = new(d.Wait + throttle.Recheck)
		d, err = c.takeSlot(ctx, req)
	}
	if !skips() {
		return d, c.explain(err)
	}
	c.Detail("skipped: " + c.describe(d))
	if d.Cause == throttle.TooManyKeys {
		return d, quietStatus(0) // the key has no record to count in
	}
	return d, cmp.Or(c.pool.Limiter.NoteDropped(ctx, c.pricer.Key, 1), quietStatus(0))
}

// runAttached runs a command as thr's child, with thr's terminal and signals.
// Its error gives thr the command's status. takeSlot is called before each
// attempt, and may return a nil grant.
func (c *command) runAttached(s *process.Settings, takeSlot func(context.Context) (*throttle.Grant, error)) error {
	ctx, stop := context.WithCancel(c.Context())
	defer stop()
	signals := watchSignals(func(sig syscall.Signal, _ bool) {
		stop()
		s.Children.Forward(sig)
	})
	s.Children.ForwardOthers()
	if s.Timeout > 0 {
		s.Children.FollowSuspend() // so that the time under Ctrl-Z does not count
	}
	s.Stdout, s.Stderr = c.Out, c.Err
	ended, err := s.RunOne(ctx, c.In, func() (*throttle.Grant, error) { return takeSlot(ctx) })
	switch {
	case errors.Is(err, context.Canceled):
		return bySignal(signals.first())
	case errors.Is(err, process.ErrInputSpent):
		return &exit{status: ended.Status, cause: err}
	case err != nil:
		return err
	case ended.Timeout > 0:
		return &exit{status: ended.Status, cause: ended}
	case ended.Signal != 0:
		return bySignal(ended.Signal)
	}
	return quietStatus(ended.Status)
}
