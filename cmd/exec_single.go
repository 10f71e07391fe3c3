package cmd

import (
	"context"
	"errors"
	"syscall"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/process"
	"github.com/thr/thr/throttle"
)

// runOne runs a single command. If nothing is left to do once it has started,
// it takes thr's place.
func (o *execOptions) runOne(ctx context.Context, sp *spender, s *process.Settings) error {
	if o.attempts.retries != nil {
		s.Retries = o.attempts.policy(0)
	}
	if process.CanReplace && s.Retries.Failed == 0 && s.Timeout == 0 && !s.JSON {
		if _, err := sp.takeSlot(ctx, false); err != nil {
			return o.skipped(err)
		}
		return process.Replace(s.Path, s.Argv)
	}

	ran := false
	return runAttached(ctx, sp.console, s, func(ctx context.Context) (*throttle.Grant, error) {
		grant, err := sp.takeSlot(ctx, true)
		if !ran {
			err = o.skipped(err)
		}
		ran = true
		return grant, err
	})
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
	s.Stdout, s.Stderr, s.Hold = c.Out, c.Err, s.JSON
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

// skipped silences a refusal under --skip.
func (o *execOptions) skipped(err error) error {
	if refusal, ok := errors.AsType[*exit](err); ok && o.skip && refusal.status == statusWorkLeft {
		return quietStatus(0)
	}
	return err
}
