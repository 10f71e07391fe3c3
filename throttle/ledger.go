package throttle

import (
	"fmt"
	"slices"
)

const (
	// maxRules bounds the windows that the callers of one name may bring.
	maxRules = 64
	// lapse is how long an unused window, or an idle interval grid, is kept
	// beyond its period. A weekly job finds its own still there.
	lapse = 8 * day
	// keyGridPeriods is how long a stored key's interval grid survives idling,
	// which bounds the idle keys on record by a multiple of the live ones.
	keyGridPeriods = 16
)

// A ledger is the spending of a whole budget, or of one key.
type ledger struct {
	last     int64 // the latest instant seen
	counters []counter
	gauge    gauge
}

// A listed rule is one that some caller has recently brought to the budget.
type listed struct {
	rule   *rule
	usedAt int64
}

// A listing is the rules that every event is charged to.
type listing []listed

func (l listing) index(id uint64) int {
	return slices.IndexFunc(l, func(x listed) bool { return x.rule.id == id })
}

// enlist marks the claimed rules as used at now, adds the new ones and lets lapsed ones
// go. It reports whether that is worth saving.
func (l *listing) enlist(claims []claim, now int64) (changed bool, err error) {
	for _, own := range claims {
		r := own.rule
		switch i := l.index(r.id); {
		case i < 0:
			*l, changed = append(*l, listed{r, now}), true
		case now-(*l)[i].usedAt > 60*second || now < (*l)[i].usedAt:
			(*l)[i].usedAt, changed = now, true
		}
	}
	patience := lapse
	if len(*l) > maxRules {
		patience = 120 * second
	}
	*l = slices.DeleteFunc(*l, func(x listed) bool { return now-x.usedAt > x.rule.span()+patience })
	if len(*l) > maxRules {
		*l = (*l)[:maxRules]
		return false, fmt.Errorf("more than %d different windows are in use on one budget", maxRules)
	}
	return changed, nil
}

// longest returns the index of the longest window, or -1. It passes over those
// that nobody has brought for a whole period, unless they are in current.
func (l listing) longest(now int64, current ruleSet) int {
	best := -1
	for i, x := range l {
		if x.rule.mode == Even || now-x.usedAt > x.rule.period+120*second && !current.has(x.rule) {
			continue
		}
		if best < 0 || x.rule.period > l[best].rule.period || x.rule.period == l[best].rule.period && x.usedAt > l[best].usedAt {
			best = i
		}
	}
	return best
}

// span is the longest that an event can matter to any of the rules.
func (l listing) span() (span int64) {
	for _, x := range l {
		span = max(span, x.rule.span())
	}
	return span
}

// align gives the ledger one counter for each listed rule, in the same order.
// A counter that is new counts as fully spent at lostAt, if that is set.
func (g *ledger) align(rules listing, now, lostAt int64) {
	if slices.EqualFunc(g.counters, rules, func(c counter, x listed) bool { return c.rule == x.rule }) {
		return
	}
	aligned := make([]counter, len(rules))
	for i, x := range rules {
		if j := slices.IndexFunc(g.counters, func(c counter) bool { return c.rule.id == x.rule.id }); j >= 0 {
			aligned[i] = g.counters[j].clone()
			aligned[i].rule = x.rule
			continue
		}
		aligned[i] = g.seed(x.rule, now)
		if at := min(lostAt, now); at > 0 && now-at < x.rule.span() && x.rule.mode != Even {
			lost := counter{rule: x.rule}
			lost.spend(moment{at, at}, x.rule.count)
			lost.replay(&aligned[i], now)
			aligned[i] = lost
		}
	}
	g.counters = aligned
}

// seed starts a counter for r from what is on record, so that changing a spec
// refunds nothing.
func (g *ledger) seed(r *rule, now int64) counter {
	best := counter{rule: r}
	var exact *counter
	for i := range g.counters {
		source := &g.counters[i]
		s := source.rule
		if s.window.Unit != r.window.Unit || s.mode == Even {
			continue
		}
		candidate := counter{rule: r}
		if sameGrid(s, r) {
			candidate = source.clone()
			candidate.rule = r
			return candidate
		}
		candidate.replay(source, now)
		// A log that spans the period knows every event's date. The other
		// counters know only a total, so the fullest of them is taken.
		whole := source.used <= s.count || source.log.size() < maxLogBytes/2
		spans := s.mode == Sliding && s.period >= r.period && whole
		switch {
		case spans && (exact == nil || s.period < exact.rule.period) && r.mode != Burst:
			exact, best = source, candidate
		case exact == nil && candidate.usedAt(now) >= best.usedAt(now):
			best = candidate
		}
	}
	return best
}

// sameGrid reports whether two rules' intervals coincide.
func sameGrid(a, b *rule) bool {
	return (a.mode == Interval || a.mode == Fixed) && a.mode == b.mode && a.period == b.period &&
		a.window.Months == b.window.Months && zoneName(a) == zoneName(b)
}

func zoneName(r *rule) string {
	if r.window.Zone == nil {
		return ""
	}
	return r.window.Zone.String()
}

func (g *ledger) spend(at moment, costs []Cost) {
	for i := range g.counters {
		c := &g.counters[i]
		c.spend(at, costIn(costs, c.rule.window.Unit))
	}
}

// idleAt returns the instant from which no counter holds anything.
func (g *ledger) idleAt() int64 {
	var at int64
	for i := range g.counters {
		at = max(at, g.counters[i].idleAt())
	}
	return at
}

// mattersUntil is idleAt, extended for a grid that should survive idling by at
// most so many periods.
func (g *ledger) mattersUntil(periods int64) int64 {
	var grace int64
	for i := range g.counters {
		if r := g.counters[i].rule; r.mode == Interval {
			grace = max(grace, min(max(scale(periods, r.period, 1), 600*second), lapse))
		}
	}
	return max(g.idleAt(), g.last) + grace
}

// rewind moves the ledger back if the clock was set back by over a second,
// and returns the step.
func (g *ledger) rewind(now int64) int64 {
	step := g.last - now
	if step <= second {
		return 0
	}
	for i := range g.counters {
		g.counters[i].shift(step, now)
	}
	g.last = now
	g.gauge.start -= step
	g.gauge.end -= step
	return step
}

func (g *ledger) clone() ledger {
	copied := *g
	copied.counters = make([]counter, len(g.counters))
	for i := range g.counters {
		copied.counters[i] = g.counters[i].clone()
	}
	return copied
}
