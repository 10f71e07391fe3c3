package cmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

type setOptions struct {
	limit throttle.Limit
	key   string
}

func newSet(c *console.Console) *cobra.Command {
	o := &setOptions{}
	cmd := &cobra.Command{
		Use:   "set NAME SPEC",
		Short: "Give a budget, or one of its keys, a limit of its own",
		Long: `Give the budget a limit that binds every caller, on top of any spec that the
caller brings. It reaches running callers within a second, refunds nothing, and
stays until the next thr set or thr rm.

With --key, SPEC is for that key alone, in place of --per-key. Write the key as
thr status shows it: exactly what --by picks, such as /search for --by path.`,
		Example: `  thr set api 600/1m,10000/day@UTC
  thr set api '600/1m,4 at once' --per-key 10/s
  thr set api 30/1m --key /search
  thr set team '50 usd/1d' --price 3,15
  thr set backup 5MB/s`,
		Args: needs(2, spec.MaxLength, "a NAME and a SPEC"),
	}
	flags := cmd.Flags()
	flags.Var(parsed(&o.limit.PerKey, spec.Parse, ""), "per-key", "a `SPEC` for each key of --by or --key")
	completeFlag(cmd, "per-key", sampleSpecs...)
	bindKey(cmd, &o.key, "set the limit of the key `VALUE` alone")
	bindPrices(cmd, &o.limit.Prices)
	bindMode(cmd, &o.limit.Mode)
	bindBurst(cmd, &o.limit.Burst)
	flags.Var(parsed(&o.limit.Pressure.Thresholds, parseThresholds, ""), "pressure-thresholds", "the four `RATIOS` between pressure levels (default 0.5,0.7,0.9,1.2)")
	flags.Var(parsed(&o.limit.Pressure.Sample, positiveDuration, ""), "pressure-sample", "measure pressure over `D` (default: the time of ten events)")
	return onBudget(cmd, c, func(ctx context.Context, b *throttle.Budget) error {
		if err := o.parse(flags); err != nil {
			return err
		}
		if err := o.set(ctx, b); err != nil {
			return err
		}
		subject := fmt.Sprintf("budget %q", b.Name)
		if o.key != "" {
			subject = fmt.Sprintf("key %q of %s", text.Label(o.key), subject)
		}
		if c.Watched() {
			c.Note(subject + " is set to " + status.Limit(o.limit))
		}
		if risk := riskOf(ctx, b.Store); risk != "" {
			c.Note(risk)
		}
		return nil
	})
}

// parse reads SPEC, and checks that the flags go together.
func (o *setOptions) parse(flags *pflag.FlagSet) (err error) {
	args := flags.Args()
	o.limit.Spec, err = parseSpec(args[1:], false)
	if err != nil && !looksLikeSpec(args[1]) {
		return text.WithHint(err, "write thr set NAME SPEC, as in thr set api 60/1m")
	}
	for _, ofBudget := range []string{"per-key", "price", "pressure-thresholds", "pressure-sample"} {
		err = cmp.Or(err, exclusive(flags, "key", ofBudget))
	}
	return cmp.Or(err, checkBurst(flags))
}

func (o *setOptions) set(ctx context.Context, b *throttle.Budget) (err error) {
	if o.key != "" {
		return b.SetKey(ctx, o.key, o.limit.Spec, o.limit.Mode, o.limit.Burst)
	}
	if err := checkBytesKept(ctx, b, o.limit.Spec); err != nil {
		return err
	}
	if o.limit.Prices, err = pricesToSet(ctx, b, o.limit); err != nil {
		return err
	}
	return b.Set(ctx, o.limit)
}

func parseThresholds(list string) (t [4]float64, err error) {
	if _, err := fmt.Sscanf(strings.ReplaceAll(list, " ", ""), "%g,%g,%g,%g\n", &t[0], &t[1], &t[2], &t[3]); err != nil {
		return t, fmt.Errorf("%q is not four ratios, such as 0.5,0.7,0.9,1.2", list)
	}
	return t, nil
}

// checkBytesKept refuses 100k/s in place of 1MB/s, which would lift the limit on a running copy.
func checkBytesKept(ctx context.Context, b *throttle.Budget, next spec.Spec) error {
	inBytes := func(w spec.Window) bool { return w.Unit == spec.Bytes }
	i := slices.IndexFunc(next.Windows, func(w spec.Window) bool { return w.Abbreviated })
	if i < 0 || slices.ContainsFunc(next.Windows, inBytes) {
		return nil
	}
	// If the store fails, Set reports it.
	if p, _ := b.Policy(ctx); slices.ContainsFunc(p.Spec.Windows, inBytes) {
		return text.WithHint(fmt.Errorf("budget %q limits bytes, and %s counts lines", b.Name, next.Windows[i]), text.BytesOrLines(next.Windows[i]))
	}
	return nil
}
