package meter

// catchUp is how late an evenly spaced event may be without delaying the next.
const catchUp = Millisecond

// spacingStart returns the instant the next gap runs from.
func (c *Counter) spacingStart(now int64) int64 {
	// A sleep that overran keeps its catch-up. A longer pause was idleness.
	if late := now - c.anchor; 0 <= late && late <= 20*catchUp {
		return max(c.anchor, now-catchUp)
	}
	return now
}

func (r *Rule) gap(cost int64) int64 { return Scale(cost, r.Period, r.refill) }

func (c *Counter) spacingFit(now int64, a Ask) (n, due int64) {
	r := c.Rule
	start := min(max(c.anchor, c.spacingStart(now)), MaxInstant)
	if a.Ahead > 0 {
		start += r.gap(c.expected(now, a.Ahead))
	}
	switch {
	case start > now:
		return 0, start
	case a.Most == 1:
		return 1, now
	}
	// Rounding up one nanosecond more, less one, rounds down.
	passed := Scale(now-start+1, r.refill, r.Period) - 1
	return min(1+passed/a.Cost, a.Most), now
}

// expected returns what a reservation is likely to cost. Spacing by the
// reservation itself would let only one grant be open at a time.
func (c *Counter) expected(now, cost int64) int64 {
	if now-c.log.start > c.Rule.Period {
		c.recent = 0 // nothing is being settled any more
	}
	if c.recent == 0 {
		return cost
	}
	return Scale(cost, million-c.recent, million)
}

func (c *Counter) spacingSpend(now, cost int64) {
	c.anchor = max(c.anchor, c.spacingStart(now)+c.Rule.gap(c.expected(now, min(cost, c.Rule.refill))))
}

// spacingSettle corrects the gap, and learns what share of a reservation comes back.
func (c *Counter) spacingSettle(now int64, receipt Receipt, reserved, actual int64) {
	if charged := Scale(reserved, million-receipt.anchor, million); actual > reserved {
		c.anchor = max(c.anchor, c.spacingStart(now)) + c.Rule.gap(min(actual-reserved, c.Rule.refill))
	} else if actual < charged && c.anchor > now {
		c.anchor = max(c.anchor-c.Rule.gap(charged-actual), now)
	}
	if c.Rule.Ticks > 1 && reserved > 0 {
		back := million - min(Scale(actual, million, reserved), million)
		c.recent, c.log.start = min(c.recent+(back-c.recent)/8, million-1), now
	}
}
