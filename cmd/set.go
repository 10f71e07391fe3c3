package cmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

func newSet(c *console.Console) *cobra.Command {
	var store storeFlag
	var limit throttle.Limit
	cmd := &cobra.Command{
		Use:   "set NAME SPEC",
		Short: "Give a budget a limit of its own",
		Long: `Give the budget a limit that binds every caller, on top of any spec that the
caller brings. It reaches running callers within a second, refunds nothing, and
stays until the next thr set or thr rm.`,
		Example: `  thr set api 600/1m,10000/day@UTC
  thr set api '600/1m,4 at once' --per-key 10/s
  thr set team '50 usd/1d' --price 3,15
  thr set backup 5MB/s`,
		Args:              needs(2, spec.MaxLength, "a NAME and a SPEC"),
		ValidArgsFunction: store.completeNameThenSpec,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if _, nameErr := spec.Parse(args[0]); nameErr == nil && !looksLikeSpec(args[1]) {
				return text.WithHint(fmt.Errorf("%q is not a spec", args[1]), "the name comes first: thr set NAME SPEC")
			}
			limit.Spec, err = parseSpec(args[1:], false)
			if err = cmp.Or(err, checkBurst(cmd.Flags())); err != nil {
				return err
			}
			return store.withBudget(cmd, c, args[0], func(ctx context.Context, b *throttle.Budget) error {
				if err := checkBytesKept(ctx, b, limit.Spec); err != nil {
					return err
				}
				if limit.Prices, err = pricesToSet(ctx, b, limit); err != nil {
					return err
				}
				if err := b.Set(ctx, limit); err != nil || !c.Watched() {
					return err
				}
				p, err := b.Policy(ctx)
				if err == nil {
					c.Note(fmt.Sprintf("budget %q is set to %s", b.Name, status.Limit(p)))
				}
				return err
			})
		},
	}
	cmd.Flags().Var(parsed(&limit.PerKey, spec.Parse, ""), "per-key", "a `SPEC` for each key of --by or --key")
	completeFlag(cmd, "per-key", sampleSpecs()...)
	bindPrices(cmd, &limit.Prices)
	bindMode(cmd, &limit.Mode)
	bindBurst(cmd, &limit.Burst)
	store.bind(cmd)
	return cmd
}

// checkBytesKept refuses 100k/s in place of 1MB/s, which would lift the limit on a running copy.
func checkBytesKept(ctx context.Context, b *throttle.Budget, next spec.Spec) error {
	inBytes := func(w spec.Window) bool { return w.Unit == spec.Bytes }
	i := slices.IndexFunc(next.Windows, func(w spec.Window) bool { return w.Abbreviated })
	if i < 0 || slices.ContainsFunc(next.Windows, inBytes) {
		return nil
	}
	// Set meets any failure of the store.
	if p, _ := b.Policy(ctx); slices.ContainsFunc(p.Spec.Windows, inBytes) {
		return text.WithHint(fmt.Errorf("budget %q limits bytes, and %s counts lines", b.Name, next.Windows[i]), text.BytesOrLines(next.Windows[i]))
	}
	return nil
}
