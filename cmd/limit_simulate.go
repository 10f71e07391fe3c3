package cmd

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/plan"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// recall takes what was left out from the budget's last caller.
func (f *limitFlags) recall(cmd *cobra.Command, b *throttle.Budget) (spec.Spec, error) {
	last, err := b.Policy(cmd.Context())
	switch {
	case err != nil:
		return spec.Spec{}, plan.ExplainBudget(b, err)
	case last.Origin == throttle.Brought:
		return spec.Spec{Unlimited: true}, nil
	}
	if !cmd.Flags().Changed("mode") {
		f.options.Mode = last.Mode
	}
	if f.options.Keyed = !last.PerKey.IsZero(); !f.options.Keyed {
		return last.Spec, nil
	}
	if !cmd.Flags().Changed("total") && !last.Spec.Unlimited {
		f.options.Total = last.Spec
	}
	return last.PerKey, nil
}

func (f *limitFlags) resolve(cmd *cobra.Command, s spec.Spec, _ func(spec.Window) time.Duration) (throttle.Options, error) {
	l, err := f.limit(cmd, s)
	_, costErr := l.Limiter(cmd.Context())
	o := f.options
	if o.Keyed = o.Keyed || f.pricer.By != nil || f.pricer.Key != ""; f.margin != nil {
		o.Margin = func(spec.Window) time.Duration { return *f.margin }
	}
	return o, errors.Join(err, costErr)
}

func (f *limitFlags) checkFixedCost(*throttle.Limiter) error { return nil }
