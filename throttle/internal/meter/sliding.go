package meter

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// logEntries is how many entries a full sliding log needs at most.
	logEntries = 1024
	// A log is merged when refunds or other callers take it past these.
	maxLogEntries     = logEntries + logEntries/4
	maxHistoryEntries = 128
	// historyCell is the power of two of the finest time that history keeps apart: 67 ms.
	historyCell = 26
)

// A sliding counts for Sliding and History, with a log of dated entries.
type sliding struct {
	base
	// used is the sum of all entries. newest is the one dated latest, which is not yet in the log.
	used, newest int64
	log          log
	entries      int64 // in the log
}

// expire frees the slots whose time is up.
func (c *sliding) expire(now int64) {
	horizon := now - c.rule.retention()
	if c.latest <= horizon {
		c.used, c.newest, c.entries = 0, 0, 0
		c.log.offset = len(c.log.packed)
		return
	}
	for c.log.oldest <= horizon {
		at, amount, length := c.log.first(c.rule.grain)
		c.log.oldest = at
		if length == 0 || at > horizon {
			return
		}
		c.used -= amount
		c.entries--
		c.log.drop(at, length)
	}
}

func (c *sliding) Fit(now int64, a Ask) (n, due int64) {
	if n := a.Fitting(c.UsedAt(now)); n > 0 {
		return n, now
	}
	// A queue longer than the window needs whole further periods.
	rounds := (a.need() - 1) / a.Limit
	due = c.whenAtMost((rounds+1)*a.Limit-a.need(), now)
	return 0, min(due, MaxInstant) + Scale(rounds, c.rule.retention(), 1)
}

// whenAtMost returns when no more than keep will be in use.
func (c *sliding) whenAtMost(keep, now int64) int64 {
	excess := c.used - keep
	if excess <= 0 {
		return now
	}
	for at, amount := range c.log.entries(c.rule.grain) {
		excess -= amount
		if excess <= 0 {
			return at + c.rule.retention()
		}
	}
	return c.latest + c.rule.retention()
}

// Spend adds to the newest entry, and moves it to the event's date, until that entry
// is full. Moving an event later can only delay others, never add one.
func (c *sliding) Spend(at Moment, cost int64) {
	r, date := c.rule, c.dateOf(at)
	full := c.newest >= r.grain
	if r.Kind == History {
		full = date>>historyCell != c.latest>>historyCell
	}
	if full || c.latest <= at.Now-r.retention() {
		c.expire(at.Now)
		if c.newest > 0 && date > c.latest {
			c.push(at.Now)
		}
	}
	cost = min(cost, MaxAmount-c.used)
	c.newest, c.used, c.latest = c.newest+cost, c.used+cost, date
}

// push moves the newest entry to the log.
func (c *sliding) push(now int64) {
	r := c.rule
	c.log.push(c.latest, c.newest-r.grain)
	c.newest = 0
	c.entries++
	switch {
	case r.Kind == History && c.entries > maxHistoryEntries:
		// Cells are at most a quarter of their age wide. They nest, so an event
		// cannot be moved later again and again.
		c.merge(func(at, _, next int64) bool {
			cell := max(bits.Len64(uint64(max(now-next, 0)))-3, historyCell)
			return at>>cell == next>>cell
		})
	case c.entries > maxLogEntries:
		grain := max(r.grain, c.used/logEntries+1)
		c.merge(func(_, amount, _ int64) bool { return amount < grain })
	}
}

// merge moves each entry into the next one, if joins says so.
func (c *sliding) merge(joins func(at, amount, next int64) bool) {
	old, grain := c.log, c.rule.grain
	c.log, c.entries = log{packed: make([]byte, 0, old.size())}, 1
	var date, sum int64
	for at, amount := range old.entries(grain) {
		if sum > 0 && !joins(date, sum, at) {
			c.log.push(date, sum-grain)
			c.entries, sum = c.entries+1, 0
		}
		date, sum = at, sum+amount
	}
	c.log.push(date, sum-grain)
}

func (c *sliding) Receipt(at Moment) Receipt { return Receipt{At: c.dateOf(at)} }

func (c *sliding) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	c.expire(at.Now)
	date, delta := receipt.At, min(actual-reserved, MaxAmount-c.used)
	switch {
	case date <= at.Now-c.rule.retention():
	case date > c.latest:
		if delta > 0 {
			c.Spend(Moment{at.Now, date}, delta) // the event had cost nothing
		}
	case c.log.size() > 0 && date <= c.log.end:
		c.used += c.log.add(date, delta, c.rule.grain)
	default:
		delta = max(delta, -c.newest)
		c.newest += delta
		c.used += delta
	}
}

func (c *sliding) UsedAt(now int64) int64 {
	c.expire(now)
	return c.used
}

func (c *sliding) IdleAt() int64 {
	if c.used == 0 {
		return 0
	}
	return c.latest + c.rule.retention()
}

func (c *sliding) events(now int64) iter.Seq2[int64, int64] {
	c.expire(now)
	return func(yield func(at, amount int64) bool) {
		for at, amount := range c.log.entries(c.rule.grain) {
			if !yield(at, amount) {
				return
			}
		}
		yield(c.latest, c.newest)
	}
}

func (c *sliding) shift(step, _ int64) {
	shiftBack(step, &c.latest, &c.log.start, &c.log.end)
	c.log.oldest = 0
}

func (c *sliding) cloneFor(r *Rule) Counter {
	copied := *c
	copied.rule, copied.log.packed = r, slices.Clone(c.log.packed)
	return &copied
}

func (c *sliding) fields(w *wire.Wire) {
	w.Ints(&c.used, &c.newest, &c.entries, &c.latest, &c.log.start, &c.log.end)
	packed := w.Bytes(c.log.packed[c.log.offset:])
	if w.Reading {
		c.log.packed = slices.Clone(packed)
	}
}
