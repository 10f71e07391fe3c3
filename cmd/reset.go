package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newReset(c *console.Console) *cobra.Command {
	var store storeFlag
	var key string
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Forget what a budget has spent",
		Long: `Forget the budget's spending for every key, its pause, and what servers have
said. Its limits stay. Running waiters go within a second.

With --key, forget only what that key has spent in its own windows.`,
		Example: `  thr reset github
  thr reset alerts --key db1`,
		Args:              needs(1, 1, "a NAME"),
		ValidArgsFunction: store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return store.withBudget(cmd, c, args[0], func(ctx context.Context, b *throttle.Budget) error {
				if key != "" {
					return b.ResetKey(ctx, key)
				}
				return b.Reset(ctx)
			})
		},
	}
	bindKey(cmd, &key, "reset the key `VALUE` alone")
	store.bind(cmd)
	return cmd
}
