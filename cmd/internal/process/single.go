package process

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
)

// RunOne runs a single command as thr's child, for when it must be timed,
// retried or recorded. takeSlot is called before each attempt, and returns when
// the slot was granted. Once ctx has ended there are no more attempts.
func (s *Settings) RunOne(ctx context.Context, stdin *os.File, takeSlot func() (time.Time, error)) (Exit, error) {
	job := batch.Job[Work]{Item: item.Item{Line: 1}, Work: Work{retries: s.Retries}}
	attached := onTerminal()
	for {
		granted, err := takeSlot()
		if err != nil {
			return Exit{}, err
		}
		exit, outcome := s.attempt(&command{path: s.Path, argv: s.Argv, stdin: stdin, attached: attached}, &job, "", granted)
		err = errors.Join(outcome.Fatal, outcome.Output.WriteOut(s.Stdout, s.Stderr))
		if outcome.Output.Close(); err != nil || !outcome.Again {
			return exit, err
		}
		select {
		case <-time.After(outcome.After):
		case <-ctx.Done():
			return exit, nil
		}
	}
}
