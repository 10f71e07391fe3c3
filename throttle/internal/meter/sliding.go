package meter

import "math/bits"

const (
	// logEntries is how many entries a full sliding log needs at most.
	logEntries = 1024
	// A log is merged when refunds or other callers take it past these.
	maxLogEntries     = logEntries + logEntries/4
	maxHistoryEntries = 128
	// historyCell is the power of two of the finest time that history keeps apart: 67 ms.
	historyCell = 26
)

// expire frees the slots whose time is up.
func (c *Counter) expire(now int64) {
	horizon := now - c.Rule.retention()
	if c.latest <= horizon {
		c.used, c.recent, c.anchor = 0, 0, 0
		c.log.offset = len(c.log.packed)
		return
	}
	for c.log.oldest <= horizon {
		at, amount, length := c.log.first(c.Rule.grain)
		if c.log.oldest = at; length == 0 || at > horizon {
			return
		}
		c.used -= amount
		c.anchor--
		c.log.drop(at, length)
	}
}

// slidingDue returns when at most keep will be in use. Call it after expire.
func (c *Counter) slidingDue(now, keep int64) int64 {
	excess := c.used - keep
	if excess <= 0 {
		return now
	}
	for at, amount := range c.log.entries(c.Rule.grain) {
		if excess -= amount; excess <= 0 {
			return at + c.Rule.retention()
		}
	}
	return c.latest + c.Rule.retention()
}

// slidingSpend adds to the newest entry, and moves it to now, until that is
// full. Moving an event later can only delay others, never add one.
func (c *Counter) slidingSpend(at Moment, cost int64) {
	r := c.Rule
	full := c.recent >= r.grain
	if r.Kind == History {
		full = at.Late>>historyCell != c.latest>>historyCell
	}
	if full || c.latest <= at.Now-r.retention() {
		if c.expire(at.Now); c.recent > 0 && at.Late > c.latest {
			c.push(at.Now)
		}
	}
	cost = min(cost, MaxAmount-c.used)
	c.recent += cost
	c.used += cost
}

// push moves the newest entry to the log.
func (c *Counter) push(now int64) {
	r := c.Rule
	c.log.push(c.latest, c.recent-r.grain)
	c.recent = 0
	switch c.anchor++; {
	case r.Kind == History && c.anchor > maxHistoryEntries:
		// Cells are at most a quarter of their age wide. They nest, so an event
		// cannot be moved later again and again.
		c.merge(func(at, _, next int64) bool {
			cell := max(bits.Len64(uint64(max(now-next, 0)))-3, historyCell)
			return at>>cell == next>>cell
		})
	case c.anchor > maxLogEntries:
		grain := max(r.grain, c.used/logEntries+1)
		c.merge(func(_, amount, _ int64) bool { return amount < grain })
	}
}

// merge moves each entry into the next one, if joins says so.
func (c *Counter) merge(joins func(at, amount, next int64) bool) {
	old, grain := c.log, c.Rule.grain
	c.log, c.anchor = log{packed: make([]byte, 0, old.size())}, 1
	var date, sum int64
	for at, amount := range old.entries(grain) {
		if sum > 0 && !joins(date, sum, at) {
			c.log.push(date, sum-grain)
			c.anchor, sum = c.anchor+1, 0
		}
		date, sum = at, sum+amount
	}
	c.log.push(date, sum-grain)
}

func (c *Counter) slidingSettle(now, date, delta int64) {
	c.expire(now)
	delta = min(delta, MaxAmount-c.used)
	switch {
	case date <= now-c.Rule.retention():
	case date > c.latest:
		c.Spend(Moment{now, date}, max(delta, 0)) // the event had cost nothing
	case c.log.size() > 0 && date <= c.log.end:
		c.used += c.log.add(date, delta, c.Rule.grain)
	default:
		delta = max(delta, -c.recent)
		c.recent += delta
		c.used += delta
	}
}
