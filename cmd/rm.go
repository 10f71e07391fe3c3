package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newRemove(c *console.Console) *cobra.Command {
	var store storeFlag
	cmd := &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a budget",
		Long: `Remove the budget's limit, its spending and what servers have said. Running
callers that brought a spec start it afresh, and the others stop.`,
		Example:           `  thr rm github`,
		Args:              needs(1, 1, "a NAME"),
		ValidArgsFunction: store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			return store.withBudget(cmd, c, args[0], func(ctx context.Context, b *throttle.Budget) error { return b.Remove(ctx) })
		},
	}
	store.bind(cmd)
	return cmd
}
