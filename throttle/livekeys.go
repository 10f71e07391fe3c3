package throttle

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// liveKeys counts a budget's live keys without listing them. Keys are grouped
// by when they fall idle, rounded up by at most a sixteenth of their life, so
// there are few groups however many keys there are.
type liveKeys struct {
	groups []keyGroup // soonest first
	count  int64
}

type keyGroup struct{ until, keys int64 }

// expire forgets the keys that are idle at now.
func (c *liveKeys) expire(now int64) {
	for len(c.groups) > 0 && c.groups[0].until <= now {
		c.count -= c.groups[0].keys
		c.groups = c.groups[1:]
	}
}

// due returns when there will be fewer than limit live keys.
func (c *liveKeys) due(now, limit int64) int64 {
	c.expire(now)
	live := c.count
	for _, g := range c.groups {
		if live < limit {
			break
		}
		live, now = live-g.keys, g.until
	}
	return now
}

// move takes a key out of the group that ends at from, if any, puts it in one
// that outlasts idleAt, and returns the end of that group.
func (c *liveKeys) move(from, idleAt, now int64) int64 {
	if i, found := c.find(from); found {
		c.count--
		if c.groups[i].keys--; c.groups[i].keys == 0 {
			c.groups = slices.Delete(c.groups, i, i+1)
		}
	}
	step := int64(1) << max(bits.Len64(uint64(idleAt-now))-5, 0)
	until := (idleAt + step - 1) &^ (step - 1)
	i, found := c.find(until)
	if !found {
		c.groups = slices.Insert(c.groups, i, keyGroup{until: until})
	}
	c.groups[i].keys++
	c.count++
	return until
}

func (c *liveKeys) find(until int64) (int, bool) {
	return slices.BinarySearchFunc(c.groups, until, func(g keyGroup, t int64) int { return cmp.Compare(g.until, t) })
}

func (c *liveKeys) fields(w *wire.Wire) {
	c.count = 0
	for i := range wire.List(w, &c.groups) {
		g := &c.groups[i]
		w.Ints(&g.until, &g.keys)
		c.count += g.keys
	}
}
