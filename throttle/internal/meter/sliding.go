package meter

import (
	"cmp"
	"encoding/binary"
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
	log  []entry // oldest first
	used int64   // the sum of the entries
}

// An entry holds the events that are later than the entry before it, and not later than its own date.
type entry struct{ at, amount int64 }

// UsedAt also frees the slots whose time is up.
func (c *sliding) UsedAt(now int64) int64 {
	for len(c.log) > 0 && c.log[0].at <= now-c.rule.retention() {
		c.used -= c.log[0].amount
		c.log = c.log[1:]
	}
	return c.used
}

func (c *sliding) Fit(now int64, a Ask) (n, due int64) {
	n, due = a.Fitting(c.UsedAt(now)), now
	if n > 0 {
		return n, due
	}
	// A queue longer than the window needs whole further periods.
	rounds := (a.need() - 1) / a.Limit
	excess := c.used + a.need() - (rounds+1)*a.Limit
	for _, e := range c.log {
		if excess <= 0 {
			break
		}
		excess, due = excess-e.amount, e.at+c.rule.retention()
	}
	return 0, min(due, MaxInstant) + Scale(rounds, c.rule.retention(), 1)
}

// Spend adds to the newest entry, and moves it to the event's date, until that entry
// is full. Moving an event later can only delay others, never add one.
func (c *sliding) Spend(at Moment, cost int64) {
	date := c.dateOf(at)
	cost = min(cost, MaxAmount-c.UsedAt(at.Now))
	if len(c.log) == 0 || date > c.latest && c.newestIsFull(date) {
		c.shorten(at.Now)
		c.log = append(c.log, entry{})
	}
	newest := &c.log[len(c.log)-1]
	*newest = entry{date, newest.amount + cost}
	c.used, c.latest = c.used+cost, date
}

func (c *sliding) newestIsFull(date int64) bool {
	if c.rule.Kind == History {
		return date>>historyCell != c.latest>>historyCell
	}
	return c.log[len(c.log)-1].amount >= c.rule.grain
}

// shorten merges entries into the next ones, if the log has grown too long.
func (c *sliding) shorten(now int64) {
	history := c.rule.Kind == History
	if len(c.log) <= maxHistoryEntries || !history && len(c.log) <= maxLogEntries {
		return
	}
	joins := func(e, next entry) bool {
		if !history {
			return e.amount < max(c.rule.grain, c.used/logEntries+1)
		}
		// Cells are at most a quarter of their age wide. They nest, so an event
		// cannot be moved later again and again.
		cell := max(bits.Len64(uint64(max(now-next.at, 0)))-3, historyCell)
		return e.at>>cell == next.at>>cell
	}
	merged := c.log[:1]
	for _, next := range c.log[1:] {
		if last := &merged[len(merged)-1]; joins(*last, next) {
			*last = entry{next.at, last.amount + next.amount}
		} else {
			merged = append(merged, next)
		}
	}
	c.log = merged
}

func (c *sliding) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	delta := min(actual-reserved, MaxAmount-c.UsedAt(at.Now))
	i, _ := slices.BinarySearchFunc(c.log, receipt.At, func(e entry, date int64) int { return cmp.Compare(e.at, date) })
	switch {
	case receipt.At <= at.Now-c.rule.retention():
	case i < len(c.log):
		delta = max(delta, -c.log[i].amount)
		c.log[i].amount += delta
		c.used += delta
	case delta > 0:
		c.Spend(Moment{at.Now, receipt.At}, delta) // the event had cost nothing
	}
}

func (c *sliding) IdleAt() int64 {
	if c.used == 0 {
		return 0
	}
	return c.latest + c.rule.retention()
}

func (c *sliding) shift(step, _ int64) {
	shiftBack(step, &c.latest)
	for i := range c.log {
		c.log[i].at -= step
	}
}

// fields has the newest entry among the numbers. Each of the others is two varints:
// the time since the one before, and the amount less the rule's grain.
func (c *sliding) fields(w *wire.Wire) {
	r, packed := c.rule, make([]byte, 0, 8*len(c.log))
	var newest, date, end int64
	for i, e := range c.log {
		newest = e.amount
		if i < len(c.log)-1 {
			packed, end = binary.AppendVarint(binary.AppendUvarint(packed, uint64(e.at-end)), e.amount-r.grain), e.at
		}
	}
	packed = c.numbers(w, packed, &c.used, &newest, new(int64), &c.latest, &date, new(int64))
	if !w.Reading {
		return
	}
	c.log = make([]entry, 0, len(packed)/4+1)
	for len(packed) > 0 {
		gap, n := binary.Uvarint(packed)
		extra, m := binary.Uvarint(packed[max(n, 0):])
		if n <= 0 || m <= 0 {
			w.Fail()
			return
		}
		amount := r.grain + (int64(extra>>1) ^ -int64(extra&1)) // zigzag
		if w.Version == 1 {
			amount = r.Amount((r.Window.Count+logEntries-1)/logEntries+int64(extra), 0)
		}
		date, packed = date+int64(gap), packed[n+m:]
		c.log = append(c.log, entry{date, amount})
	}
	c.log = append(c.log, entry{c.latest, newest})
}
