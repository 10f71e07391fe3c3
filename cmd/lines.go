package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/filter"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/throttle"
)

type linesOptions struct {
	budgetFlags
	pool     poolFlags
	format   item.Format
	progress bool
}

func newLines(c *console.Console) *cobra.Command {
	o := &linesOptions{budgetFlags: budgetFlags{isFilter: true}, format: item.Format{Raw: true}}
	cmd := &cobra.Command{
		Use:   "lines SPEC [FILE...]",
		Short: "Pass lines through at a limited rate (the default command)",
		Long: `Copy the files, or standard input, to standard output at the rate that SPEC
allows. Bytes pass unchanged, and each line is written as soon as it may go.

The budget is private to this process unless it has a --name.`,
		Example: `  tail -f app.log | thr 10/s
  thr 100/s -m even events.jsonl
  tail -f app.log | thr 5/1m --by field:3 --drop
  thr 1MB/s < backup.tar | ssh backup 'cat > backup.tar'`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	o.bind(cmd, true)
	o.bindDeadline(cmd)
	o.pool.bindQueue(cmd, defaultQueue, 0)
	bindNUL(cmd, &o.format.NUL)
	cmd.Flags().BoolVar(&o.progress, "progress", false, "show progress, if standard error is a terminal")
	return cmd
}

func (o *linesOptions) run(cmd *cobra.Command, c *console.Console, args []string) error {
	sp, in, err := o.openWithInput(cmd, c, args, "lines")
	if err != nil {
		return err
	}
	o.pool.apply(&sp.pool)
	ctx, shown := pipe.Watch(cmd.Context(), c.Out), o.progress && c.CanShowProgress()
	run := o.runDirect
	if o.pricer.By != nil || cmd.Flags().Changed("overflow") {
		run = o.runQueued
	}
	result, err := run(ctx, sp, in, shown)
	return sp.finish(ctx, result, err, shown)
}

func (o *linesOptions) runDirect(ctx context.Context, sp *spender, in *item.Input, shown bool) (batch.Result, error) {
	err := filter.Run(ctx, filter.Config{
		Console: sp.console, Progress: sp.progress, Pool: sp.pool, Windows: sp.windows, Pricer: sp.pricer,
		Terminator: o.format.Terminator(), ShowProgress: shown,
	}, in)
	if refusal, ok := errors.AsType[*throttle.RefusedError](err); ok {
		return batch.Result{Unread: true, Refusal: &refusal.Decision}, nil
	}
	if errors.Is(err, filter.ErrDeadline) || errors.Is(err, pipe.ErrBroken) {
		return batch.Result{Unread: true}, nil
	}
	return batch.Result{}, err
}

func (o *linesOptions) runQueued(ctx context.Context, sp *spender, in *item.Input, shown bool) (batch.Result, error) {
	s := sp.settings(func(yield func(item.Item) error) error { return in.Read(o.format, yield) })
	s.ShowProgress = shown
	out, _ := sp.console.Writers(shown)
	action := filter.NewQueued(out, o.format.Terminator())
	result, err := batch.Run(ctx, s, action)
	if err == nil {
		err = action.Flush()
	}
	return result, err
}
