package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/process"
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
	// settle has flags only in the commands that see their work end.
	settle settle.Rules
	// isFilter is set by lines, whose budget is private unless named, and has no margin.
	isFilter bool
}

func (f *budgetFlags) bind(cmd *cobra.Command, hasItems bool) {
	flags := cmd.Flags()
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
	flags.Var(parsed(&f.options.YieldAt, yieldLevels.parse, ""), "yield-at", "wait while pressure is `LEVEL` or worse: good, concerning, warning or critical (THR_YIELD_AT)")
	if hasItems && !f.isFilter {
		flags.Var(repeated(&f.settle.Actual, item.ParseCost), "actual", "settle at the real cost, read from the output: `[UNIT=]SELECTOR`")
		flags.Var(parsed(&f.settle.Refund, f.settle.Refund.Parse, ""), "refund", "give the slot back on these `STATUSES`, such as 404,5xx, or if it \"failed\"")
		completeFlag(cmd, "refund", "failed")
	}
	completeFlag(cmd, "yield-at", yieldLevels.names()...)
	completeNameFlag(cmd, &f.store)
}

func (f *budgetFlags) bindDeadline(cmd *cobra.Command) {
	cmd.Flags().Var(optional(&f.deadline, positiveDuration), "deadline", "start nothing new after `D`")
}

// yieldLevels lacks OK: pressure is never better than that, so nothing would go.
var yieldLevels = choice[throttle.Level]{"level", []throttle.Level{throttle.Good, throttle.Concerning, throttle.Warning, throttle.Critical}}

// isNamed reports whether the budget has a name, and so may have a limit of its own.
func (f *budgetFlags) isNamed() bool {
	return !f.private && cmp.Or(f.name, os.Getenv("THR_NAME")) != ""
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
	// unnamed means that the user gave the budget no name.
	unnamed bool
	// typed means that items come from the keyboard, where a progress line would be in the way.
	typed   bool
	notices notices
}

// open is how every command that spends gets its limiter. words are its SPEC, and
// command is what it runs, if anything.
func (f *budgetFlags) open(cmd *cobra.Command, c *console.Console, words, command []string) (*spender, error) {
	flags := cmd.Flags()
	s, specErr := parseSpec(words, f.isNamed())
	err := cmp.Or(specErr, exclusive(flags, "name", "private"), exclusive(flags, "store", "private"),
		exclusive(flags, "max-wait", "no-wait", "drop", "skip"), fromEnv(flags, "name", "yield-at"))
	if err != nil {
		return nil, err
	}
	sp := &spender{console: c, pricer: &f.pricer, settle: &f.settle, unnamed: !f.isNamed()}
	sp.notices.explainedUntil = map[string]time.Time{}
	if sp.budget, err = f.budget(cmd, c, s, command); err != nil {
		return nil, err
	}
	f.options.Budget, f.options.Waiting = sp.budget, sp.waiting
	f.options.Precise, f.options.Refundable = true, f.settle.Refundable()
	if !f.isFilter {
		f.options.Margin = throttle.DefaultMargin
	}
	limiter, err := f.limiter(cmd, s)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.checkCostsAreUsed(cmd.Context(), limiter), f.settle.Check(f.pricer.Costs)); err != nil {
		return nil, err
	}
	sp.progress = console.NewProgress(spec.Spec{Windows: limiter.Windows()})
	if len(f.settle.Actual) > 0 {
		sp.progress.CountItems() // a rate of reservations would mislead
	}
	sp.pool = pool.Settings{Limiter: limiter, MaxWait: f.maxWait, Waiting: sp.waiting}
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

// budget returns the stored budget to spend from, or nil for a private one.
func (f *budgetFlags) budget(cmd *cobra.Command, c *console.Console, s spec.Spec, command []string) (*throttle.Budget, error) {
	if f.private || f.isFilter && f.name == "" {
		return nil, nil
	}
	store, err := f.store.open()
	if err != nil {
		return nil, err
	}
	b, program := newBudget(store, f.name, c), cmd.Name()
	if command == nil {
		command = append([]string{"thr"}, os.Args[1:]...)
	} else {
		program = process.Name(command)
	}
	b.Holder = holder(command)
	cobra.OnFinalize(func() { _ = b.Flush(cmd.Context()) }) // if it fails, the leases lapse
	if f.name != "" {
		b.Keep = namedKeep
		return b, nil
	}
	for _, w := range slices.Concat(s.Windows, f.options.Total.Windows) {
		if w.Ever {
			return nil, text.WithHint(fmt.Errorf("%s needs --name or --private", w),
				"--name NAME keeps the total across runs, also when the spec changes; --private counts this run alone")
		}
	}
	b.Name = s.String() + ":" + program
	return b, nil
}

// holder is how thr status names this process. It is stored, so the command line stops
// at an option that often brings a secret with no telling name, as in mysql -pSECRET.
func holder(command []string) string {
	end := slices.IndexFunc(command, regexp.MustCompile(`^(-[HpPaw]|--header$)`).MatchString)
	if end > 0 {
		command = command[:end]
	}
	host, _ := os.Hostname() // the rest still says who it is
	return fmt.Sprintf("%s, pid %d on %s", text.Shorten(text.Command(command), 80), os.Getpid(), host)
}

// serverUnits are those in which a server may report a quota.
var serverUnits = []string{"", "tokens", "input-tokens", "output-tokens", "complexity", "points", "cost", spec.Bytes}

// checkCostsAreUsed refuses a --cost in a unit that nothing counts, which is usually a typo.
func (f *budgetFlags) checkCostsAreUsed(ctx context.Context, limiter *throttle.Limiter) error {
	for _, cost := range f.pricer.Costs {
		if slices.Contains(serverUnits, cost.Unit) || slices.Contains(limiter.Units(), cost.Unit) {
			continue
		}
		// The budget's other windows count it too, and a limiter without a spec obeys them all.
		others, err := throttle.New(spec.Spec{}, throttle.Options{Budget: limiter.Budget()})
		if err == nil {
			_, err = others.Remaining(ctx, "")
		}
		if err != nil && !errors.Is(err, throttle.ErrNoBudget) && !errors.Is(err, throttle.ErrNoLimit) {
			return err
		}
		if !slices.Contains(others.Units(), cost.Unit) {
			return text.WithHint(fmt.Errorf("--cost: no window counts %q", cost.Unit),
				fmt.Sprintf("check its spelling, or add a window such as '100 %s/1d'", cost.Unit))
		}
	}
	return nil
}

// takeSlot waits for the one slot of a command without items.
func (sp *spender) takeSlot(ctx context.Context, req throttle.Request) (throttle.Decision, error) {
	priced, err := sp.pricer.Price(&item.Item{})
	if err != nil {
		return throttle.Decision{}, err
	}
	req.Key, req.Costs, req.Deadline = priced.Key, priced.Costs, sp.pool.DeadlineFrom(time.Now())
	return sp.pool.Limiter.WaitFor(ctx, req)
}
