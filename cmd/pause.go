package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
)

func newPause(streams *console.Console) *cobra.Command {
	c := &command{}
	c.define(streams, c.onBudget(c.pause), &cobra.Command{
		Use:   "pause NAME DURATION",
		Short: "Stop all spending from a budget for a while",
		Long: `Give no slots from the budget for DURATION, to running waiters and new ones
alike. A later pause replaces an earlier one, so a DURATION of 0 ends it.`,
		Example: `  thr pause github 5m
  thr pause github 0`,
		Args: needs(2, 2, "a NAME and a DURATION"),
	})
	return c.Command
}

func (c *command) pause() error {
	given := c.Flags().Arg(1)
	d, err := spec.ParseDuration(given)
	if err != nil {
		return fmt.Errorf("DURATION %q: %w", given, err)
	}
	c.noteIfNew()
	err = c.budget.Pause(c.Context(), d)
	if err == nil && d > 0 {
		c.Notice(fmt.Sprintf("budget %q is paused, and resumes %s", c.budget.Name, text.In(d)))
	}
	return err
}
