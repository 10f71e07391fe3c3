package throttle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
)

// A check is one rule that a limiter obeys.
type check struct {
	rule   *meter.Rule
	limit  int64 // the capacity, less the reserve
	origin Origin
	perKey bool
}

// costAt returns what a request spends in a rule, in the rule's ticks.
func costAt(r *meter.Rule, costs []Cost) int64 {
	if len(costs) == 0 {
		return r.Event
	}
	return statedCost(r, costs)
}

// statedCost stays a call, so that costAt is small enough to be inlined.
//
//go:noinline
func statedCost(r *meter.Rule, costs []Cost) int64 {
	if r.Kind == meter.Places {
		return 1
	}
	c, _ := costOf(costs, r.Window.Unit)
	return r.Amount(c.Amount, c.Millionths)
}

func withMargins(terms []term, origin Origin, margin func(spec.Window) time.Duration) []check {
	checks := make([]check, len(terms))
	for i, t := range terms {
		checks[i] = check{rule: t.rule, origin: origin, perKey: t.perKey}
		w := t.rule.Window
		if w.Written, w.Abbreviated = time.Duration(t.written), t.abbreviated; w != t.rule.Window {
			checks[i].rule = meter.NewRule(w, t.rule.Kind, 0, t.rule.Burst)
		}
		if margin != nil && w.Timed() {
			checks[i].rule = checks[i].rule.WithMargin(margin(w))
		}
	}
	return checks
}

// A binding is all the rules that a limiter obeys: its own and the budget's. It never changes.
type binding struct {
	checks []check
	// inherited is the budget's limit, as far as it applies.
	inherited []term
	// keyed means that decisions need a key's record.
	keyed bool
	// plain means that a request without costs is valid.
	plain bool
	// places is the tightest cap on running work, if any.
	places *meter.Rule
	// staleAfter is how old a grant may be when the store hands it back.
	staleAfter time.Duration
}

func (l *Limiter) newBinding(inherited []term, origin Origin) (*binding, error) {
	b := &binding{inherited: inherited, keyed: l.keyed, staleAfter: spec.MaxPeriod}
	all := append(withMargins(l.brought, Brought, l.margin), withMargins(inherited, origin, l.margin)...)
	if l.inherits && l.mode != Sliding {
		p := (&limit{terms: inherited}).policy()
		all = append(all, withMargins(append(termsOf(p.PerKey, true, l.mode, 0), termsOf(p.Spec, false, l.mode, 0)...), origin, l.margin)...)
	}
	for _, c := range all {
		r := c.rule
		if slices.ContainsFunc(b.checks, func(other check) bool { return other.rule.ID == r.ID && other.perKey == c.perKey }) {
			continue
		}
		if c.limit = r.Capacity; r.Kind == meter.Places {
			b.places = cmp.Or(b.places, r)
		} else if c.limit -= l.reserve.in(r); c.limit <= 0 {
			return nil, fmt.Errorf("a reserve of %d leaves nothing of %s; use a share such as 10%%", l.reserve.Count, r.Window)
		}
		if b.checks, b.keyed = append(b.checks, c), b.keyed || c.perKey; r.Window.Timed() {
			b.staleAfter = min(b.staleAfter, max(r.Window.Period/10, time.Second))
		}
	}
	b.plain = b.check(nil) == nil
	return b, nil
}

// check returns an ErrCost if a request with these costs could never be allowed.
func (b *binding) check(costs []Cost) error {
	for _, c := range costs {
		if c.Amount < 0 || c.Amount > spec.MaxCount || c.Millionths < 0 || c.Millionths >= million {
			return fmt.Errorf("%w: %s is not between 0 and 10^15", ErrCost, c)
		}
	}
	for i := range b.checks {
		r := b.checks[i].rule
		cost, stated := costOf(costs, r.Window.Unit)
		switch amount := costAt(r, costs); {
		case !stated:
			return fmt.Errorf("%w: %s needs a cost in %s", ErrNoCost, r.Window, r.Window.Unit)
		case amount > r.Capacity && r.Burst > 0:
			return fmt.Errorf("%w: %s can never fit in a burst of %d", ErrCost, cost, r.Burst)
		case amount > r.Capacity:
			return fmt.Errorf("%w: %s can never fit in %s", ErrCost, cost, r.Window)
		case amount > b.checks[i].limit:
			return fmt.Errorf("%w: %s can never fit in %s less the reserve", ErrCost, cost, r.Window)
		}
	}
	return nil
}

// errNeedsKey asks for a decision again with the key's record, which the
// budget's limit turned out to need.
var errNeedsKey = errors.New("the key's record is needed")

// prepareLocked brings the limiter and v in line with the budget's limit.
func (l *Limiter) prepareLocked(v *view, costs []Cost) (did change, err error) {
	b := l.budget
	if b.Store != nil && b.listHistoryLocked(v, costs) {
		did = changed
	}
	if l.layout != b.layout || v.at.Now >= l.boundUntil {
		bound, err := l.bindLocked(v)
		if did = max(did, bound); err != nil {
			return unchanged, err
		}
	} else if v.at.Now >= l.touchedUntil {
		for i, c := range l.bound.checks {
			v.root.listing(c.perKey).usedAt[l.counters[i]] = v.at.Now
		}
		did, l.touchedUntil = changed, v.at.Now+touchEvery
	}
	if v.key != nil {
		v.alignKey()
	} else if l.bound.keyed {
		return unchanged, errNeedsKey
	}
	return did, nil
}

// bindLocked lists the limiter's rules in the budget, and finds their counters.
func (l *Limiter) bindLocked(v *view) (did change, err error) {
	b, r := l.budget, v.root
	inherited, remembered := r.limit.terms, false
	switch {
	case l.inherits && (v.missing || !r.limit.follows(&l.obeyed)):
		return unchanged, ErrNoBudget
	case l.inherits && r.limit.origin == Brought && r.servers.Empty():
		return unchanged, ErrNoLimit
	case !l.inherits && r.limit.origin != Set:
		inherited = nil
		if remembered, err = r.limit.remember(l.brought, l.mode); err != nil {
			return unchanged, err
		}
	}
	l.prices.Store(new(r.prices))
	if l.obeyed = r.limit; remembered {
		b.layout++
	}
	if !slices.Equal(inherited, l.bound.inherited) {
		bound, err := l.newBinding(inherited, r.limit.origin)
		if err != nil {
			return unchanged, err
		}
		l.bound = bound
		l.published.Store(bound)
	}
	listed, err := b.listLocked(v, l.bound.checks)
	if err != nil {
		return unchanged, err
	}
	l.counters = l.counters[:0]
	for _, c := range l.bound.checks {
		l.counters = append(l.counters, r.listing(c.perKey).index(c.rule.ID))
	}
	l.layout, l.boundUntil, l.touchedUntil = b.layout, v.at.Now+meter.Day, v.at.Now+touchEvery
	if rescaled := r.setPressureScale(l.pressure, v.at.Now); rescaled || listed || remembered {
		did = changed
	}
	return did, nil
}

// listLocked gives each rule a counter, and reports whether that is worth saving.
func (b *Budget) listLocked(v *view, checks []check) (listed bool, err error) {
	r, now := v.root, v.at.Now
	before := len(r.rules.rules) + len(r.keyRules.rules)
	for _, c := range checks {
		listed = r.listing(c.perKey).use(c.rule, now) || listed
	}
	err = errors.Join(r.rules.prune(now, &r.limit), r.keyRules.prune(now, &r.limit))
	if r.realign(now); listed || before != len(r.rules.rules)+len(r.keyRules.rules) {
		b.layout++
		listed = true
	}
	return listed, err
}

// listHistoryLocked starts to keep the history of each unit that is spent. Only
// a budget that outlives its spending keeps one for each key too.
func (b *Budget) listHistoryLocked(v *view, costs []Cost) (listed bool) {
	r := v.root
	for i := -1; i < len(costs); i++ {
		var unit string
		if i >= 0 {
			unit = costs[i].Unit
		}
		listed = r.rules.useHistory(unit, v.at.Now) || listed
		listed = v.key != nil && (b.Keep > 0 || r.keep > 0) && r.keyRules.useHistory(unit, v.at.Now) || listed
	}
	if listed {
		r.realign(v.at.Now)
		b.layout++
	}
	return listed
}
