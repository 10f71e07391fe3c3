package cmd

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newRemove(c *console.Console) *cobra.Command {
	var store storeFlag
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
		Args:              needs(1, 1, "a NAME"),
		ValidArgsFunction: store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return store.withBudget(cmd, c, args[0], func(ctx context.Context, b *throttle.Budget) error {
				if key != "" {
					return b.RemoveKey(ctx, key)
				}
				return remove(ctx, c, b)
			})
		},
	}
	bindKey(cmd, &key, "remove the key `VALUE` alone")
	store.bind(cmd)
	return cmd
}

func remove(ctx context.Context, c *console.Console, b *throttle.Budget) error {
	s, _ := b.KeyStatus(ctx, "") // it lists running work without reading every key; Remove meets any failure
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
}
