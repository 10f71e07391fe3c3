package meter

// catchUp is how late an evenly spaced event may be without delaying the next.
const catchUp = Millisecond

// spacingStart returns the instant the next gap runs from.
func (c *Counter) spacingStart(now int64) int64 {
	// A sleep that overran keeps its catch-up. A longer pause was idleness.
	if late := now - c.mark; 0 <= late && late <= 20*catchUp {
		return max(c.mark, now-catchUp)
	}
	return now
}

func (r *Rule) gap(cost int64) int64 { return Scale(cost, r.Period, r.refill) }

func (c *Counter) spacingFit(now int64, a Ask) (n, due int64) {
	r := c.Rule
	start := min(max(c.mark, c.spacingStart(now)), MaxInstant)
	if a.Ahead > 0 {
		start += r.gap(a.Ahead)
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

func (c *Counter) spacingSpend(now, cost int64) {
	c.mark = max(c.mark, c.spacingStart(now)+c.Rule.gap(min(cost, c.Rule.refill)))
}

func (c *Counter) spacingRefund(now, amount int64) {
	if c.mark > now {
		c.mark = max(c.mark-c.Rule.gap(amount), now)
	}
}
