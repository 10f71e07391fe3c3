package cmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const busiestKeys = 5

type statusCommand struct {
	command
	json bool
	key  string
}

func newStatus(streams *console.Console) *cobra.Command {
	c := &statusCommand{}
	c.define(streams, c.run, &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show what is left of a budget, or of all",
		Long: `Show the budget's limit and how much of it is used, the busiest keys, running
work, who waits and why, and what servers have reported. It spends nothing.`,
		Example: `  thr status
  thr status github --key search
  thr status github --json | jq .windows[0].remaining`,
		Args: needs(0, 1, "at most one NAME"),
	})
	c.option("key", "show the budget as a caller with the key `VALUE` meets it", into(&c.key, parseName))
	c.toggle("json", "write one JSON object for each budget", &c.json)
	return c.Command
}

func (c *statusCommand) run(names []string) error {
	all := len(names) == 0
	store, err := c.openStore()
	if err := cmp.Or(c.onlyWith(!all, "the budget's NAME", "key"), err); err != nil {
		return err
	}
	if all {
		if names, err = store.Names(c.Context()); err != nil {
			return err
		}
	}
	// The errors of out come out of Flush.
	out, risk := bufio.NewWriter(c.Out), c.riskOf(store)
	for _, name := range slices.Sorted(slices.Values(names)) {
		c.useBudget(store, name)
		// One that has just expired is no error, and one that is broken hides no other.
		if problem := c.show(out, risk); !all || !errors.Is(problem, throttle.ErrNoBudget) {
			err = errors.Join(err, problem)
		}
	}
	if !c.json && (err == nil || all) {
		if len(names) == 0 {
			_, _ = fmt.Fprint(out, "no budgets yet\n\n")
		}
		_, _ = fmt.Fprintln(out, strings.TrimSpace("store: "+text.Printable(store.String())+"\n"+risk))
	}
	return errors.Join(err, out.Flush())
}

func (c *statusCommand) show(out io.Writer, risk string) (err error) {
	var s throttle.Status
	if c.key != "" {
		s, err = c.budget.KeyStatus(c.Context(), c.key)
	} else {
		s, err = c.budget.Status(c.Context(), busiestKeys)
	}
	switch {
	case err != nil:
		return err
	case c.json:
		return status.WriteJSON(out, c.budget, risk, &s)
	}
	style := status.Style{Colour: console.Colour(c.Out), OneKey: c.key != ""}
	if console.IsTerminal(c.Out) {
		style.Width = console.Width(c.Out)
	}
	return status.WriteTable(out, c.budget.Name, &s, style)
}
