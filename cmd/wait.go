package cmd

import (
	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/throttle"
)

func newWait(c *console.Console) *cobra.Command {
	var f budgetFlags
	cmd := &cobra.Command{
		Use:   "wait SPEC",
		Short: "Take one slot, and exit",
		Long: `Wait until the budget has a slot, take it, and exit with status 0. Put it in
front of whatever must be limited. Status 75 means that no slot would come
within --max-wait, and that nothing was spent.`,
		Example: `  thr wait 60/1m --name github && gh api user
  thr wait 1/1h --name alerts --key "$host" --no-wait && page "$host"
  thr wait '90k tokens/1m' --name llm --cost tokens=1200`,
		ValidArgsFunction: completeSpec(cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			sp, err := f.open(cmd, c, args, nil)
			if err == nil {
				_, err = sp.takeSlot(cmd.Context(), throttle.Request{})
				err = sp.explain(err)
			}
			return err
		},
	}
	f.bind(cmd, false)
	f.bindDeadline(cmd)
	return cmd
}
