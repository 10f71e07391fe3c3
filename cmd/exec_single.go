package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// runOne runs a single command. If nothing is left to do once it has started,
// it takes thr's place.
func (o *execOptions) runOne(ctx context.Context, sp *spender, s *process.Settings) error {
	if o.dryRun {
		_, err := fmt.Fprintln(sp.console.Out, text.Command(s.Argv))
		return err
	}
	if o.attempts.retries != nil || o.limitedIf != nil {
		s.Retries = o.attempts.policy()
	}
	if process.CanReplace && s.Retries.Limited == 0 && s.Timeout == 0 && !s.JSON && o.limitedIf == nil && sp.settle.Empty() {
		// Only the budget knows whether its limit has places, which thr must stay to hold.
		switch _, err := o.firstSlot(ctx, sp, throttle.Request{CanHold: true}); {
		case err == nil:
			return process.Replace(s.Path, s.Argv, os.Environ())
		case !errors.Is(err, throttle.ErrNoHolder):
			return err
		}
	}
	ran := false
	return runAttached(ctx, sp.console, s, func(ctx context.Context) (*throttle.Grant, error) {
		if !ran {
			ran = true
			return o.firstSlot(ctx, sp, throttle.Request{Open: true})
		}
		grant, err := sp.takeSlot(ctx, throttle.Request{Open: true})
		return grant, sp.explain(err)
	})
}

// maxSkipWait caps what --skip waits for a slot that is nearly due.
const maxSkipWait = 5 * time.Minute

// firstSlot is takeSlot under --skip too. A schedule has jitter, so a slot that
// is within 5% of its period is waited for, where skipping would lose a whole run.
func (o *execOptions) firstSlot(ctx context.Context, sp *spender, req throttle.Request) (*throttle.Grant, error) {
	grant, err := sp.takeSlot(ctx, req)
	refusal, refused := errors.AsType[*throttle.RefusedError](err)
	if !refused || !o.skip {
		return grant, sp.explain(err)
	}
	if d := refusal.Decision; d.Cause == throttle.Spent && d.Window.Zone == nil && d.Wait <= min(d.Window.Period/20, maxSkipWait) {
		sp.pool.MaxWait = new(d.Wait + throttle.Recheck)
		if grant, err = sp.takeSlot(ctx, req); !errors.As(err, &refusal) {
			return grant, sp.explain(err)
		}
	}
	return nil, quietStatus(0)
}

// runAttached runs a command as thr's child, with thr's terminal and signals.
// Its error gives thr the command's status. takeSlot is called before each
// attempt, and may return a nil grant.
func runAttached(ctx context.Context, c *console.Console, s *process.Settings, takeSlot func(context.Context) (*throttle.Grant, error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	signals := watchSignals(func(sig syscall.Signal, _ bool) {
		stop()
		s.Children.Forward(sig)
	})
	if s.Children.ForwardOthers(); s.Timeout > 0 {
		s.Children.FollowSuspend() // so that the time under Ctrl-Z does not count
	}
	s.Stdout, s.Stderr, s.Spool = c.Out, c.Err, s.JSON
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
