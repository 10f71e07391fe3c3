package throttle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// ErrNoLimit means that a limiter brought no spec to a budget that has no limit of its own.
var ErrNoLimit = errors.New("the budget has no limit on record")

// A Limit is what a budget binds its callers to.
type Limit struct {
	// Spec covers all spending, whatever the key. PerKey applies to each key.
	Spec, PerKey spec.Spec
	Mode         Mode
	// Burst, if set, implies Bucket mode, and is what the shortest window holds.
	Burst int64
	// Prices are kept with a limit that is set, so that all callers pay alike. The budget does not read them.
	Prices []string
}

// A term is one rule of a limit, without a margin: each caller adds its own.
type term struct {
	rule   *meter.Rule
	perKey bool
	// written is the period as it was typed, on which the default margin depends.
	written int64
	// abbreviated is the window's, so that a caller can tell 1M/s from '1M lines/s'.
	abbreviated bool
}

// termsOf expands a spec into the rules that enforce it.
func termsOf(s spec.Spec, perKey bool, mode Mode, burst int64) (terms []term) {
	shortest := time.Duration(meter.MaxSpan)
	for _, w := range s.Windows {
		if w.Zone == nil && w.Timed() {
			shortest = min(shortest, w.Period)
		}
	}
	for _, w := range s.Windows {
		add := func(kind meter.Kind, burst int64) {
			terms = append(terms, term{meter.NewRule(w, kind, 0, burst), perKey, int64(w.Written), w.Abbreviated})
		}
		switch {
		case w.AtOnce:
			add(meter.Places, 0)
		case w.Ever:
			add(meter.Ever, 0)
		case w.Zone != nil:
			add(meter.Fixed, 0)
		case mode == Even:
			if add(meter.Sliding, 0); w.Period == shortest {
				add(meter.Spacing, 0)
			}
		case w.Period == shortest:
			add(meter.Kind(mode), burst)
			burst = 0
		default:
			add(meter.Kind(mode), 0)
		}
	}
	return terms
}

// terms checks a limit, and expands it. The burst goes to the per-key windows if keyBurst is set.
func (l Limit) terms(keyBurst bool) ([]term, error) {
	switch {
	case l.Mode > Bucket:
		return nil, fmt.Errorf("unknown mode %d", l.Mode)
	case l.Burst < 0 || l.Burst > spec.MaxCount:
		return nil, errors.New("a burst must be from 1 to 10^15")
	case l.Burst > 0 && l.Mode != Sliding && l.Mode != Bucket:
		return nil, fmt.Errorf("a burst belongs to bucket mode, not to %s", l.Mode)
	}
	var terms []term
	for i, s := range [...]spec.Spec{l.PerKey, l.Spec} {
		if l.Mode == Burst {
			s = atLeastOne(s)
		}
		if s.IsZero() {
			continue
		}
		if err := s.Validate(); err != nil {
			return nil, err
		}
		var burst int64
		if keyBurst == (i == 0) {
			burst = l.Burst
		}
		terms = append(terms, termsOf(s, i == 0, l.mode(), burst)...)
	}
	if l.Burst > 0 && l.Spec.IsZero() && l.PerKey.IsZero() {
		return nil, errors.New("a burst needs a spec beside it; a budget's own burst is set with its limit")
	}
	if l.Burst > 0 && !slices.ContainsFunc(terms, func(t term) bool { return t.rule.Burst > 0 }) {
		return nil, errors.New("a burst needs a window with a period and no time zone, such as 10/s")
	}
	return terms, nil
}

func (l Limit) mode() Mode {
	if l.Burst > 0 {
		return Bucket
	}
	return l.Mode
}

func atLeastOne(s spec.Spec) spec.Spec {
	s.Windows = slices.Clone(s.Windows)
	for i, w := range s.Windows {
		if w.Millionths == 0 {
			s.Windows[i].Count = max(w.Count, 1)
		}
	}
	return s
}

// An Origin is where a window comes from.
type Origin uint8

// The origins.
const (
	Brought    Origin = iota // in the caller's own spec
	Remembered               // from an earlier caller of a budget that was never set
	Set                      // by Budget.Set
)

// A limit is the budget's own: the one that was set, or else every window that
// callers have brought. Its terms are never changed in place.
type limit struct {
	// origin is Brought until some caller has come with a spec.
	origin Origin
	mode   Mode // the one that was set, or that brought the latest window
	terms  []term
}

func (l *limit) has(r *meter.Rule) bool {
	return slices.ContainsFunc(l.terms, func(t term) bool { return t.rule.Shape == r.Shape })
}

func (l *limit) covers(other term) bool {
	return slices.ContainsFunc(l.terms, func(t term) bool { return t.perKey == other.perKey && t.rule.Covers(other.rule) })
}

// follows reports whether l can have come from an earlier limit. If not, the
// budget was removed in between, and another caller has begun it again.
func (l *limit) follows(earlier *limit) bool {
	return l.origin == Set || earlier.origin != Set && !slices.ContainsFunc(earlier.terms, func(t term) bool { return !l.covers(t) })
}

// remember tightens the limit by what a caller brought, and reports whether that changed it.
func (l *limit) remember(brought []term, mode Mode) (changed bool, err error) {
	changed, l.origin = l.origin == Brought, Remembered
	for _, b := range brought {
		if l.covers(b) {
			continue
		}
		terms := slices.DeleteFunc(slices.Clone(l.terms), func(t term) bool { return t.perKey == b.perKey && b.rule.Covers(t.rule) })
		if len(terms) >= maxRules {
			return changed, errTooManyRules
		}
		terms = append(terms, b)
		l.terms, l.mode, changed = terms, mode, true
	}
	return changed, nil
}

func (l *limit) fields(w *wire.Wire, known meter.Rules) {
	l.origin, l.mode = Origin(w.Small(int(l.origin), int(Set))), Mode(w.Small(int(l.mode), int(Bucket)))
	// Limiters compare terms by their address, so those that are read again keep it.
	var buffer [4]term
	terms := append(buffer[:0], l.terms...)
	for i := range wire.List(w, &terms) {
		terms := terms[:i+1]
		if known.Pass(w, &terms[i].rule); terms[i].rule == nil {
			l.terms = nil
			return
		}
		w.Flag(&terms[i].perKey)
		w.Ints(&terms[i].written)
		w.Flag(&terms[i].abbreviated)
	}
	if !slices.Equal(terms, l.terms) {
		l.terms = slices.Clone(terms)
	}
}

// Set gives the budget a limit of its own. It binds every caller, on top of
// any spec that the caller brings, and never expires. Nothing is refunded.
func (b *Budget) Set(ctx context.Context, to Limit) error {
	if to.Spec.IsZero() {
		return errors.New("a limit needs a spec, if only an unlimited one")
	}
	terms, err := to.terms(to.Spec.Unlimited)
	if err != nil {
		return err
	}
	return b.update(ctx, access{}, func(v *view) (change, error) {
		r := v.root
		replaced := r.limit
		r.limit = limit{Set, to.mode(), terms}
		r.prices = slices.Clone(to.Prices)
		r.rules.supersede(v.now())
		r.keyRules.supersede(v.now())
		r.gauge = gauge{} // its sample was measured against the old limit
		r.revision++
		b.layout++
		_, err := b.listLocked(v, withMargins(terms, Set, DefaultMargin))
		// A new rule has taken over the spending of one that differs only in its count.
		// Keys take theirs over as they are used, so their rules stay until they lapse.
		r.rules.drop(func(i int) bool {
			old := r.rules.rules[i]
			return replaced.has(old) && !r.limit.has(old) &&
				slices.ContainsFunc(terms, func(t term) bool { return !t.perKey && t.rule.CountsLike(old) })
		})
		r.realign(v.now())
		return commanded, err
	})
}

// Remove forgets the budget: its limit, its spending and all else. Limiters
// that brought no spec then fail.
func (b *Budget) Remove(ctx context.Context) error {
	return b.update(ctx, access{}, func(v *view) (change, error) {
		if v.missing {
			return unchanged, ErrNoBudget
		}
		r := v.root
		*r = root{last: r.last, generation: max(v.now(), r.generation+1), revision: r.revision + 1, removed: b.Store != nil}
		b.layout++
		return commanded, nil
	})
}

// A Policy is what a caller that brings no spec obeys.
type Policy struct {
	Limit
	// Origin is Remembered or Set. It is Brought if there is no limit on record.
	Origin Origin
}

// Policy returns the budget's own limit, or ErrNoBudget.
func (b *Budget) Policy(ctx context.Context) (p Policy, err error) {
	err = b.update(ctx, access{}, func(v *view) (change, error) {
		if v.missing {
			return unchanged, ErrNoBudget
		}
		p = v.root.limit.policy()
		p.Prices = v.root.prices
		return unchanged, nil
	})
	return p, err
}

func (l *limit) policy() Policy {
	p := Policy{Limit{Mode: l.mode}, l.origin}
	var all, perKey []spec.Window
	for _, t := range l.terms {
		if p.Burst = max(p.Burst, t.rule.Burst); t.perKey {
			perKey = append(perKey, t.rule.Window)
		} else {
			all = append(all, t.rule.Window)
		}
	}
	p.Spec, p.PerKey = spec.Of(all...), spec.Of(perKey...)
	p.Spec.Unlimited = len(all) == 0 && l.origin != Brought
	return p
}
