package meter

import "github.com/thr/thr/throttle/internal/wire"

// Never is when a rule that time does not refill will have room.
const Never = MaxInstant + MaxSpan

// A Counter is one rule's state. Amounts are in the rule's ticks.
type Counter interface {
	Rule() *Rule
	// Fit returns how many events may go at now. Only if none may, due is when one can.
	Fit(now int64, a Ask) (n, due int64)
	// Spend records an event, whether or not it fits: other callers' events count too.
	Spend(at Moment, cost int64)
	// Receipt describes the event that has just been spent at the given moment.
	Receipt(at Moment) Receipt
	// Settle changes an event's cost, in the window where it was spent. What time
	// has already given back is not given back again.
	Settle(at Moment, receipt Receipt, reserved, actual int64)
	// UsedAt returns how much of the window is taken at now.
	UsedAt(now int64) int64
	// IdleAt returns the instant from which the counter holds nothing.
	IdleAt() int64

	// dateOf returns the date that an event gets. Dates never go back.
	dateOf(at Moment) int64
	// shift moves the counter back by step, after the clock was set back to now.
	shift(step, now int64)
	// fields encodes or decodes six numbers and a log, of which each kind uses some.
	fields(w *wire.Wire)
}

// NewCounter returns an empty counter for the rule.
func (r *Rule) NewCounter() Counter {
	switch b := (base{rule: r}); r.Kind {
	case Sliding, History:
		return &sliding{base: b}
	case Spacing:
		return &spacing{base: b}
	case Burst, Bucket:
		return &bucket{base: b}
	case Interval, Fixed:
		return &grid{base: b}
	default:
		return &total{base: b}
	}
}

// An Ask is a question to a counter: how many events of this cost may go?
type Ask struct {
	Cost int64
	// Ahead is what must be left for earlier waiters.
	Ahead int64
	// Limit is the capacity, less any reserve.
	Limit int64
	// Most is where to stop counting.
	Most int64
}

// Fitting returns how many events fit beside what is used.
func (a Ask) Fitting(used int64) int64 {
	return min(max(a.Limit-used-a.Ahead, 0)/a.Cost, a.Most)
}

func (a Ask) need() int64 { return min(a.Ahead+a.Cost, MaxAmount) }

// A Receipt says where a counter put an event, so that its cost can be changed later.
type Receipt struct {
	At int64
	// mark is what each kind of counter needs beside the date.
	mark int64
	// carried means that the event also counts in the next interval.
	carried bool
}

// Fields encodes or decodes the receipt.
func (r *Receipt) Fields(w *wire.Wire) {
	w.Ints(&r.At, &r.mark)
	w.Flag(&r.carried)
}

// base is what all counters have.
type base struct {
	rule *Rule
	// latest is the date of the latest event, or zero if there has been none.
	latest int64
}

func (b *base) Rule() *Rule { return b.rule }

func (b *base) dateOf(at Moment) int64 { return max(at.Late, b.latest) }

func (b *base) Receipt(at Moment) Receipt { return Receipt{At: b.dateOf(at)} }

// numbers encodes or decodes six numbers and a log. The first two are amounts, which version 1 has in whole units.
func (b *base) numbers(w *wire.Wire, log []byte, six ...*int64) []byte {
	w.Ints(six...)
	if w.Version == 1 {
		*six[0], *six[1] = b.rule.Amount(*six[0], 0), b.rule.Amount(*six[1], 0)
	}
	return w.Bytes(log)
}

// shiftBack moves back the instants that are set.
func shiftBack(step int64, instants ...*int64) {
	for _, at := range instants {
		if *at != 0 {
			*at -= step
		}
	}
}

// A total counts for a rule that never refills. For Places it stays empty, since
// the budget's list of running work is the count.
type total struct {
	base
	used int64
}

func (c *total) Fit(_ int64, a Ask) (n, due int64) { return a.Fitting(c.used), Never }

func (c *total) Spend(at Moment, cost int64) {
	if c.rule.Kind == Ever {
		c.used, c.latest = min(max(c.used+cost, 0), MaxAmount), c.dateOf(at)
	}
}

func (c *total) Settle(at Moment, _ Receipt, reserved, actual int64) { c.Spend(at, actual-reserved) }

func (c *total) UsedAt(int64) int64 { return c.used }

func (c *total) IdleAt() int64 { return min(c.used, 1) * MaxInstant }

func (c *total) shift(step, _ int64) { shiftBack(step, &c.latest) }

func (c *total) fields(w *wire.Wire) {
	c.numbers(w, nil, &c.used, new(int64), new(int64), &c.latest, new(int64), new(int64))
	if c.rule.Kind == Places {
		c.used = 0 // version 2 kept a stale count of places here
	}
}
