package meter

import (
	"encoding/binary"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// A Ledger is the spending of a whole budget, or of one key: a counter for each rule.
type Ledger []Counter

// Align gives the ledger one counter for each rule, in the same order. A
// counter that is new counts as fully spent at lostAt, if that is set.
func (g *Ledger) Align(rules []*Rule, now, lostAt int64) {
	aligned := len(*g) == len(rules)
	for i := 0; aligned && i < len(rules); i++ {
		aligned = (*g)[i].Rule == rules[i]
	}
	if !aligned {
		*g = g.aligned(rules, now, lostAt)
	}
}

func (g Ledger) aligned(rules []*Rule, now, lostAt int64) Ledger {
	aligned := make(Ledger, len(rules))
	for i, r := range rules {
		if j := slices.IndexFunc(g, func(c Counter) bool { return c.Rule.ID == r.ID }); j >= 0 {
			aligned[i] = g[j].clone()
			aligned[i].Rule = r
			continue
		}
		aligned[i] = g.seed(r, now)
		if at := min(lostAt, now); at > 0 && now-at < r.Span() && r.HasSlots() {
			lost := Counter{Rule: r}
			lost.Spend(Moment{at, at}, r.Capacity)
			lost.replay(&aligned[i], now)
			aligned[i] = lost
		}
	}
	return aligned
}

// seed starts a counter for r from what is on record, so that changing a spec
// refunds nothing.
func (g Ledger) seed(r *Rule, now int64) Counter {
	fullest := Counter{Rule: r}
	var dated *Counter
	for i := range g {
		source := &g[i]
		s := source.Rule
		if s.Window.Unit != r.Window.Unit || s.Kind == Spacing || s.Kind == Places || s.Kind == Ever && r.Kind != Ever {
			continue
		}
		if (r.Kind == Interval || r.Kind == Fixed) && s.CountsLike(r) || r.isBucket() && s.Shape == r.Shape {
			same := source.clone()
			same.Rule = r
			return same
		}
		// A log that spans the rule knows the date of every event that matters, though
		// not to a bucket, which remembers until it is full. Otherwise the fullest is taken.
		spans := (s.Kind == Sliding || s.Kind == History) && s.Period >= r.Span()-r.Margin && !r.isBucket()
		if spans && (dated == nil || dated.Rule.Kind == History || s.Kind == Sliding && s.Period < dated.Rule.Period) {
			dated = source
		}
		candidate := Counter{Rule: r}
		if candidate.replay(source, now); candidate.UsedAt(now) >= fullest.UsedAt(now) {
			fullest = candidate
		}
	}
	if dated == nil {
		return fullest
	}
	exact := Counter{Rule: r}
	exact.replay(dated, now)
	return exact
}

// IdleAt returns the instant from which no counter holds anything, history aside.
func (g Ledger) IdleAt() (at int64) {
	for i := range g {
		if g[i].Rule.Kind != History {
			at = max(at, g[i].IdleAt())
		}
	}
	return at
}

// Shift moves the ledger back by step, after the clock was set back to now.
func (g Ledger) Shift(step, now int64) {
	for i := range g {
		g[i].shift(step, now)
	}
}

// Clone returns a copy that shares nothing.
func (g Ledger) Clone() Ledger {
	copied := make(Ledger, len(g))
	for i := range g {
		copied[i] = g[i].clone()
	}
	return copied
}

// Size is about how many bytes Fields writes.
func (g Ledger) Size() (size int) {
	for i := range g {
		size += 64 + g[i].log.size()
	}
	return size
}

// Fields reads or writes the ledger. Reading leaves out the counters of other
// rules than the given ones: a key may hold some that have lapsed.
func (g *Ledger) Fields(w *wire.Wire, rules []*Rule) {
	for i := range wire.List(w, g) {
		c := &(*g)[i]
		var id uint64
		if !w.Reading {
			id = c.Rule.ID
		}
		w.ID(&id)
		if c.fields(w); !w.Reading {
			continue
		}
		c.Rule = nil
		if j := slices.IndexFunc(rules, func(r *Rule) bool { return r.ID == id }); j >= 0 {
			if c.Rule = rules[j]; w.Version == 1 {
				c.migrate()
			}
		}
	}
	if w.Reading {
		*g = slices.DeleteFunc(*g, func(c Counter) bool { return c.Rule == nil })
	}
}

// migrate converts a counter of version 1, whose amounts are whole units and
// whose log has unsigned amounts.
func (c *Counter) migrate() {
	r, old := c.Rule, c.log
	c.used, c.recent, c.log = r.Amount(c.used, 0), r.Amount(c.recent, 0), log{}
	grain := (r.Window.Count + logEntries - 1) / logEntries
	for at, rest := old.start, old.packed; len(rest) > 0; c.anchor++ {
		gap, n := binary.Uvarint(rest)
		extra, m := binary.Uvarint(rest[max(n, 0):])
		if n <= 0 || m <= 0 {
			return
		}
		at, rest = at+int64(gap), rest[n+m:]
		c.log.push(at, r.Amount(grain+int64(extra), 0)-r.grain)
	}
}
