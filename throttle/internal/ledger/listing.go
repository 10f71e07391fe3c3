package ledger

import (
	"fmt"
	"slices"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// maxRules bounds the windows that the callers of one name may bring.
	maxRules = 64
	// maxHistories bounds the units whose spending is kept for later windows.
	maxHistories = 8
	// lapse is how long an unused window, or an idle interval grid, is kept
	// beyond its period. A weekly job finds its own still there.
	lapse = 8 * meter.Day
	// touchEvery is how often a caller notes that its windows are still in use.
	touchEvery = 60 * meter.Second
)

var errTooManyRules = fmt.Errorf("more than %d different windows are in use on one budget", maxRules)

// A listing is the rules that every event is spent in, whoever brought them.
// Accounts keep their counters in the same order.
type listing struct {
	rules  []*meter.Rule
	usedAt []int64
	// setAt is when the limit was last set. A rule that nobody has used since is
	// kept for its spending, in case a caller brings it, but is not in force.
	setAt int64
}

func (l *listing) index(id uint64) int {
	return slices.IndexFunc(l.rules, func(r *meter.Rule) bool { return r.ID == id })
}

// use notes that a rule is in use at now, and reports whether that is worth saving.
func (l *listing) use(r *meter.Rule, now int64) bool {
	switch i := l.index(r.ID); {
	case i < 0:
		l.rules, l.usedAt = append(l.rules, r), append(l.usedAt, now)
	case now-l.usedAt[i] >= touchEvery || now < l.usedAt[i] || l.usedAt[i] < l.setAt:
		l.usedAt[i] = now
	default:
		return false
	}
	return true
}

// enforce puts a rule of a limit in force. It has the margin of the latest caller to use it, or else the default.
func (l *listing) enforce(r *meter.Rule, now int64) {
	r = r.WithMargin(DefaultMargin)
	if i := l.latest(r.Shape); i >= 0 {
		r = l.rules[i]
	}
	l.use(r, now)
}

// supersede takes all rules out of force, until they are used again.
func (l *listing) supersede(now int64) {
	l.setAt = now
	for i := range l.usedAt {
		l.usedAt[i] = min(l.usedAt[i], now-1)
	}
}

// usedWithin reports whether a rule is in force, and has been used so recently.
func (l *listing) usedWithin(i int, now, span int64) bool {
	return l.usedAt[i] >= max(l.setAt, now-span)
}

// useHistory lists the history of a unit, and reports whether it is new.
func (l *listing) useHistory(unit string, now int64) bool {
	place, listed := l.historyOf(unit)
	return !listed && place < maxHistories && l.use(meter.NewHistory(unit), now)
}

// historyOf returns how many histories come before that of a unit. Their order never changes.
func (l *listing) historyOf(unit string) (place int, listed bool) {
	for _, r := range l.rules {
		if r.Kind != meter.History {
			continue
		}
		if r.Window.Unit == unit {
			return place, true
		}
		place++
	}
	return place, false
}

// prune lets lapsed rules go, except those that count for the account's own limit.
func (l *listing) prune(now int64, limit *limit) {
	idle := lapse
	if len(l.rules) > maxRules {
		idle = 2 * touchEvery
	}
	l.drop(func(i int, r *meter.Rule) bool {
		return now-l.usedAt[i] > r.Span()+idle && r.Kind != meter.History && (!limit.has(r) || l.latest(r.Shape) != i)
	})
}

func (l *listing) drop(unwanted func(i int, r *meter.Rule) bool) {
	for i := len(l.rules) - 1; i >= 0; i-- {
		if unwanted(i, l.rules[i]) {
			l.rules, l.usedAt = slices.Delete(l.rules, i, i+1), slices.Delete(l.usedAt, i, i+1)
		}
	}
}

// latest returns the index of the rule of a shape that was used last, or -1.
func (l *listing) latest(shape uint64) int {
	best := -1
	for i, r := range l.rules {
		if r.Shape == shape && (best < 0 || l.usedAt[i] >= l.usedAt[best]) {
			best = i
		}
	}
	return best
}

// longest returns the longest window, or nil. It passes over those
// that nobody has used for a whole period.
func (l *listing) longest(now int64) (longest *meter.Rule) {
	var usedAt int64
	for i, r := range l.rules {
		if !r.HasSlots() || !r.Window.Timed() || !l.usedWithin(i, now, r.Period+2*touchEvery) {
			continue
		}
		if longest == nil || r.Period > longest.Period || r.Period == longest.Period && l.usedAt[i] > usedAt {
			longest, usedAt = r, l.usedAt[i]
		}
	}
	return longest
}

// span is the longest that an event can matter to any of the limits.
func (l *listing) span() (span int64) {
	for _, r := range l.rules {
		if r.Kind != meter.History {
			span = max(span, r.Span())
		}
	}
	return span
}

func (l *listing) countsPlaces() bool {
	return slices.ContainsFunc(l.rules, func(r *meter.Rule) bool { return r.Kind == meter.Places })
}

func (l *listing) fields(w *wire.Wire) {
	for i := range wire.List(w, &l.rules) {
		if w.Reading {
			l.usedAt = append(l.usedAt[:i], 0)
		}
		meter.RuleField(w, &l.rules[i])
		w.Ints(&l.usedAt[i])
	}
}
