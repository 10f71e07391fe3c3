package cmd

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
)

type forgetCommand struct {
	command
	key string
}

func newReset(streams *console.Console) *cobra.Command {
	c := &forgetCommand{}
	c.define(streams, c.onBudget(c.reset), &cobra.Command{
		Use:   "reset NAME",
		Short: "Forget what a budget has spent",
		Long: `Forget the budget's spending for every key, its pause, and what servers have
said. Its limits stay. Running waiters go within a second.

With --key, forget only what that key has spent in its own windows.`,
		Example: `  thr reset github
  thr reset alerts --key db1`,
		Args: needs(1, 1, "a NAME"),
	})
	c.option("key", "reset the key `VALUE` alone", into(&c.key, parseName))
	return c.Command
}

func (c *forgetCommand) reset() error {
	if c.key != "" {
		return c.budget.ResetKey(c.Context(), c.key)
	}
	return c.budget.Reset(c.Context())
}

func newRemove(streams *console.Console) *cobra.Command {
	c := &forgetCommand{}
	c.define(streams, c.onBudget(c.remove), &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a budget",
		Long: `Remove the budget's limits, its spending and what servers have said. Running
callers that brought a spec start it afresh, and the others stop. Running work
keeps its places.

With --key, remove only that key's own limit, and its spending.`,
		Example: `  thr rm github
  thr rm github --key search`,
		Args: needs(1, 1, "a NAME"),
	})
	c.option("key", "remove the key `VALUE` alone", into(&c.key, parseName))
	return c.Command
}

func (c *forgetCommand) remove() error {
	if c.key != "" {
		return c.budget.RemoveKey(c.Context(), c.key)
	}
	// KeyStatus lists running work without reading every key. If the store fails, so does Remove.
	s, _ := c.budget.KeyStatus(c.Context(), "")
	if err := c.budget.Remove(c.Context()); err != nil {
		return err
	}
	named := map[string]bool{}
	for _, g := range s.Open {
		if g.Place && !named[g.Holder] {
			named[g.Holder] = true
			c.Note(cmp.Or(g.Holder, "a caller") + " is still running, and keeps its place")
		}
	}
	return nil
}
