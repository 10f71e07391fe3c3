package throttle

import "slices"

// maxUsed caps what other callers can pile onto a counter.
const maxUsed = int64(1) << 60

// A counter is one rule's state. Its methods are the whole of the rate
// arithmetic: they take the time as a value and touch nothing else.
type counter struct {
	rule *rule
	// used is what the log holds, the interval has seen or the bucket lacks.
	used int64
	// mark is the instant the arithmetic runs from: the end of the interval,
	// the start of the bucket's refill, or when spacing allows the next event.
	mark int64
	// recent is the newest log entry's amount, or what also counts in the
	// next interval.
	recent int64
	// latest is the date of the latest event.
	latest int64
	log    log
}

// due returns the first instant at which cost fits under limit. One that is
// not after now means at once.
func (c *counter) due(now, cost, limit int64) int64 {
	if c.rule.mode == Even {
		return c.mark
	}
	// Time only lowers used, so a stale value errs on the safe side.
	if c.used+cost <= limit {
		return now
	}
	switch c.rule.mode {
	case Sliding:
		return c.slidingDue(now, limit-cost)
	case Burst:
		return c.bucketDue(now, limit-cost)
	}
	return c.gridDue(now, limit-cost)
}

// spend records an event, whether or not it fits: other callers' events count too.
func (c *counter) spend(at moment, cost int64) {
	if cost == 0 {
		return
	}
	at.late = max(at.late, c.latest)
	switch c.rule.mode {
	case Sliding:
		c.slidingSpend(at, cost)
	case Even:
		c.spacingSpend(at.now, cost)
	case Burst:
		c.bucketSpend(at, cost)
	default:
		c.gridSpend(at, cost)
	}
	c.latest = at.late
}

// usedAt returns how much of the window is taken at now.
func (c *counter) usedAt(now int64) int64 {
	switch c.rule.mode {
	case Sliding:
		c.expire(now)
	case Burst:
		return c.used - min(c.used, c.refills(now))
	case Interval, Fixed:
		c.roll(now)
	}
	return c.used
}

// room returns how many events of the given cost could go at now.
func (c *counter) room(now, cost, limit int64) int64 {
	if c.rule.mode == Even {
		return c.spacingRoom(now, cost)
	}
	return max(limit-c.usedAt(now), 0) / cost
}

// idleAt returns the instant from which the counter holds nothing.
func (c *counter) idleAt() int64 {
	switch {
	case c.rule.mode == Even:
		return c.mark
	case c.used == 0:
		return 0
	case c.rule.mode == Sliding:
		return c.latest + c.rule.hold()
	case c.rule.mode == Burst:
		return c.mark + scale(c.used, c.rule.period, 1) + c.rule.margin
	case c.recent > 0:
		return c.boundaryAfter(c.mark)
	}
	return c.mark
}

// slack is the part of a wait that is only margin.
func (c *counter) slack() int64 {
	if c.rule.mode == Fixed {
		return 0
	}
	return c.rule.margin
}

// shift moves the counter back by step, after the clock was set back to now.
func (c *counter) shift(step, now int64) {
	if c.latest == 0 {
		return
	}
	c.latest -= step
	c.mark -= step
	c.log.start -= step
	c.log.end -= step
	if c.rule.mode == Fixed {
		if c.mark <= now {
			c.used, c.recent = c.recent, 0
		}
		c.mark = c.boundaryAfter(now)
	}
}

// replay spends on c what source has on record, each event at the latest
// instant it can have happened.
func (c *counter) replay(source *counter, now int64) {
	used := source.usedAt(now)
	if source.rule.mode == Sliding {
		for at, amount := range source.log.entries(source.rule.grain) {
			c.spend(moment{at, at}, amount)
		}
		used = source.recent
	}
	c.spend(moment{source.latest, source.latest}, used)
}

func (c *counter) clone() counter {
	copied := *c
	copied.log.packed = slices.Clone(c.log.packed)
	return copied
}
