package meter

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// Counters is the spending of a whole budget, or of one key: a counter for each rule.
type Counters []Counter

// Of returns the counter of the rule with that id, or nil.
func (cs Counters) Of(id uint64) Counter {
	for _, c := range cs {
		if c.Rule().ID == id {
			return c
		}
	}
	return nil
}

// AreFor reports whether there is one counter for each rule, in the same order.
func (cs Counters) AreFor(rules []*Rule) bool {
	return slices.EqualFunc(cs, rules, func(c Counter, r *Rule) bool { return c.Rule().ID == r.ID })
}

// Aligned returns one counter for each rule, in the same order. A new one starts
// from what the others hold, and counts as fully spent at lostAt, if that is set.
func (cs Counters) Aligned(rules []*Rule, now, lostAt int64) Counters {
	if cs.AreFor(rules) {
		return cs
	}
	aligned := make(Counters, len(rules))
	for i, r := range rules {
		if c := cs.Of(r.ID); c != nil {
			aligned[i] = c.cloneFor(r)
			continue
		}
		aligned[i] = cs.seed(r, now)
		if at := min(lostAt, now); at > 0 && now-at < r.Span() && r.HasSlots() {
			lost := r.NewCounter()
			lost.Spend(Moment{at, at}, r.Capacity)
			aligned[i] = replay(lost, aligned[i], now)
		}
	}
	return aligned
}

// seed starts a counter for r from what is on record, so that changing a spec refunds nothing.
func (cs Counters) seed(r *Rule, now int64) Counter {
	fullest := r.NewCounter()
	var dated Counter
	for _, source := range cs {
		s := source.Rule()
		if s.Window.Unit != r.Window.Unit || s.Kind == Spacing || s.Kind == Places || s.Kind == Ever && r.Kind != Ever {
			continue
		}
		if (r.Kind == Interval || r.Kind == Fixed) && s.CountsLike(r) || r.isBucket() && s.Shape == r.Shape {
			return source.cloneFor(r)
		}
		// A log that spans the rule knows the date of every event that matters, though
		// not to a bucket, which remembers until it is full. Otherwise the fullest is taken.
		spans := (s.Kind == Sliding || s.Kind == History) && s.Period >= r.Span()-r.Margin && !r.isBucket()
		if spans && (dated == nil || dated.Rule().Kind == History || s.Kind == Sliding && s.Period < dated.Rule().Period) {
			dated = source
		}
		// Amounts round up, so of two that seem equal the fuller is the one that empties later.
		candidate := replay(r.NewCounter(), source, now)
		if cmp.Or(cmp.Compare(candidate.UsedAt(now), fullest.UsedAt(now)), cmp.Compare(candidate.IdleAt(), fullest.IdleAt())) >= 0 {
			fullest = candidate
		}
	}
	if dated != nil {
		return replay(r.NewCounter(), dated, now)
	}
	return fullest
}

// replay spends on c what source holds, and returns c.
func replay(c, source Counter, now int64) Counter {
	for at, amount := range source.events(now) {
		if amount > 0 {
			c.Spend(Moment{min(at, now), at}, c.Rule().Amount(source.Rule().Units(amount)))
		}
	}
	return c
}

// PutBack spends on c what is missing of an earlier copy of it: the newest
// events up to an amount, or with all set every one.
func PutBack(c, earlier Counter, missing int64, all bool, now int64) {
	if b, isBucket := c.(*bucket); isBucket && b.latest != 0 {
		// Both copies have had the same refill, so none of the earlier one's counts.
		if all {
			missing = max(missing, earlier.(*bucket).lacked)
		}
		c.Spend(Moment{now, now}, missing)
		return
	}
	_, dated := c.(*sliding)
	var skip int64
	if !all {
		skip = max(earlier.UsedAt(now)-missing, 0)
	}
	for at, cost := range earlier.events(now) {
		skipped := min(skip, cost)
		skip -= skipped
		if !dated {
			at = max(at, now) // it is what the counter holds now
		}
		if cost > skipped {
			c.Spend(Moment{min(at, now), at}, cost-skipped)
		}
	}
}

// IdleAt returns the instant from which no counter holds anything, history aside.
func (cs Counters) IdleAt() (at int64) {
	for _, c := range cs {
		if c.Rule().Kind != History {
			at = max(at, c.IdleAt())
		}
	}
	return at
}

// Shift moves the counters back by step, after the clock was set back to now.
func (cs Counters) Shift(step, now int64) {
	for _, c := range cs {
		c.shift(step, now)
	}
}

// Clone returns a copy that shares nothing.
func (cs Counters) Clone() Counters {
	copied := make(Counters, len(cs))
	for i, c := range cs {
		copied[i] = c.cloneFor(c.Rule())
	}
	return copied
}

// Fields encodes or decodes the counters. Decoding leaves out those of other rules
// than the given ones, since a key may hold some that have lapsed.
func (cs *Counters) Fields(w *wire.Wire, rules []*Rule) {
	for i, c := range wire.List(w, cs) {
		if w.Reading {
			(*cs)[i] = decodeCounter(w, rules)
			continue
		}
		w.ID(new(c.Rule().ID))
		c.fields(w)
	}
	*cs = slices.DeleteFunc(*cs, func(c Counter) bool { return c == nil })
}

// decodeCounter reads a counter. It returns nil if that is for none of the rules.
func decodeCounter(w *wire.Wire, rules []*Rule) Counter {
	var id uint64
	w.ID(&id)
	i := slices.IndexFunc(rules, func(r *Rule) bool { return r.ID == id })
	if i < 0 {
		new(sliding).fields(w)
		return nil
	}
	c := rules[i].NewCounter()
	if w.Version == 1 {
		w = migrated(w, rules[i])
	}
	c.fields(w)
	return c
}

// migrated reads a counter of version 1, and returns a reader of today's fields. Version
// 1 has amounts in whole units, and unsigned ones in its log.
func migrated(w *wire.Wire, r *Rule) *wire.Wire {
	var c sliding // it has a field for each number, whatever the kind
	c.fields(w)
	old, grain := c.log, (r.Window.Count+logEntries-1)/logEntries
	c.used, c.newest, c.log = r.Amount(c.used, 0), r.Amount(c.newest, 0), log{}
	for at, rest := old.start, old.packed; len(rest) > 0; c.entries++ {
		gap, n := binary.Uvarint(rest)
		extra, m := binary.Uvarint(rest[max(n, 0):])
		if n <= 0 || m <= 0 {
			break
		}
		at, rest = at+int64(gap), rest[n+m:]
		c.log.push(at, r.Amount(grain+int64(extra), 0)-r.grain)
	}
	var out wire.Wire
	c.fields(&out)
	return new(wire.Over(out.Written()))
}
