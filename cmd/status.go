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
	key   string
	// risk is how the store can lose spending, if it can.
	risk string
}

func newStatus(c *console.Console) *cobra.Command {
	o := &statusOptions{}
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show what is left of a budget, or of all",
		Long: `Show the budget's limit and how much of it is used, the busiest keys, running
work, who waits and why, and what servers have reported. It spends nothing.`,
		Example: `  thr status
  thr status github --key search
  thr status github --json | jq .windows[0].remaining`,
		Args:              needs(0, 1, "at most one NAME"),
		ValidArgsFunction: o.store.completeName,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, c, args) },
	}
	bindKey(cmd, &o.key, "show the budget as a caller with the key `VALUE` meets it")
	o.store.bind(cmd)
	cmd.Flags().BoolVar(&o.json, "json", false, "write one JSON object for each budget")
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, c *console.Console, names []string) error {
	if o.key != "" && len(names) == 0 {
		return errors.New("--key needs the budget's NAME")
	}
	store, err := o.store.open()
	if err != nil {
		return err
	}
	o.risk = riskOf(cmd.Context(), store)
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
		if o.risk != "" {
			_, _ = fmt.Fprintln(out, o.risk)
		}
	}
	return errors.Join(err, out.Flush(), store.Close())
}

func (o *statusOptions) show(ctx context.Context, c *console.Console, out *bufio.Writer, b *throttle.Budget) error {
	read := func() (throttle.Status, error) { return b.Status(ctx, busiestKeys) }
	if o.key != "" {
		read = func() (throttle.Status, error) { return b.KeyStatus(ctx, o.key) }
	}
	s, err := read()
	switch {
	case err != nil:
		return err
	case o.json:
		return status.WriteJSON(out, b.Name, b.Store.String(), o.risk, &s)
	}
	style := status.Style{Colour: console.Colour(c.Out), OneKey: o.key != ""}
	if console.IsTerminal(c.Out) {
		style.Width = console.Width(c.Out)
	}
	return status.WriteTable(out, b.Name, &s, style)
}
