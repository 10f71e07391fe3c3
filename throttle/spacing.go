package throttle

// catchUp is how late an evenly spaced event may be without delaying the next.
const catchUp = millisecond

// spacingStart returns the instant the next gap runs from.
func (c *counter) spacingStart(now int64) int64 {
	// A sleep that overran keeps its catch-up. A longer pause was idleness.
	if late := now - c.mark; 0 <= late && late <= 20*catchUp {
		return max(c.mark, now-catchUp)
	}
	return now
}

func (c *counter) spacingSpend(now, cost int64) {
	r := c.rule
	c.mark = max(c.mark, c.spacingStart(now)+scale(min(cost, r.count), r.period, r.count))
}

func (c *counter) spacingRoom(now, cost int64) int64 {
	if now < c.mark {
		return 0
	}
	// Rounding up one nanosecond more, less one, rounds down.
	passed := scale(now-c.spacingStart(now)+1, c.rule.count, c.rule.period) - 1
	return 1 + passed/cost
}
