package meter

import (
	"time"

	"github.com/thr/thr/spec"
)

// roll moves to the interval that holds now.
func (c *Counter) roll(now int64) {
	if c.anchor == 0 || now < c.anchor {
		return
	}
	if c.recent == 0 || now >= c.boundaryAfter(c.anchor) {
		c.recent = 0
	}
	c.used, c.recent, c.anchor = c.recent, 0, c.boundaryAfter(now)
}

// gridDue returns when at most keep will be in use. Call it after roll.
func (c *Counter) gridDue(now, keep int64) int64 {
	switch {
	case c.anchor == 0:
		return c.boundaryAfter(now)
	case c.recent <= max(keep, 0):
		return c.anchor
	}
	return c.boundaryAfter(c.anchor)
}

func (c *Counter) gridSpend(at Moment, cost int64) {
	r := c.Rule
	switch {
	case c.anchor != 0:
		c.roll(at.Now)
	case r.Kind == Interval:
		// The other side's grid starts when this event arrives.
		c.anchor = at.Late + r.retention()
	default:
		c.anchor = c.boundaryAfter(at.Now)
	}
	c.used = min(c.used+cost, MaxAmount)
	if at.Late+r.Margin >= c.anchor {
		c.recent = min(c.recent+cost, MaxAmount)
	}
}

func (c *Counter) gridSettle(now int64, receipt Receipt, delta int64) {
	c.roll(now)
	same := c.anchor == receipt.anchor
	next := receipt.carried && c.anchor == c.boundaryAfter(receipt.anchor)
	if same || next {
		c.used = min(max(c.used+delta, 0), MaxAmount)
	}
	if same && receipt.carried {
		c.recent = min(max(c.recent+delta, 0), MaxAmount)
	}
}

// boundaryAfter returns the first boundary after t. For Interval, t must be a
// boundary, or not before anchor.
func (c *Counter) boundaryAfter(t int64) int64 {
	r := c.Rule
	switch {
	case r.Window.Zone != nil:
		return calendarBoundary(r.Window, Time(t).In(r.Window.Zone)).UnixNano()
	case r.Kind == Interval:
		return t + r.Period - (t-c.anchor)%r.Period
	}
	return t + r.Period - t%r.Period
}

// calendarBoundary returns when the zone's clock next starts a period. The
// clock may jump on the way there.
func calendarBoundary(w spec.Window, t time.Time) time.Time {
	target := nextOnClock(w, onClock(t))
	for {
		at := t.Add(max(target.Sub(onClock(t)), 0))
		_, jump := t.ZoneBounds()
		if !jump.After(t) || at.Before(jump) {
			return at
		}
		repeated := onClock(t).Add(jump.Sub(t)).Sub(onClock(jump))
		if t = jump; w.Period <= repeated {
			// A period that the clock shows twice is two periods.
			if again := nextOnClock(w, onClock(t).Add(-1)); again.Before(target) {
				target = again
			}
		}
	}
}

// onClock returns what t's clock shows, as a time in UTC.
func onClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func nextOnClock(w spec.Window, shown time.Time) time.Time {
	if w.Months == 0 {
		// Truncate counts from a Monday at midnight, so weeks start on Monday.
		return shown.Truncate(w.Period).Add(w.Period)
	}
	month := shown.Year()*12 + int(shown.Month()) - 1
	month += w.Months - month%w.Months
	return time.Date(0, time.Month(month+1), 1, 0, 0, 0, 0, time.UTC)
}
