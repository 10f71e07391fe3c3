package cmd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

const busiestKeys = 5

type statusOptions struct {
	store storeFlag
	json  bool
}

func newStatus(c *console.Console) *cobra.Command {
	o := &statusOptions{}
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show what is left of a budget, or of all",
		Long: `Show the budget's limit and how much of it is used, the busiest keys, running
work, and what servers have reported. It spends nothing.`,
		Example: `  thr status
  thr status github --json | jq .windows[0].remaining`,
		Args:              needs(0, 1, "at most one NAME"),
		ValidArgsFunction: o.store.completeName,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	o.store.bind(cmd)
	cmd.Flags().BoolVar(&o.json, "json", false, "write one JSON object for each budget")
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, c *console.Console, names []string) error {
	store, err := o.store.open()
	if err != nil {
		return err
	}
	all := len(names) == 0
	if all {
		names, err = store.Names(cmd.Context())
		slices.Sort(names)
	}
	out := bufio.NewWriter(c.Out) // its errors come out of Flush
	for _, name := range names {
		b := newBudget(store, name, c)
		// One that has just expired is no error, and one that is broken hides no other.
		if problem := o.show(cmd.Context(), c, out, b); !all || !errors.Is(problem, throttle.ErrNoBudget) {
			err = errors.Join(err, explainBudget(b, problem))
		}
	}
	if !o.json && (err == nil || all && len(names) > 0) {
		if len(names) == 0 {
			_, _ = fmt.Fprint(out, "no budgets yet\n\n")
		}
		_, _ = fmt.Fprintf(out, "store: %s\n", text.Printable(store.String()))
	}
	return errors.Join(err, out.Flush(), store.Close())
}

func (o *statusOptions) show(ctx context.Context, c *console.Console, out *bufio.Writer, b *throttle.Budget) error {
	s, err := b.Status(ctx, busiestKeys)
	switch {
	case err != nil:
		return err
	case o.json:
		return status.WriteJSON(out, b.Name, b.Store.String(), &s)
	}
	return status.WriteTable(out, b.Name, &s, console.Colour(c.Out))
}
