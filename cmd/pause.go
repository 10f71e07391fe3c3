package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func newPause(c *console.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause NAME DURATION",
		Short: "Stop all spending from a budget for a while",
		Long: `Give no slots from the budget for DURATION, to running waiters and new ones
alike. A later pause replaces an earlier one, so a DURATION of 0 ends it.`,
		Example: `  thr pause github 5m
  thr pause github 0`,
		Args: needs(2, 2, "a NAME and a DURATION"),
	}
	return onBudget(cmd, c, func(ctx context.Context, b *throttle.Budget) error {
		given := cmd.Flags().Arg(1)
		d, err := spec.ParseDuration(given)
		if err != nil {
			return fmt.Errorf("DURATION %q: %w", given, err)
		}
		// Pausing before first use is fine, but a mistyped name must not pass unseen.
		_, missing := b.Policy(ctx)
		if err := b.Pause(ctx, d); err != nil {
			return err
		}
		if errors.Is(missing, throttle.ErrNoBudget) {
			c.Note(fmt.Sprintf("budget %q is new in %s", b.Name, b.Store))
		}
		if c.Watched() && d > 0 {
			c.Note(fmt.Sprintf("budget %q is paused, and resumes %s", b.Name, text.In(d)))
		}
		return nil
	})
}
