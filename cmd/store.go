package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/plan"
	"github.com/thr/thr/throttle"
)

// storeFlag says where budgets live.
type storeFlag struct{ location string }

func (f *storeFlag) bind(cmd *cobra.Command) {
	cmd.Flags().Var(parsed(&f.location, parseName, ""), "store", "where budgets live: a `DIR` or a redis:// URL (THR_STORE; default ~/.local/state/thr)")
}

// withBudget runs a command that is about one named budget.
func (f *storeFlag) withBudget(cmd *cobra.Command, c *console.Console, name string, use func(context.Context, *throttle.Budget) error) error {
	if _, err := parseName(name); err != nil {
		return fmt.Errorf("NAME: %w", err)
	}
	store, err := plan.OpenStore(f.location)
	if err != nil {
		return err
	}
	b := plan.Budget(store, name, c.Note)
	return errors.Join(plan.ExplainBudget(b, use(cmd.Context(), b)), store.Close())
}
