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

type linesOptions struct {
	budgetFlags
	pool     poolFlags
	format   item.Format
	progress bool
}

func newLines(c *console.Console) *cobra.Command {
	o := &linesOptions{budgetFlags: budgetFlags{isFilter: true}}
	cmd := &cobra.Command{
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
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	o.bind(cmd, true)
	o.bindDeadline(cmd)
	o.pool.bindQueue(cmd, defaultQueue, 0)
	o.pool.bindLatest(cmd)
	bindNUL(cmd, &o.format.NUL)
	cmd.Flags().BoolVar(&o.progress, "progress", false, "show progress, if standard error is a terminal")
	return cmd
}

func (o *linesOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	sp, in, err := o.openWithInput(cmd, c, args)
	if errors.Is(err, fs.ErrNotExist) && hintFor(err) == "" {
		err = text.WithHint(err, "thr SPEC copies files; to run a command, use thr exec SPEC -- COMMAND")
	}
	if err != nil {
		return err
	}
	o.pool.apply(&sp.pool)
	ctx, shown := pipe.Watch(cmd.Context(), c.Out), o.progress && c.CanShowProgress()
	interrupted, interrupt := context.WithCancel(cmd.Context())
	defer interrupt()
	caught := &signals{}
	// A stream often ends only by a signal, and what it dropped must still be told.
	if shown || sp.pool.DropRefused || sp.pool.Latest || sp.pool.Overflow != pool.Block {
		caught = watchSignals(func(syscall.Signal, bool) { interrupt() })
	}
	sp.progress.AnswerSignal(c)
	unread, err := filter.Run(ctx, filter.Config{
		Console: c, Progress: sp.progress, Pool: sp.pool, Pricer: sp.pricer,
		Terminator: o.format.Terminator(), ShowProgress: shown, Size: in.Size, Interrupt: interrupted.Done(),
	}, in)
	if sig := caught.first(); sig != 0 {
		if shown || sp.progress.Dropped.Load() > 0 {
			c.Note(sp.progress.Summary(false))
		}
		sp.noteMissedKeys()
		return bySignal(sig)
	}
	return sp.finish(ctx, unread, err, shown)
}
