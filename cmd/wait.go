package cmd

import (
	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newWait(streams *console.Console) *cobra.Command {
	c := &spender{}
	c.define(streams, c.wait, &cobra.Command{
		Use:   "wait SPEC",
		Short: "Take one slot, and exit",
		Long: `Wait until the budget has a slot, take it, and exit with status 0. Put it in
front of whatever must be limited. Status 75 means that no slot would come
within --max-wait, and that nothing was spent.`,
		Example: `  thr wait 60/1m --name github && gh api user
  thr wait 1/1h --name alerts --key "$host" --no-wait && page "$host"
  thr wait '90k tokens/1m' --name llm --cost tokens=1200`,
	})
	c.bindBudget(false)
	c.bindDeadline()
	return c.Command
}

func (c *spender) wait(args []string) error {
	if err := c.open(args, nil); err != nil {
		return err
	}
	_, err := c.takeSlot(c.Context(), throttle.Request{})
	return c.explain(err)
}
