package meter

import "github.com/thr/thr/throttle/internal/wire"

// catchUp is how late an evenly spaced event may be without delaying the next.
const catchUp = Millisecond

// A spacing keeps events a steady gap apart.
type spacing struct {
	base
	// next is when the next event is due.
	next int64
	// back is the millionths of a reservation that settling has lately given back, as
	// of settledAt. It is a receipt's mark.
	back, settledAt int64
}

// gapStart returns the instant that the next gap runs from.
func (c *spacing) gapStart(now int64) int64 {
	// A sleep that overran keeps its catch-up. A longer pause was idleness.
	if late := now - c.next; 0 <= late && late <= 20*catchUp {
		return max(c.next, now-catchUp)
	}
	return now
}

func (c *spacing) Fit(now int64, a Ask) (n, due int64) {
	r := c.rule
	start := min(max(c.next, c.gapStart(now)), MaxInstant) + r.gap(c.expected(now, a.Ahead))
	if start > now {
		return 0, start
	}
	// Rounding up one nanosecond more, less one, rounds down.
	passed := Scale(now-start+1, r.refill, r.Period) - 1
	return min(1+passed/a.Cost, a.Most), now
}

// expected returns what a reservation is likely to cost. Spacing by the
// reservation itself would let only one grant be open at a time.
func (c *spacing) expected(now, cost int64) int64 {
	return Scale(cost, million-c.backAt(now), million)
}

func (c *spacing) backAt(now int64) int64 {
	if now-c.settledAt > c.rule.Period {
		return 0 // nothing is being settled any more
	}
	return c.back
}

func (c *spacing) Spend(at Moment, cost int64) {
	c.next = max(c.next, c.gapStart(at.Now)+c.rule.gap(c.expected(at.Now, min(cost, c.rule.refill))))
	c.latest = c.dateOf(at)
}

func (c *spacing) Receipt(at Moment) Receipt {
	return Receipt{At: c.dateOf(at), mark: c.backAt(at.Now)}
}

// Settle corrects the gap, and learns what share of a reservation comes back.
func (c *spacing) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	r, now := c.rule, at.Now
	if charged := Scale(reserved, million-receipt.mark, million); actual > reserved {
		c.next = max(c.next, c.gapStart(now)) + r.gap(min(actual-reserved, r.refill))
	} else if actual < charged && c.next > now {
		c.next = max(c.next-r.gap(charged-actual), now)
	}
	if r.Ticks > 1 && reserved > 0 {
		before, back := c.backAt(now), million-min(Scale(actual, million, reserved), million)
		c.back, c.settledAt = min(before+(back-before)/8, million-1), now
	}
}

func (c *spacing) UsedAt(int64) int64 { return 0 }

func (c *spacing) IdleAt() int64 { return c.next }

func (c *spacing) shift(step, _ int64) { shiftBack(step, &c.latest, &c.next, &c.settledAt) }

func (c *spacing) fields(w *wire.Wire) {
	c.numbers(w, nil, new(int64), &c.back, &c.next, &c.latest, &c.settledAt, new(int64))
}
