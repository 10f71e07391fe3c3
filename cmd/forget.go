package cmd

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newReset(c *console.Console) *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Forget what a budget has spent",
		Long: `Forget the budget's spending for every key, its pause, and what servers have
said. Its limits stay. Running waiters go within a second.

With --key, forget only what that key has spent in its own windows.`,
		Example: `  thr reset github
  thr reset alerts --key db1`,
		Args: needs(1, 1, "a NAME"),
	}
	bindKey(cmd, &key, "reset the key `VALUE` alone")
	return onBudget(cmd, c, func(ctx context.Context, b *throttle.Budget) error {
		if key != "" {
			return b.ResetKey(ctx, key)
		}
		return b.Reset(ctx)
	})
}

func newRemove(c *console.Console) *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a budget",
		Long: `Remove the budget's limits, its spending and what servers have said. Running
callers that brought a spec start it afresh, and the others stop. Running work
keeps its places.

With --key, remove only that key's own limit, and its spending.`,
		Example: `  thr rm github
  thr rm github --key search`,
		Args: needs(1, 1, "a NAME"),
	}
	bindKey(cmd, &key, "remove the key `VALUE` alone")
	return onBudget(cmd, c, func(ctx context.Context, b *throttle.Budget) error {
		if key != "" {
			return b.RemoveKey(ctx, key)
		}
		// KeyStatus lists running work without reading every key. If the store fails, so does Remove.
		s, _ := b.KeyStatus(ctx, "")
		if err := b.Remove(ctx); err != nil {
			return err
		}
		var named []string
		for _, g := range s.Open {
			if g.Place && !slices.Contains(named, g.Holder) {
				named = append(named, g.Holder)
				c.Note(cmp.Or(g.Holder, "a caller") + " is still running, and keeps its place")
			}
		}
		return nil
	})
}
