package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

type setCommand struct {
	command
	limit throttle.Limit
	key   string
}

func newSet(streams *console.Console) *cobra.Command {
	c := &setCommand{}
	c.define(streams, c.onBudget(c.run), &cobra.Command{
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
	})
	c.option("per-key", "a `SPEC` for each key of --by or --key", into(&c.limit.PerKey, spec.Parse), sampleSpecs...)
	c.option("key", "set the limit of the key `VALUE` alone", into(&c.key, parseName))
	c.option("price", priceUsage, repeated(&c.limit.Prices, llm.ParsePrice))
	c.bindMode(&c.limit.Mode)
	c.option("burst", burstUsage, into(&c.limit.Burst, spec.ParseCount))
	c.option("pressure-thresholds", "the four `RATIOS` between pressure levels (default 0.5,0.7,0.9,1.2)", into(&c.limit.Pressure.Thresholds, parseThresholds))
	c.option("pressure-sample", "measure pressure over `D` (default: the time of ten events)", into(&c.limit.Pressure.Sample, positiveDuration))
	return c.Command
}

func (c *setCommand) run() (err error) {
	words, limit := c.Flags().Args()[1:], &c.limit
	limit.Spec, err = parseSpec(words, false)
	if err != nil && !looksLikeSpec(words[0]) {
		return text.WithHint(err, "write thr set NAME SPEC, as in thr set api 60/1m")
	}
	err = cmp.Or(err, c.exclusive("key per-key", "key price", "key pressure-thresholds", "key pressure-sample"), c.checkBurst(limit.Mode, limit.Burst))
	subject := fmt.Sprintf("budget %q", c.budget.Name)
	switch {
	case err != nil:
	case c.key != "":
		subject = fmt.Sprintf("key %q of %s", text.Label(c.key), subject)
		err = c.budget.SetKey(c.Context(), c.key, limit.Spec, limit.Mode, limit.Burst)
	default:
		err = c.replaceLimit(limit)
	}
	if err != nil {
		return err
	}
	c.Notice(subject + " is set to " + status.Limit(*limit))
	if risk := c.riskOf(c.budget.Store); risk != "" {
		c.Note(risk)
	}
	return nil
}

// replaceLimit sets the limit of the whole budget, and adds to next the prices that it keeps.
func (c *setCommand) replaceLimit(next *throttle.Limit) error {
	old, _ := c.budget.Policy(c.Context()) // if the store fails, Set reports it
	for _, w := range next.Spec.Windows {
		// 100k/s in place of 1MB/s would lift the limit on a running copy.
		if w.Abbreviated && slices.Contains(unitsOf(old.Spec), spec.Bytes) && !slices.Contains(unitsOf(next.Spec), spec.Bytes) {
			return text.WithHint(fmt.Errorf("budget %q limits bytes, and %s counts lines", c.budget.Name, w), text.BytesOrLines(w))
		}
	}
	countsMoney := len(llm.MoneyUnits(append(unitsOf(next.Spec), unitsOf(next.PerKey)...))) > 0
	switch {
	case next.Prices != nil && !countsMoney:
		return llm.ErrNoMoneyUnit
	case next.Prices == nil && countsMoney:
		next.Prices = old.Prices // so that raising a cap stops no caller
	}
	return c.budget.Set(c.Context(), *next)
}

func unitsOf(s spec.Spec) (units []string) {
	for _, w := range s.Windows {
		units = append(units, w.Unit)
	}
	return units
}

func parseThresholds(list string) (t [4]float64, err error) {
	if _, err := fmt.Sscanf(strings.ReplaceAll(list, " ", ""), "%g,%g,%g,%g\n", &t[0], &t[1], &t[2], &t[3]); err != nil {
		return t, fmt.Errorf("%q is not four ratios, such as 0.5,0.7,0.9,1.2", list)
	}
	return t, nil
}
