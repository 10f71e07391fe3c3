package throttle

import (
	"time"

	"github.com/thr/thr/spec"
)

// roll moves to the interval that holds now.
func (c *counter) roll(now int64) {
	if c.mark == 0 || now < c.mark {
		return
	}
	if c.recent == 0 || now >= c.boundaryAfter(c.mark) {
		c.recent = 0
	}
	c.used, c.recent, c.mark = c.recent, 0, c.boundaryAfter(now)
}

// gridDue returns when at most keep will be in use.
func (c *counter) gridDue(now, keep int64) int64 {
	c.roll(now)
	switch {
	case c.used <= keep:
		return now
	case c.recent <= keep:
		return c.mark
	}
	return c.boundaryAfter(c.mark)
}

func (c *counter) gridSpend(at moment, cost int64) {
	r := c.rule
	switch {
	case c.mark != 0:
		c.roll(at.now)
	case r.mode == Interval:
		// The other side's grid starts when this event arrives.
		c.mark = at.late + r.hold()
	default:
		c.mark = c.boundaryAfter(at.now)
	}
	c.used = min(c.used+cost, maxUsed)
	if at.late+r.margin >= c.mark {
		c.recent = min(c.recent+cost, maxUsed)
	}
}

// boundaryAfter returns the first boundary after t. For Interval, t must not
// be before mark.
func (c *counter) boundaryAfter(t int64) int64 {
	r := c.rule
	switch {
	case r.window.Zone != nil:
		return calendarBoundary(r.window, timeOf(t).In(r.window.Zone)).UnixNano()
	case r.mode == Interval:
		return t + r.period - (t-c.mark)%r.period
	}
	return t + r.period - t%r.period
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
		t = jump
		if w.Period < spec.Day {
			// An hour that is repeated is a period of its own.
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
