// Package plan resolves flags, the environment and a budget's stored limit
// into what a command runs with. It knows nothing of Cobra.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// NamedKeep is how long an unused named budget remembers its limit.
const NamedKeep = 90 * spec.Day

// A Limit says how a spec is applied.
type Limit struct {
	// Spec is zero if it was left out, and the budget's own limit applies alone.
	Spec    spec.Spec
	Options throttle.Options
	// Margin, if set, replaces Options.Margin.
	Margin *time.Duration
	Pricer *item.Pricer
	// HasItems means that selectors have something to pick from.
	HasItems bool
}

// Limiter returns the limiter, and completes the pricer for its windows. With
// items it reads the budget first, so that a missing cost is known before any.
func (l Limit) Limiter(ctx context.Context) (*throttle.Limiter, error) {
	o := l.Options
	if o.Keyed = l.Pricer.By != nil || l.Pricer.Key != ""; l.Margin != nil {
		o.Margin = func(spec.Window) time.Duration { return *l.Margin }
	}
	if !l.HasItems && !l.Pricer.Fixed() {
		return nil, text.WithHint(errors.New("--cost: a selector needs items to pick from"), "give a number, or use thr exec --each")
	}
	limiter, err := throttle.New(l.Spec, o)
	if err != nil {
		return nil, err
	}
	if b := o.Budget; l.Spec.IsZero() || l.HasItems && b != nil && b.Keep > 0 {
		if _, err := limiter.Remaining(ctx, l.Pricer.Key); err != nil {
			return nil, ExplainBudget(b, err)
		}
	}
	if err := l.addCosts(limiter.Windows()); err != nil || !l.Pricer.Fixed() {
		return limiter, err
	}
	// A cost that would fail for every item is refused at once.
	req, err := l.Pricer.Price(&item.Item{})
	return limiter, errors.Join(err, limiter.Check(req))
}

// addCosts makes byte windows cost an item's size, and checks that other units have a cost.
func (l Limit) addCosts(windows []spec.Window) error {
	for _, w := range windows {
		switch {
		case w.Unit == "" || slices.ContainsFunc(l.Pricer.Costs, func(c item.Cost) bool { return c.Unit == w.Unit }):
		case w.Unit == spec.Bytes && l.HasItems:
			l.Pricer.Costs = append(l.Pricer.Costs, item.SizeInBytes())
		default:
			return text.WithHint(fmt.Errorf("window %s has no cost", w),
				fmt.Sprintf("add --cost %[1]s=N, or for items --cost %[1]s=SELECTOR; to count events, leave out %[1]q", w.Unit))
		}
	}
	return nil
}

// Flags are what a command that spends was given.
type Flags struct {
	Limit
	Name, Store string
	Private     bool
	// Program names a budget that has no Name.
	Program string
	// Filter means private unless named, and no margin.
	Filter bool
	Warn   func(message string)
}

// A Plan is a limiter on its budget.
type Plan struct {
	Limiter *throttle.Limiter
	// Budget is nil if it is private.
	Budget *throttle.Budget
	// Unnamed means that thr chose the stored budget's name.
	Unnamed bool
}

// Resolve opens the budget, and makes the limiter.
func Resolve(ctx context.Context, f Flags) (p Plan, err error) {
	if f.Name != "" || !f.Private && !f.Filter {
		store, err := OpenStore(f.Store)
		if err != nil {
			return p, err
		}
		p.Budget, p.Unnamed = Budget(store, cmp.Or(f.Name, f.Spec.String()+":"+f.Program), f.Warn), f.Name == ""
		if p.Budget.Holder = holder(f.Program); !p.Unnamed {
			p.Budget.Keep = NamedKeep
		}
	}
	if f.Options.Budget = p.Budget; !f.Filter {
		f.Options.Margin = throttle.DefaultMargin
	}
	p.Limiter, err = f.Limiter(ctx)
	return p, err
}

// holder is how thr status names this process.
func holder(program string) string {
	host, _ := os.Hostname() // the rest still says who it is
	return fmt.Sprintf("%s, pid %d on %s", program, os.Getpid(), host)
}

// Budget returns the budget of that name in a store.
func Budget(store throttle.Store, name string, warn func(string)) *throttle.Budget {
	return &throttle.Budget{Store: store, Name: name, Label: text.Label, Warn: warn}
}

// ExplainBudget says which budget an error is about, if it is that it is missing or has no limit.
func ExplainBudget(b *throttle.Budget, err error) error {
	switch {
	case errors.Is(err, throttle.ErrNoBudget):
		return text.WithHint(fmt.Errorf("no budget %q in %s", b.Name, b.Store), "thr status lists the budgets; thr set NAME SPEC makes one")
	case errors.Is(err, throttle.ErrNoLimit):
		return text.WithHint(fmt.Errorf("budget %q has no spec on record", b.Name), "give one, such as 60/1m")
	}
	return err
}
