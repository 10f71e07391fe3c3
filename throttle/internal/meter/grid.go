package meter

import "github.com/thr/thr/throttle/internal/wire"

// A grid counts for Interval and Fixed: so much in each of a row of intervals.
type grid struct {
	base
	// used is what the present interval has seen. carried is the part that came
	// within a margin of its end, and so counts in the next one too.
	used, carried int64
	// end is that of the present interval, or zero before the first event. It is a receipt's mark.
	end int64
}

// roll moves to the interval that holds now.
func (c *grid) roll(now int64) {
	if c.end == 0 || now < c.end {
		return
	}
	if c.carried > 0 && now >= c.boundaryAfter(c.end) {
		c.carried = 0
	}
	c.used, c.carried, c.end = c.carried, 0, c.boundaryAfter(now)
}

// boundaryAfter returns the first boundary after t. For Interval, t must not be before end.
func (c *grid) boundaryAfter(t int64) int64 {
	r := c.rule
	switch {
	case r.Window.Zone != nil:
		return calendarBoundary(r.Window, Time(t).In(r.Window.Zone)).UnixNano()
	case r.Kind == Interval:
		return t + r.Period - (t-c.end)%r.Period
	}
	return t + r.Period - t%r.Period
}

func (c *grid) Fit(now int64, a Ask) (n, due int64) {
	n = a.Fitting(c.UsedAt(now))
	switch {
	case n > 0:
		return n, now
	case c.end == 0:
		due = c.boundaryAfter(now)
	case c.carried <= max(a.Limit-a.need(), 0):
		due = c.end
	default:
		due = c.boundaryAfter(c.end)
	}
	// A queue longer than the window needs whole further periods.
	rounds := (a.need() - 1) / a.Limit
	return 0, due + Scale(max(rounds-1, 0), c.rule.Period, 1)
}

func (c *grid) Spend(at Moment, cost int64) {
	r := c.rule
	c.latest = c.dateOf(at)
	switch {
	case c.end != 0:
		c.roll(at.Now)
	case r.Kind == Interval:
		c.end = c.latest + r.retention() // the server's grid starts when this event arrives
	default:
		c.end = c.boundaryAfter(at.Now)
	}
	c.used = min(c.used+cost, MaxAmount)
	if c.latest+r.Margin >= c.end {
		c.carried = min(c.carried+cost, MaxAmount)
	}
}

func (c *grid) Receipt(at Moment) Receipt {
	c.roll(at.Now)
	return Receipt{c.dateOf(at), c.end, c.dateOf(at)+c.rule.Margin >= c.end}
}

func (c *grid) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	delta := actual - reserved
	if receipt.mark == 0 {
		// The event's interval is not known, so an overrun is owed in this one.
		if delta > 0 {
			c.Spend(at, delta)
		}
		return
	}
	c.roll(at.Now)
	same := c.end == receipt.mark
	next := receipt.carried && c.end == c.boundaryAfter(receipt.mark)
	if same || next {
		c.used = min(max(c.used+delta, 0), MaxAmount)
	}
	if same && receipt.carried {
		c.carried = min(max(c.carried+delta, 0), MaxAmount)
	}
}

func (c *grid) UsedAt(now int64) int64 {
	c.roll(now)
	return c.used
}

func (c *grid) IdleAt() int64 {
	switch {
	case c.used == 0:
		return 0
	case c.carried > 0:
		return c.boundaryAfter(c.end)
	}
	return c.end
}

func (c *grid) shift(step, now int64) {
	shiftBack(step, &c.latest, &c.end)
	if c.rule.Kind == Fixed && c.end != 0 {
		// The boundaries stay with the clock.
		if c.end <= now {
			c.used, c.carried = c.carried, 0
		}
		c.end = c.boundaryAfter(now)
	}
}

func (c *grid) fields(w *wire.Wire) {
	c.numbers(w, nil, &c.used, &c.carried, &c.end, &c.latest, new(int64), new(int64))
}

// Pace returns the rate that a counter can sustain from now: amount over span.
func Pace(c Counter, now int64) (amount, span int64) {
	r, used := c.Rule(), c.UsedAt(now)
	if g, isGrid := c.(*grid); isGrid && g.end > now {
		return r.Capacity - used, g.end - now
	}
	return r.refill, r.Period
}
