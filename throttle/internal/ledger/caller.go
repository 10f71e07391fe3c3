package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

const (
	// DefaultMaxKeys is the usual bound on live keys.
	DefaultMaxKeys = 100_000
	// maxKeyBindings bounds the bindings that a caller remembers for the limits of single keys.
	maxKeyBindings = 4096
)

// ErrNoLimit means that a limiter brought no spec to a budget that has no limit of its own.
var ErrNoLimit = errors.New("the budget has no limit on record")

// A Caller is one limiter's spec and options, which package throttle documents. Fill
// them in, and call Bring. Its exported methods are then safe for concurrent use.
type Caller struct {
	Keyed, Refundable bool
	MaxKeys           int64
	Margin            func(spec.Window) time.Duration
	Reserve           Reserve
	YieldAt           Level
	Contacts          *feedback.Contacts

	brought []term
	// inherits means that it brought no spec.
	inherits bool
	mode     Mode
	// removedAt is the budget's as of the caller's latest operation. hasBound means that there has been one.
	removedAt int64
	hasBound  bool
	// bound is its binding to the budget's limit, as of the latest operation.
	bound atomic.Pointer[binding]
}

// A binding is all the terms that a caller obeys under one limit: its own, and the limit's.
type binding struct {
	limit limit
	terms []term
	// keyed means that decisions need a key's record.
	keyed bool
	// staleAfter is how old a grant may be when a store hands it back.
	staleAfter time.Duration
	// byKeyLimit holds the bindings for keys that have limits of their own, by their encoding.
	byKeyLimit map[string]*binding
}

// Bring gives the caller its own limit: a spec, for each key if it is Keyed, and a total.
// With a zero spec it obeys only the budget's limit, which may be a remembered one.
func (c *Caller) Bring(s, total spec.Spec, mode Mode, burst int64) (err error) {
	own := Limit{Spec: total, PerKey: s, Mode: mode, Burst: burst}
	if c.brought, err = own.terms(!s.IsZero()); err != nil {
		return err
	}
	for i := range c.brought {
		c.brought[i].perKey = c.brought[i].perKey && c.Keyed
	}
	c.inherits, c.mode = s.IsZero(), own.mode()
	b, err := c.newBinding(limit{}, &limit{})
	c.bound.Store(b)
	return err
}

// newBinding binds the caller to a budget's limit, and to a key's own if it has one.
func (c *Caller) newBinding(budget limit, key *limit) (*binding, error) {
	b := &binding{limit: budget, keyed: c.Keyed || len(budget.keyUnits) > 0, staleAfter: spec.MaxPeriod, byKeyLimit: map[string]*binding{}}
	var inherited []term
	if c.inherits || budget.origin == Set {
		inherited = slices.Clone(budget.terms)
	}
	if c.inherits && c.mode != Sliding {
		p := budget.policy()
		inherited = slices.Concat(inherited, termsOf(p.PerKey, true, c.mode, 0), termsOf(p.Spec, false, c.mode, 0))
	}
	if key.origin == Set {
		inherited = slices.DeleteFunc(inherited, func(t term) bool { return t.perKey })
	}
	if err := cmp.Or(b.obey(c, c.brought, Brought), b.obey(c, inherited, budget.origin), b.obey(c, key.terms, Set)); err != nil {
		return nil, err
	}
	return b, nil
}

// obey adds terms, each with the caller's margin and reserve.
func (b *binding) obey(c *Caller, terms []term, origin Origin) error {
	for _, t := range terms {
		if c.Margin != nil {
			t.Rule = t.WithMargin(c.Margin)
		}
		if slices.ContainsFunc(b.terms, func(other term) bool { return other.ID == t.ID && other.perKey == t.perKey }) {
			continue
		}
		t.origin, t.room = origin, t.Capacity-c.Reserve.in(t.Rule)
		if t.room <= 0 {
			return fmt.Errorf("a reserve of %d leaves nothing of %s; use a share such as 10%%", c.Reserve.Count, t.Window)
		}
		b.terms, b.keyed = append(b.terms, t), b.keyed || t.perKey
		if t.Window.Timed() {
			b.staleAfter = min(b.staleAfter, max(t.Window.Period/10, time.Second))
		}
	}
	return nil
}

// check returns an ErrCost if a request with these costs could never be allowed. A part needs no cost in every unit.
func (b *binding) check(costs []Cost, part bool) error {
	if err := CheckCosts(costs); err != nil {
		return err
	}
	for _, t := range b.terms {
		cost, stated := costOf(costs, t.Window.Unit)
		switch amount := ticksIn(t.Rule, costs); {
		case !stated && !part:
			return fmt.Errorf("%w: %s needs a cost in %s", ErrNoCost, t.Window, t.Window.Unit)
		case amount > t.Capacity && t.Burst > 0:
			return fmt.Errorf("%w: %s can never fit in a burst of %d", ErrCost, cost, t.Burst)
		case amount > t.Capacity:
			return fmt.Errorf("%w: %s can never fit in %s", ErrCost, cost, t.Window)
		case amount > t.room:
			return fmt.Errorf("%w: %s can never fit in %s less the reserve", ErrCost, cost, t.Window)
		}
	}
	return nil
}

// Check returns an ErrCost if a request with these costs could never be allowed, whatever its key.
func (c *Caller) Check(costs []Cost) error {
	b := c.bound.Load()
	if len(b.limit.keyUnits) > 0 {
		// The key's own limit may replace the budget's.
		replaceable := func(t term) bool { return t.perKey && t.origin != Brought }
		b = &binding{terms: slices.DeleteFunc(slices.Clone(b.terms), replaceable)}
	}
	return b.check(costs, false)
}

// NeedsKey reports whether the caller's operations are likely to need a key's record.
func (c *Caller) NeedsKey() bool { return c.bound.Load().keyed }

// Prices returns those of the budget's limit.
func (c *Caller) Prices() []string { return c.bound.Load().limit.prices }

// Windows returns those that the caller obeys: its own, then the budget's.
func (c *Caller) Windows() (windows []spec.Window) {
	for _, t := range c.bound.Load().terms {
		if t.HasSlots() {
			windows = append(windows, t.Window)
		}
	}
	return windows
}

// Units returns the units of those windows, and of the limits of single keys, once each.
func (c *Caller) Units() []string {
	b := c.bound.Load()
	return union(unitsOf(b.terms), b.limit.keyUnits)
}

func unitsOf(terms []term) (units []string) {
	for _, t := range terms {
		units = append(units, t.Window.Unit)
	}
	return units
}

// bind returns what a caller must obey for a key, and makes that key the operation's if it is needed.
func (l *Ledger) bind(c *Caller, name string) (b *binding, err error) {
	r, b := &l.root, c.bound.Load()
	// If the budget was removed and another caller has begun it again, its limit is not the one that was meant.
	begunAgain := c.hasBound && r.removedAt > c.removedAt && r.limit.origin != Set
	switch {
	case c.inherits && (r.absent || begunAgain):
		return nil, ErrNoBudget
	case c.inherits && r.limit.origin == Brought && len(r.limit.keyUnits) == 0 && r.servers.Empty():
		return nil, ErrNoLimit
	}
	c.hasBound, c.removedAt = true, r.removedAt
	if b.limit.encoded != r.limit.encoded || !c.inherits && r.limit.origin == Brought {
		next := r.limit
		if !c.inherits {
			next = next.remembering(c.brought, c.mode)
		}
		if len(next.terms) > maxRules {
			return nil, errTooManyRules
		}
		if b, err = c.newBinding(next, &limit{}); err != nil {
			return nil, err
		}
		c.bound.Store(b)
	}
	if !b.keyed {
		return b, nil
	}
	if err := l.useKey(name); err != nil {
		return nil, err
	}
	own := &l.key.limit
	if own.origin != Set {
		return b, nil
	}
	if b.byKeyLimit[own.encoded] == nil {
		if len(b.byKeyLimit) >= maxKeyBindings {
			clear(b.byKeyLimit)
		}
		b.byKeyLimit[own.encoded], err = c.newBinding(b.limit, own)
	}
	return b.byKeyLimit[own.encoded], err
}

// list makes the budget remember a binding's limit, and gives each of its terms
// a counter. It starts to keep the history of each unit that is spent.
func (l *Ledger) list(b *binding, costs []Cost) error {
	r, now := &l.root, l.at.Now
	keep := max(min(int64(l.Keep), meter.MaxSpan/4), r.keep)
	changed := b.limit.encoded != r.limit.encoded || keep > r.keep
	if changed {
		r.limit, r.keep = b.limit, keep
	}
	useHistory := func(unit string) {
		changed = r.rules.useHistory(unit, now) || changed
		changed = l.key != nil && r.keepsKeyHistory() && r.keyRules.useHistory(unit, now) || changed
	}
	useHistory("")
	for _, c := range costs {
		useHistory(c.Unit)
	}
	for i := range b.terms {
		t := &b.terms[i]
		if !t.perKey || t.origin != Set || l.key.limit.origin != Set {
			changed = r.listingOf(t.perKey).use(t.Rule, now) || changed
		} else if l.key.rules.use(t.Rule, now) {
			l.key.rules.prune(now, &l.key.limit)
			l.key.changes.forceSnapshot()
		}
	}
	if changed {
		return l.relist()
	}
	l.alignKey()
	return nil
}

// relist follows a change to the root's listings.
func (l *Ledger) relist() (err error) {
	r := &l.root
	for _, rules := range [...]*listing{&r.rules, &r.keyRules} {
		rules.prune(l.at.Now, &r.limit)
		if len(rules.rules) > maxRules+maxHistories {
			rules.drop(func(i int, rule *meter.Rule) bool { return i >= maxRules && rule.Kind != meter.History })
			err = errTooManyRules
		}
	}
	r.absent = false
	r.changes.forceSnapshot()
	l.align()
	return err
}

// A Reserve is the part of each quota that a limiter leaves to others.
type Reserve struct {
	Count   int64
	Percent float64
}

// of returns the reserve for a quota. A share rounds up, but leaves one slot.
func (r Reserve) of(limit int64) int64 {
	const parts = 1e6
	share := meter.Scale(max(limit, 0), int64(r.Percent*parts+0.5), 100*parts)
	return max(r.Count, min(share, limit-1), 0)
}

// in returns the reserve for a rule, in its ticks. Places have none.
func (r Reserve) in(rule *meter.Rule) int64 {
	if rule.Kind == meter.Places {
		return 0
	}
	return Reserve{rule.Amount(min(r.Count, spec.MaxCount), 0), r.Percent}.of(rule.Capacity)
}
