package cmd

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/llm"
	"github.com/thr/thr/throttle"
)

func bindPrices(cmd *cobra.Command, prices *[]string) {
	cmd.Flags().Var(repeated(prices, llm.ParsePrice), "price", "what a million tokens cost: `[MODEL=]IN,OUT`, then perhaps CACHE_READ,CACHE_WRITE")
}

// bindMeter makes a command that sends requests pay for its calls to language models.
func (f *budgetFlags) bindMeter(cmd *cobra.Command) {
	meter := &f.settle.Meter
	bindPrices(cmd, &meter.Prices)
	f.metered = func(l *throttle.Limiter) ([]string, error) { return meter.Start(l, f.pricer.Costs) }
}

// pricesToSet returns the prices that a budget has after thr set. Without new ones
// it keeps its own while it counts money, so that raising a cap stops no caller.
func pricesToSet(ctx context.Context, b *throttle.Budget, next throttle.Limit) ([]string, error) {
	var units []string
	for _, w := range slices.Concat(next.Spec.Windows, next.PerKey.Windows) {
		units = append(units, w.Unit)
	}
	money := llm.MoneyUnits(units)
	switch {
	case len(money) == 0 && len(next.Prices) > 0:
		return nil, llm.ErrNoMoneyUnit
	case len(money) == 0 || len(next.Prices) > 0:
		return next.Prices, nil
	}
	p, _ := b.Policy(ctx) // Set meets any failure of the store
	return p.Prices, nil
}
