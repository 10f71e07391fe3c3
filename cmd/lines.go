package cmd

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/filter"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle/pool"
)

type linesCommand struct {
	spender
	format       item.Format
	showProgress bool
}

func newLines(streams *console.Console) *cobra.Command {
	c := &linesCommand{}
	c.define(streams, c.run, &cobra.Command{
		Use:   "lines SPEC [FILE...]",
		Short: "Pass lines through at a limited rate (the default command)",
		Long: `Copy the files, or standard input, to standard output at the rate that SPEC
allows. Bytes pass unchanged, and each line is written as soon as it may go.

The budget is private to this process unless it has a --name.`,
		Example: `  tail -f app.log | thr 10/s
  thr 100/s -m even events.jsonl
  tail -f app.log | thr 5/1m --by field:3 --drop
  tail -f status.log | thr 1/5s --by field:2 --latest
  thr 1MB/s < backup.tar | ssh backup 'cat > backup.tar'`,
	})
	c.isFilter = true
	c.bindBudget(true)
	c.bindDeadline()
	c.bindQueue(defaultQueue, pool.Block)
	c.toggle("latest", latestUsage, &c.pool.Latest)
	c.toggle("null,0", nulUsage, &c.format.NUL)
	c.toggle("progress", "show progress, if standard error is a terminal", &c.showProgress)
	return c.Command
}

func (c *linesCommand) run(args []string) error {
	in, err := c.openWithInput(args)
	if errors.Is(err, fs.ErrNotExist) && hintFor(err) == "" {
		err = text.WithHint(err, "thr SPEC copies files; to run a command, use thr exec SPEC -- COMMAND")
	}
	if err != nil {
		return err
	}
	ctx, shown := pipe.Watch(c.Context(), c.Out), c.showProgress && c.CanShowProgress()
	interrupted, interrupt := context.WithCancel(c.Context())
	defer interrupt()
	caught := &signals{}
	// A stream often ends only by a signal, and what it dropped must still be told.
	if shown || c.pool.DropRefused || c.pool.Latest || c.pool.Overflow != pool.Block {
		caught = watchSignals(func(syscall.Signal, bool) { interrupt() })
	}
	c.progress.AnswerSignal(c.Console)
	unread, err := filter.Run(ctx, filter.Config{
		Console: c.Console, Progress: c.progress, Pool: c.pool, Pricer: &c.pricer,
		Terminator: c.format.Terminator(), ShowProgress: shown, Size: in.Size, Interrupt: interrupted.Done(),
	}, in)
	if sig := caught.first(); sig != 0 {
		if shown || c.progress.Dropped.Load() > 0 {
			c.Note(c.progress.Summary(false))
		}
		c.noteMissedKeys("item")
		return bySignal(sig)
	}
	return c.finish(ctx, unread, err, shown)
}
