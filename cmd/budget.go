package cmd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

// budgetFlags choose a budget, and how long to wait for it. Every command that
// spends has them.
type budgetFlags struct {
	limitFlags
	store           storeFlag
	name            string
	private, noWait bool
	maxWait         *time.Duration
	deadline        *time.Duration
	// isFilter means private unless named, and no margin.
	isFilter bool
}

func (f *budgetFlags) bind(cmd *cobra.Command, hasItems bool) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(parsed(&f.options.Mode, throttle.ParseMode, "sliding"), "mode", "m", modeUsage)
	flags.Var(parsed(&f.name, parseName, ""), "name", "spend from the stored budget `NAME`; SPEC then defaults to its last (THR_NAME)")
	flags.BoolVar(&f.private, "private", false, "use a budget that lives and dies with this process")
	f.store.bind(cmd)
	flags.Var(optional(&f.maxWait, spec.ParseDuration), "max-wait", "give up on an item whose slot is more than `D` away")
	flags.BoolVar(&f.noWait, "no-wait", false, "the same as --max-wait 0")
	margin := "5% of the period, from 50ms to 1s"
	if f.isFilter {
		margin = "none"
	}
	f.limitFlags.bind(cmd, hasItems, margin)
	flags.Var(parsed(&f.options.YieldAt, parseYieldLevel, ""), "yield-at", "wait while pressure is `LEVEL` or worse: good, concerning, warning or critical (THR_YIELD_AT)")
	flags.Var(parsed(&f.options.Pressure.Thresholds, parseThresholds, ""), "pressure-thresholds", "the four `RATIOS` between pressure levels (default 0.5,0.7,0.9,1.2)")
	flags.Var(parsed(&f.options.Pressure.Sample, positiveDuration, ""), "pressure-sample", "measure pressure over `D` (default: the time of ten events)")
	completeFlag(cmd, "mode", throttle.ModeNames()...)
	completeFlag(cmd, "yield-at", throttle.LevelNames()[1:]...)
	completeNameFlag(cmd, &f.store)
}

func (f *budgetFlags) bindDeadline(cmd *cobra.Command) {
	cmd.Flags().Var(optional(&f.deadline, positiveDuration), "deadline", "start nothing new after `D`")
}

func parseYieldLevel(name string) (throttle.Level, error) {
	level, err := throttle.ParseLevel(name)
	if err == nil && level == throttle.OK {
		return 0, errors.New("pressure is always ok or worse, so nothing would ever go; use good, concerning, warning or critical")
	}
	return level, err
}

// named reads the environment, and reports whether the budget has a name.
func (f *budgetFlags) named(cmd *cobra.Command) (bool, error) {
	flags := cmd.Flags()
	err := cmp.Or(exclusive(flags, "name", "private"), exclusive(flags, "store", "private"), exclusive(flags, "max-wait", "no-wait", "drop", "skip"),
		fromEnv(flags, "name", "yield-at"))
	if f.private {
		f.name = ""
	}
	return f.name != "", err
}

// A spender is a limiter on its budget, with all that a command needs around it.
type spender struct {
	console *console.Console
	// windows holds the spec's, then the total's.
	windows []spec.Window
	pricer  *item.Pricer
	// pool holds the limiter and the deadlines.
	pool     pool.Settings
	progress *console.Progress
	budget   *throttle.Budget
	// unnamed means that thr chose the stored budget's name.
	unnamed bool
	// typed means that items come from the keyboard, where a progress line would be in the way.
	typed   bool
	notices notices
}

// open returns the spender for s, which is zero if it was left out. program
// names a budget that has no --name.
func (f *budgetFlags) open(cmd *cobra.Command, c *console.Console, s spec.Spec, program string) (sp *spender, err error) {
	sp = &spender{console: c, pricer: &f.pricer}
	if f.name != "" || !f.private && !f.isFilter {
		store, err := f.store.open(cmd)
		if err != nil {
			return nil, err
		}
		sp.budget, sp.unnamed = storedBudget(c, store, cmp.Or(f.name, s.String()+":"+program)), f.name == ""
		if !sp.unnamed {
			sp.budget.Keep = namedKeep
		}
	}
	if s.IsZero() {
		if s, err = f.recall(cmd, sp.budget); err != nil {
			return nil, err
		}
	}
	margin := throttle.DefaultMargin
	if f.isFilter {
		margin = nil
	}
	o, err := f.resolve(cmd, s, margin)
	if err != nil {
		return nil, err
	}
	o.Budget, o.Waiting, o.Precise = sp.budget, sp.waiting, true
	sp.windows = slices.Concat(s.Windows, o.Total.Windows)
	sp.progress = console.NewProgress(spec.Spec{Windows: sp.windows})
	sp.pool = pool.Settings{MaxWait: f.maxWait, Waiting: sp.waiting}
	if f.noWait {
		sp.pool.MaxWait = new(time.Duration(0))
	}
	if f.deadline != nil {
		sp.pool.Deadline = time.Now().Add(*f.deadline)
	}
	if sp.pool.Limiter, err = throttle.New(s, o); err != nil {
		return nil, err
	}
	for _, w := range sp.windows {
		if o.Mode == throttle.Burst && w.Zone == nil && c.Watched() {
			c.Note(text.Sustained(w))
		}
	}
	return sp, f.checkFixedCost(sp.pool.Limiter)
}

// recall takes what was left out from the budget's last caller.
func (f *limitFlags) recall(cmd *cobra.Command, b *throttle.Budget) (spec.Spec, error) {
	last, err := b.Policy(cmd.Context())
	switch {
	case err != nil:
		return spec.Spec{}, explainMissing(b, err)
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

// takeSlot waits for the one slot of a command without items.
func (sp *spender) takeSlot(ctx context.Context, open bool) (*throttle.Grant, error) {
	req, err := sp.pricer.Request("")
	if err != nil {
		return nil, err
	}
	req.Deadline, req.Open = sp.pool.DeadlineFrom(time.Now()), open
	d, err := sp.pool.Limiter.WaitFor(ctx, req)
	return d.Grant, sp.explain(err)
}

// openAlone reads arguments that are only SPEC.
func (f *budgetFlags) openAlone(cmd *cobra.Command, c *console.Console, args []string) (*spender, error) {
	named, err := f.named(cmd)
	if err != nil {
		return nil, err
	}
	s, err := onlySpec(args, named)
	if err != nil {
		return nil, err
	}
	return f.open(cmd, c, s, cmd.Name())
}
