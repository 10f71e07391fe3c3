package meter

import (
	"cmp"
	"math"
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

// Aligned returns one counter for each rule, in the same order, as CopyFor gives them.
func (cs Counters) Aligned(rules []*Rule, now, lostAt int64) Counters {
	if cs.AreFor(rules) {
		return cs
	}
	aligned := make(Counters, len(rules))
	for i, r := range rules {
		aligned[i] = cs.CopyFor(r, now, lostAt)
	}
	return aligned
}

// CopyFor returns a copy of a rule's counter. If there is none, it starts one from what
// the others hold, which counts as fully spent at lostAt, if that is set.
func (cs Counters) CopyFor(r *Rule, now, lostAt int64) Counter {
	if c := cs.Of(r.ID); c != nil {
		return clone(c, r)
	}
	c := cs.seed(r, now)
	if at := min(lostAt, now); at > 0 && now-at < r.Span() && r.HasSlots() {
		lost := r.NewCounter()
		lost.Spend(Moment{at, at}, r.Capacity)
		return replay(lost, c, now)
	}
	return c
}

// clone returns a copy of c that counts for r, which must be of the same kind.
func clone(c Counter, r *Rule) Counter {
	var w wire.Wire
	c.fields(&w)
	c = r.NewCounter()
	c.fields(new(wire.Over(w.Written())))
	return c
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
			return clone(source, r)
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

// held returns what a counter holds at now, oldest first, each part at the latest date that it can have.
func held(c Counter, now int64) []entry {
	used := c.UsedAt(now)
	switch c := c.(type) {
	case *sliding:
		return c.log
	case *spacing:
		used = Scale(max(c.next-now, 0), c.rule.refill, c.rule.Period) // what the rest of its gap stands for
	}
	return []entry{{c.dateOf(Moment{}), used}}
}

// replay spends on c what source holds, and returns c.
func replay(c, source Counter, now int64) Counter {
	for _, e := range held(source, now) {
		if e.amount > 0 {
			c.Spend(Moment{min(e.at, now), e.at}, c.Rule().Amount(source.Rule().Units(e.amount)))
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
	for _, e := range held(earlier, now) {
		if !dated {
			e.at = max(e.at, now) // it is what the counter holds now
		}
		if e.amount > skip {
			c.Spend(Moment{min(e.at, now), e.at}, e.amount-skip)
		}
		skip = max(skip-e.amount, 0)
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

// Fields encodes or decodes the counters. Decoding leaves out those of other rules
// than the given ones, since a key may hold some that have lapsed.
func (cs *Counters) Fields(w *wire.Wire, rules []*Rule) {
	n := w.Small(len(*cs), math.MaxUint16)
	if !w.Reading {
		for _, c := range *cs {
			w.ID(&c.Rule().ID)
			c.fields(w)
		}
		return
	}
	for range n {
		var id uint64
		w.ID(&id)
		c := new(Rule).NewCounter()
		if i := slices.IndexFunc(rules, func(r *Rule) bool { return r.ID == id }); i >= 0 {
			c = rules[i].NewCounter()
			*cs = append(*cs, c)
		}
		c.fields(w)
	}
}
