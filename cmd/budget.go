package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/plan"
	"github.com/thr/thr/cmd/internal/settle"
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
	// settle is bound where work runs, and so has an end.
	settle settle.Rules
	// isFilter means private unless named, and no margin.
	isFilter bool
}

func (f *budgetFlags) bind(cmd *cobra.Command, hasItems bool) {
	flags := cmd.Flags()
	flags.SortFlags = false
	bindMode(cmd, &f.options.Mode)
	flags.Var(parsed(&f.name, parseName, ""), "name", "share the budget `NAME` (THR_NAME)")
	flags.BoolVar(&f.private, "private", false, "use a budget that lives and dies with this process")
	f.store.bind(cmd)
	flags.Var(optional(&f.maxWait, spec.ParseDuration), "max-wait", "give up if the slot is more than `D` away")
	flags.BoolVar(&f.noWait, "no-wait", false, "the same as --max-wait 0")
	margin := "5% of the period, at most 1s"
	if f.isFilter {
		margin = "none"
	}
	f.limitFlags.bind(cmd, hasItems, margin)
	flags.Var(parsed(&f.options.YieldAt, parseYieldLevel, ""), "yield-at", "wait while pressure is `LEVEL` or worse: good, concerning, warning or critical (THR_YIELD_AT)")
	flags.Var(parsed(&f.options.Pressure.Thresholds, parseThresholds, ""), "pressure-thresholds", "the four `RATIOS` between pressure levels (default 0.5,0.7,0.9,1.2)")
	flags.Var(parsed(&f.options.Pressure.Sample, positiveDuration, ""), "pressure-sample", "measure pressure over `D` (default: the time of ten events)")
	if hasItems && !f.isFilter {
		flags.Var(repeated(&f.settle.Actual, item.ParseCost), "actual", "settle at the real cost, read from the output: `[UNIT=]SELECTOR`")
		flags.Var(parsed(&f.settle.Refund, f.settle.Refund.Parse, ""), "refund", "give the slot back on these `STATUSES`, such as 404,5xx, or if it \"failed\"")
		completeFlag(cmd, "refund", "failed")
	}
	completeFlag(cmd, "yield-at", levels.names()[1:]...)
	completeNameFlag(cmd, &f.store)
}

func (f *budgetFlags) bindDeadline(cmd *cobra.Command) {
	cmd.Flags().Var(optional(&f.deadline, positiveDuration), "deadline", "start nothing new after `D`")
}

var levels = choice[throttle.Level]{"level", []throttle.Level{throttle.OK, throttle.Good, throttle.Concerning, throttle.Warning, throttle.Critical}}

func parseYieldLevel(name string) (throttle.Level, error) {
	level, err := levels.parse(name)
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
	pricer  *item.Pricer
	// pool holds the limiter and the deadlines.
	pool     pool.Settings
	progress *console.Progress
	budget   *throttle.Budget
	settle   *settle.Rules
	// unnamed means that thr chose the stored budget's name.
	unnamed bool
	// typed means that items come from the keyboard, where a progress line would be in the way.
	typed   bool
	notices notices
}

// open returns the spender for s, which is zero if it was left out. program
// names a budget that has no --name.
func (f *budgetFlags) open(cmd *cobra.Command, c *console.Console, s spec.Spec, program string) (*spender, error) {
	sp := &spender{console: c, pricer: &f.pricer, settle: &f.settle}
	f.options.Waiting, f.options.Precise, f.options.Refundable = sp.waiting, true, f.settle.Refundable()
	limit, err := f.limit(cmd, s)
	if err != nil {
		return nil, err
	}
	p, err := plan.Resolve(cmd.Context(), plan.Flags{
		Limit: limit, Name: f.name, Store: f.store.location, Private: f.private, Program: program, Filter: f.isFilter, Warn: c.Note,
	})
	if err = cmp.Or(err, f.settle.Check(f.pricer.Costs)); err != nil {
		return nil, err
	}
	sp.budget, sp.unnamed = p.Budget, p.Unnamed
	sp.progress = console.NewProgress(spec.Spec{Windows: p.Limiter.Windows()})
	if len(f.settle.Actual) > 0 {
		sp.progress.CountItems() // a rate of reservations would mislead
	}
	sp.pool = pool.Settings{Limiter: p.Limiter, MaxWait: f.maxWait, Waiting: sp.waiting}
	if f.noWait {
		sp.pool.MaxWait = new(time.Duration(0))
	}
	if f.deadline != nil {
		sp.pool.Deadline = time.Now().Add(*f.deadline)
	}
	for _, w := range s.Windows {
		if w.AtOnce && f.isFilter {
			return nil, fmt.Errorf("%s: %w", w, throttle.ErrNoHolder)
		}
		if f.options.Mode == throttle.Burst && w.Timed() && w.Zone == nil && c.Watched() {
			c.Note(text.Sustained(w))
		}
	}
	return sp, nil
}

// takeSlot waits for the one slot of a command without items.
func (sp *spender) takeSlot(ctx context.Context, req throttle.Request) (*throttle.Grant, error) {
	priced, err := sp.pricer.Price(&item.Item{})
	if err != nil {
		return nil, err
	}
	req.Key, req.Costs, req.Deadline = priced.Key, priced.Costs, sp.pool.DeadlineFrom(time.Now())
	d, err := sp.pool.Limiter.WaitFor(ctx, req)
	return d.Grant, err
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
