package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Limit is what a budget binds its callers to.
type Limit struct {
	// Spec covers all spending, whatever the key. PerKey applies to each key.
	Spec, PerKey spec.Spec
	Mode         Mode
	// Burst, if set, implies Bucket mode, and is what the shortest window holds.
	Burst int64
	// Prices are kept with a limit that is set, so that all callers pay alike. The budget does not read them.
	Prices []string
	// Pressure is how the budget measures pressure. A zero field keeps the present setting.
	Pressure PressureScale
}

// A term is one rule of a limit.
type term struct {
	*meter.Rule
	perKey bool
	// The rest is set once a caller obeys the term. room is its capacity, less the caller's reserve.
	origin Origin
	room   int64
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
			terms = append(terms, term{Rule: meter.NewRule(w, kind, 0, burst), perKey: perKey})
		}
		switch {
		case w.AtOnce:
			add(meter.Places, 0)
		case w.Ever:
			add(meter.Ever, 0)
		case w.Zone != nil:
			add(meter.Fixed, 0)
		case mode == Even:
			add(meter.Sliding, 0)
			if w.Period == shortest {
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
		if s.IsZero() {
			continue
		}
		if l.Mode == Burst {
			s = atLeastOne(s)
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
	switch {
	case l.Burst == 0 || slices.ContainsFunc(terms, func(t term) bool { return t.Burst > 0 }):
		return terms, nil
	case l.Spec.IsZero() && l.PerKey.IsZero():
		return nil, errors.New("a burst needs a spec beside it; a budget's own burst is set with its limit")
	}
	return nil, errors.New("a burst needs a window with a period and no time zone, such as 10/s")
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

// A limit is a budget's own, or a key's: the one that was set, or else every window
// that callers have brought. Its terms have no margin, since each caller adds its own.
// A limit never changes, so its encoding stands for it.
type limit struct {
	// origin is Brought until some caller has come with a spec.
	origin Origin
	mode   Mode // the one that was set, or that brought the latest window
	terms  []term
	prices []string
	// keyUnits are the units that the limits of single keys count. There are none without such limits.
	keyUnits []string
	encoded  string
}

// sealed returns the limit with its encoding.
func (l limit) sealed() limit {
	var w wire.Wire
	l.fields(&w)
	l.encoded = string(w.Written())
	return l
}

func (l *limit) has(r *meter.Rule) bool {
	return slices.ContainsFunc(l.terms, func(t term) bool { return t.Shape == r.Shape })
}

func (l *limit) hasFor(r *meter.Rule, perKey bool) bool {
	return slices.ContainsFunc(l.terms, func(t term) bool { return t.Shape == r.Shape && t.perKey == perKey })
}

func (l *limit) covers(other term) bool {
	return slices.ContainsFunc(l.terms, func(t term) bool { return t.perKey == other.perKey && t.Covers(other.Rule) })
}

// remembering returns the limit tightened by what a caller brought. One that was set stays as it is.
func (l limit) remembering(brought []term, mode Mode) limit {
	if l.origin == Set {
		return l
	}
	l.origin = Remembered
	for _, b := range brought {
		if !l.covers(b) {
			l.terms = slices.DeleteFunc(slices.Clone(l.terms), func(t term) bool { return t.perKey == b.perKey && b.Covers(t.Rule) })
			l.terms, l.mode = append(l.terms, b), mode
		}
	}
	return l.sealed()
}

// withKeyUnits returns the limit with more units among those of single keys.
func (l limit) withKeyUnits(units []string) limit {
	l.keyUnits = union(l.keyUnits, units)
	return l.sealed()
}

// union returns the units that are in either list, sorted.
func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (l *limit) fields(w *wire.Wire) {
	wire.Enum(w, &l.origin, Set)
	wire.Enum(w, &l.mode, Bucket)
	for t := range wire.Each(w, &l.terms) {
		meter.RuleField(w, &t.Rule)
		w.Flag(&t.perKey)
		// How a window was written is no part of its rule, but its default margin and hints depend on it.
		if w.Reading {
			t.Rule = new(*t.Rule)
		}
		w.Ints((*int64)(&t.Window.Written))
		w.Flag(&t.Window.Abbreviated)
	}
	if w.Version != 2 {
		textFields(w, &l.prices)
		textFields(w, &l.keyUnits)
	}
}

func textFields(w *wire.Wire, texts *[]string) {
	for text := range wire.Each(w, texts) {
		w.Text(text)
	}
}

// A Policy is what a caller that brings no spec obeys.
type Policy struct {
	Limit
	// Origin is Remembered or Set. It is Brought if there is no limit on record.
	Origin Origin
}

func (l *limit) policy() Policy {
	p := Policy{Limit{Mode: l.mode, Prices: l.prices}, l.origin}
	var all, perKey []spec.Window
	for _, t := range l.terms {
		p.Burst = max(p.Burst, t.Burst)
		if t.perKey {
			perKey = append(perKey, t.Window)
		} else {
			all = append(all, t.Window)
		}
	}
	p.Spec, p.PerKey = spec.Of(all...), spec.Of(perKey...)
	p.Spec.Unlimited = len(all) == 0 && l.origin != Brought
	return p
}
