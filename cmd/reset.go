package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newReset(c *console.Console) *cobra.Command {
	var store storeFlag
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Forget what a budget has spent",
		Long: `Forget the budget's spending for every key, its pause, and what servers have
said. Its limit stays. Running waiters go within a second.`,
		Example:           `  thr reset github`,
		Args:              needs(1, 1, "a NAME"),
		ValidArgsFunction: store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return store.withBudget(cmd, c, args[0], func(ctx context.Context, b *throttle.Budget) error { return b.Reset(ctx) })
		},
	}
	store.bind(cmd)
	return cmd
}
