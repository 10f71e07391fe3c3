package cmd

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/process"
)

// runOne runs a single command. If nothing is left to do once it has started,
// it takes thr's place.
func (o *execOptions) runOne(ctx context.Context, sp *spender, s *process.Settings) error {
	if o.attempts.retries != nil {
		s.Retries = o.attempts.policy(0)
	}
	if process.CanReplace && s.Retries.Failed == 0 && s.Timeout == 0 && !s.JSON {
		if _, err := sp.takeSlot(ctx); err != nil {
			return o.skipped(err)
		}
		return process.Replace(s.Path, s.Argv)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	signals := watchSignals(func(sig syscall.Signal, _ bool) {
		stop()
		s.Children.Forward(sig)
	})
	c := sp.console
	s.Stdout, s.Stderr, s.Hold = c.Out, c.Err, s.JSON
	ran := false
	ended, err := s.RunOne(ctx, c.In, func() (time.Time, error) {
		granted, err := sp.takeSlot(ctx)
		if !ran {
			err = o.skipped(err)
		}
		ran = true
		return granted, err
	})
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
