package meter

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/wire"
)

// A Kind is a way to count. Its numbers are stored in records.
type Kind uint8

// The kinds of rule.
const (
	Sliding Kind = iota
	// Spacing keeps events P/N apart. A Sliding rule goes with it.
	Spacing
	// Burst is a bucket that is refilled by one every period.
	Burst
	Interval
	Fixed
	// Bucket is a bucket that is refilled by the window's count every period.
	Bucket
	Ever
	// Places caps the grants that are open.
	Places
	// History limits nothing. It keeps a day's spending for rules that come later.
	History
)

const (
	million = 1_000_000
	// maxExact is the greatest count that is kept in millionths.
	maxExact = 100_000_000_000
	// MaxAmount caps what other callers can pile onto a counter.
	MaxAmount = int64(1) << 60
)

// A Rule is a window together with the way it counts. Rules never change.
type Rule struct {
	Window spec.Window
	Kind   Kind
	Margin int64
	// Burst, if set, is what a Bucket holds in place of its count.
	Burst int64

	// Capacity and all other amounts are in ticks: Ticks of them make one unit.
	Capacity, Ticks int64
	// Event is what an event counts as if it states no costs.
	Event  int64
	Period int64
	ID     uint64
	// Shape is equal for rules that differ only in margin.
	Shape uint64

	refill     int64 // what a bucket gains in a period
	grain      int64 // a log entry takes in later events until it holds this much
	definition []byte
}

// NewRule returns the rule that counts w in the given way.
func NewRule(w spec.Window, kind Kind, margin, burst int64) *Rule {
	r := &Rule{Window: w, Kind: kind, Margin: margin, Burst: burst, Capacity: w.Count, Ticks: 1, Period: int64(w.Period)}
	if spec.Fractional(w.Unit) && max(w.Count, burst) <= maxExact {
		r.Ticks, r.Capacity = million, w.Count*million+w.Millionths
	}
	r.refill = max(r.Capacity, 1)
	if kind == Burst {
		r.refill = r.Ticks
	}
	if burst > 0 {
		r.Capacity = burst * r.Ticks
	}
	r.grain = max((r.Capacity+logEntries-1)/logEntries, 1)
	if w.Unit == "" || kind == Places {
		r.Event = 1
	}

	text := w.String()
	if kind == History {
		text = w.Unit // a cost's unit need not be one that a spec can spell
	}
	var fields wire.Wire
	fields.Append([]byte{byte(kind)})
	fields.Text(&text)
	r.Shape = xxhash.Sum64(fields.Written()) + uint64(burst)
	fields.Ints(&margin)
	if burst > 0 {
		fields.Ints(&burst)
	}
	r.definition = fields.Written()
	r.ID = xxhash.Sum64(r.definition)
	return r
}

// NewHistory returns the History rule of a unit.
func NewHistory(unit string) *Rule {
	return NewRule(spec.Window{Count: 1, Unit: unit, Period: spec.Day}, History, 0, 0)
}

// WithMargin returns r with the margin that marginOf gives its window, if it can have one.
func (r *Rule) WithMargin(marginOf func(spec.Window) time.Duration) *Rule {
	w := r.Window
	if r.Kind == Spacing || !w.Timed() {
		return r
	}
	if r.Burst > 0 {
		// A small bucket pays its margin each time that it fills, so that time stands for its period.
		w.Period, w.Written = min(w.Period, time.Duration(r.gap(r.Capacity))), max(w.Written, w.Period)
	}
	return NewRule(r.Window, r.Kind, int64(min(max(marginOf(w), 0), spec.MaxPeriod)), r.Burst)
}

// Amount returns a cost in ticks, rounded up.
func (r *Rule) Amount(whole, millionths int64) int64 {
	switch {
	case r.Ticks == 1:
		return whole + min(millionths, 1)
	case whole > MaxAmount/million:
		return MaxAmount
	}
	return whole*million + millionths
}

// Units is the reverse of Amount.
func (r *Rule) Units(amount int64) (whole, millionths int64) {
	return amount / r.Ticks, amount % r.Ticks
}

// HasSlots reports whether the rule has a count to be used up.
func (r *Rule) HasSlots() bool { return r.Kind != Spacing && r.Kind != History }

func (r *Rule) isBucket() bool { return r.Kind == Burst || r.Kind == Bucket }

// Covers reports whether obeying r is enough to obey other.
func (r *Rule) Covers(other *Rule) bool {
	return r.CountsLike(other) && r.Capacity <= other.Capacity && r.refill <= other.refill
}

// CountsLike reports whether two rules differ only in how much they allow, and in margin.
func (r *Rule) CountsLike(other *Rule) bool {
	a, b := r.Window, other.Window
	return r.Kind == other.Kind && a.Unit == b.Unit && r.Ticks == other.Ticks &&
		a.Period == b.Period && a.Months == b.Months && (a.Zone == nil) == (b.Zone == nil) && a.Zone.String() == b.Zone.String()
}

// Slack is the part of a wait that is only margin.
func (r *Rule) Slack() int64 {
	if r.Kind == Fixed {
		return 0
	}
	return r.Margin
}

// gap is how long the rule's steady rate takes over a cost.
func (r *Rule) gap(cost int64) int64 { return Scale(cost, r.Period, r.refill) }

// retention is how long a sliding window keeps a slot.
func (r *Rule) retention() int64 { return r.Period + r.Margin }

// Span is the longest that an event can matter to the rule.
func (r *Rule) Span() int64 {
	switch {
	case r.isBucket():
		return r.gap(r.Capacity) + r.Margin
	case r.Kind == Ever:
		return MaxSpan
	case r.Window.Zone != nil:
		return r.retention() + int64(time.Hour) // for a change of daylight saving time
	}
	return r.retention()
}

// parsed remembers the rules that records have held, by their definitions, since parsing one
// costs as much as a decision.
var (
	parsedMu sync.Mutex
	parsed   = map[string]*Rule{}
)

const maxParsed = 4096

// RuleField encodes or decodes a rule by its definition. A damaged one reads as a history.
func RuleField(w *wire.Wire, r **Rule) {
	if !w.Reading {
		w.Bytes((*r).definition)
		return
	}
	definition := w.Bytes(nil)
	parsedMu.Lock()
	defer parsedMu.Unlock()
	*r = parsed[string(definition)]
	if *r == nil {
		if len(parsed) >= maxParsed {
			clear(parsed)
		}
		*r = parseRule(definition)
		parsed[string(definition)] = *r
	}
	if *r == nil {
		w.Fail()
		*r = NewHistory("")
	}
}

func parseRule(definition []byte) *Rule {
	if len(definition) == 0 {
		return nil
	}
	var text string
	var margin, burst int64
	kind, w := Kind(definition[0]), wire.Over(definition[1:])
	w.Text(&text)
	w.Ints(&margin)
	if w.More() {
		w.Ints(&burst)
	}
	s, _ := spec.Parse(text)
	switch {
	case w.Finish() != nil || kind > History:
	case kind == History:
		return NewHistory(text)
	case len(s.Windows) != 1 || uint64(margin) > uint64(spec.MaxPeriod) || uint64(burst) > spec.MaxCount:
	case s.Windows[0].Ever == (kind == Ever) && s.Windows[0].AtOnce == (kind == Places):
		return NewRule(s.Windows[0], kind, margin, burst)
	}
	return nil
}
