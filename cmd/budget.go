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

// A spender is a command that takes slots from a budget.
type spender struct {
	limitCommand
	private, noWait bool
	// pool holds the limiter, the deadlines, and the sizes of the queue and the workers.
	pool pool.Settings
	// settle has flags only in the commands that see their work end.
	settle settle.Rules
	// retries and timeout govern each attempt at an item.
	retries throttle.Retries
	timeout time.Duration
	// isFilter is set by lines, whose budget is private unless named, and has no margin.
	isFilter bool

	progress *console.Progress
	// typed means that items come from the keyboard, where a progress line would be in the way.
	typed   bool
	notices notices
}

// bindBudget adds the flags that choose a budget, and how long to wait for it.
func (c *spender) bindBudget(hasItems bool) {
	if !c.isFilter {
		c.options.Margin = throttle.DefaultMargin
	}
	c.bindLimit(hasItems, "share the budget `NAME`")
	c.bindMode(&c.options.Mode)
	c.toggle("private", "use a budget that lives and dies with this process", &c.private)
	c.option("max-wait", "give up if the slot is more than `D` away", optional(&c.pool.MaxWait, spec.ParseDuration))
	c.toggle("no-wait", "the same as --max-wait 0", &c.noWait)
	c.option("yield-at", "wait while pressure is `LEVEL` or worse: good, concerning, warning or critical (THR_YIELD_AT)",
		into(&c.options.YieldAt, yieldLevels.parse), yieldLevels.names()...)
	if hasItems && !c.isFilter {
		c.option("actual", "settle at the real cost, read from the output: `[UNIT=]SELECTOR`", repeated(&c.settle.Actual, item.ParseCost))
		c.option("refund", "give the slot back on these `STATUSES`, such as 404,5xx, or if it \"failed\"", into(&c.settle.Refund, c.settle.Refund.Parse), "failed")
	}
}

func (c *spender) bindDeadline() {
	c.option("deadline", "start nothing new after `D`", func(value string) error {
		d, err := positiveDuration(value)
		c.pool.Deadline = time.Now().Add(d)
		return err
	})
}

// yieldLevels lacks OK: pressure is never better than that, so nothing would go.
var yieldLevels = choice[throttle.Level]{"level", []throttle.Level{throttle.Good, throttle.Concerning, throttle.Warning, throttle.Critical}}

// isNamed reports whether the budget has a name, and so may have a limit of its own.
func (c *spender) isNamed() bool { return !c.private && c.name != "" }

// open is how every command that spends gets its limiter. words are its SPEC, and
// argv is what it runs, if anything.
func (c *spender) open(words, argv []string) error {
	s, err := parseSpec(words, c.isNamed())
	if err == nil && (c.isNamed() || !c.private && !c.isFilter) {
		err = c.share(s, argv)
	}
	if err != nil {
		return err
	}
	c.options.Budget, c.options.Precise, c.options.Refundable = c.budget, true, c.settle.Refundable()
	c.options.Waiting, c.pool.Waiting = c.waiting, c.waiting
	c.notices.explainedUntil = map[string]time.Time{}
	if c.pool.Limiter, err = c.newLimiter(s); err != nil {
		return err
	}
	if err := cmp.Or(c.checkCostsAreUsed(), c.settle.Check(c.pricer.Costs)); err != nil {
		return err
	}
	c.progress = console.NewProgress(spec.Spec{Windows: c.pool.Limiter.Windows()})
	if len(c.settle.Actual) > 0 {
		c.progress.CountItems() // a rate of reservations would mislead
	}
	if c.noWait {
		c.pool.MaxWait = new(time.Duration)
	}
	for _, w := range s.Windows {
		if w.AtOnce && c.isFilter {
			return fmt.Errorf("%s: %w", w, throttle.ErrNoHolder)
		}
		if c.options.Mode == throttle.Burst && w.Timed() && w.Zone == nil {
			c.Notice(text.Sustained(w))
		}
	}
	return nil
}

// share opens the stored budget. Without --name, it is named after the spec and the program.
func (c *spender) share(s spec.Spec, argv []string) error {
	program := c.Name()
	if argv == nil {
		argv = append([]string{"thr"}, os.Args[1:]...)
	} else {
		program = process.Name(argv)
	}
	if err := c.openBudget(cmp.Or(c.name, s.String()+":"+program)); err != nil {
		return err
	}
	c.budget.Holder = holder(argv)
	cobra.OnFinalize(func() { _ = c.budget.Flush(c.Context()) }) // if it fails, the leases lapse
	if c.isNamed() {
		c.budget.Keep = namedKeep
		return nil
	}
	for _, w := range slices.Concat(s.Windows, c.options.Total.Windows) {
		if w.Ever {
			return text.WithHint(fmt.Errorf("%s needs --name or --private", w),
				"--name NAME keeps the total across runs, also when the spec changes; --private counts this run alone")
		}
	}
	return nil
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
func (c *spender) checkCostsAreUsed() error {
	limiter := c.pool.Limiter
	for _, cost := range c.pricer.Costs {
		if slices.Contains(serverUnits, cost.Unit) || slices.Contains(limiter.Units(), cost.Unit) {
			continue
		}
		// The budget's other windows count it too, and a limiter without a spec obeys them all.
		others, err := throttle.New(spec.Spec{}, throttle.Options{Budget: limiter.Budget()})
		if err == nil {
			_, err = others.Remaining(c.Context(), "")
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
func (c *spender) takeSlot(ctx context.Context, req throttle.Request) (throttle.Decision, error) {
	priced, err := c.pricer.Price(&item.Item{})
	if err != nil {
		return throttle.Decision{}, err
	}
	req.Key, req.Costs, req.Deadline = priced.Key, priced.Costs, c.pool.DeadlineFrom(time.Now())
	return c.pool.Limiter.WaitFor(ctx, req)
}
