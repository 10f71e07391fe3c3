package throttle

import (
	"encoding/binary"
	"iter"
)

// maxLogBytes is passed only when other callers spend far beyond a window.
// Entries that no longer affect the window are then let go.
const maxLogBytes = 6 << 10

// A log holds a sliding window's entries but the newest, oldest first. They
// stay in their stored form, so loading and saving a log is one copy.
type log struct {
	// packed holds, from offset on, two varints an entry: the time since the
	// entry before, and the amount less the rule's grain.
	packed []byte
	offset int
	start  int64 // the date the first entry counts from
	end    int64 // the date of the last entry
}

func (l *log) size() int { return len(l.packed) - l.offset }

// first returns the oldest entry and its length, which is 0 if there is none.
func (l *log) first(grain int64) (at, amount int64, length int) {
	rest := l.packed[l.offset:]
	gap, n := binary.Uvarint(rest)
	if n <= 0 {
		return 0, 0, 0
	}
	extra, m := binary.Uvarint(rest[n:])
	if m <= 0 {
		return 0, 0, 0
	}
	return l.start + int64(gap), grain + int64(extra), n + m
}

func (l *log) drop(at int64, length int) {
	l.start = at
	l.offset += length
}

func (l *log) push(at, extra int64) {
	if l.offset >= l.size() {
		l.packed, l.offset = l.packed[:copy(l.packed, l.packed[l.offset:])], 0
	}
	if l.packed == nil {
		l.packed = make([]byte, 0, 64) // spares each of many keys three small growths
	}
	if len(l.packed) == 0 {
		l.start, l.end = at, at
	}
	l.packed = binary.AppendUvarint(binary.AppendUvarint(l.packed, uint64(at-l.end)), uint64(extra))
	l.end = at
}

func (l *log) entries(grain int64) iter.Seq2[int64, int64] {
	return func(yield func(at, amount int64) bool) {
		for cursor := *l; ; {
			at, amount, length := cursor.first(grain)
			if length == 0 || !yield(at, amount) {
				return
			}
			cursor.drop(at, length)
		}
	}
}

// expire frees the slots whose time is up.
func (c *counter) expire(now int64) {
	r := c.rule
	horizon := now - r.hold()
	if c.latest <= horizon {
		c.used, c.recent = 0, 0
		c.log.offset = len(c.log.packed)
		return
	}
	for {
		at, amount, length := c.log.first(r.grain)
		if length == 0 || at > horizon && (c.log.size() <= maxLogBytes || c.used-amount < r.count) {
			return
		}
		c.used -= amount
		c.log.drop(at, length)
	}
}

// slidingDue returns when at most keep will be in use.
func (c *counter) slidingDue(now, keep int64) int64 {
	c.expire(now)
	excess := c.used - keep
	if excess <= 0 {
		return now
	}
	for at, amount := range c.log.entries(c.rule.grain) {
		if excess -= amount; excess <= 0 {
			return at + c.rule.hold()
		}
	}
	return c.latest + c.rule.hold()
}

// slidingSpend adds to the newest entry, and moves it to now, until that holds
// a grain. Moving an event later can only delay others, never add one.
func (c *counter) slidingSpend(at moment, cost int64) {
	r := c.rule
	if c.recent >= r.grain || c.latest <= at.now-r.hold() {
		c.expire(at.now)
		if c.recent > 0 && at.late > c.latest {
			c.log.push(c.latest, c.recent-r.grain)
			c.recent = 0
		}
	}
	cost = min(cost, maxUsed-c.used)
	c.recent += cost
	c.used += cost
}
