package ledger

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// A keyCount counts keys without listing them. Keys are grouped
// by when they fall idle, rounded up by at most a sixteenth of their life, so
// there are few groups however many keys there are.
type keyCount struct {
	groups []keyGroup // soonest first
	count  int64
}

type keyGroup struct{ until, keys int64 }

// expire forgets the keys that are idle at now.
func (c *keyCount) expire(now int64) {
	for len(c.groups) > 0 && c.groups[0].until <= now {
		c.count -= c.groups[0].keys
		c.groups = c.groups[1:]
	}
}

// due returns when there will be fewer than limit keys.
func (c *keyCount) due(now, limit int64) int64 {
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

// groupEnd returns the end of the group for a key that falls idle at idleAt.
func groupEnd(idleAt, now int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(idleAt-now))-5, 0)
	return (idleAt + step - 1) &^ (step - 1)
}

// move takes a key out of the group that ends at from, if any, and puts it in the one that ends at until.
func (c *keyCount) move(from, until int64) {
	if i, found := c.find(from); found {
		c.count--
		c.groups[i].keys--
		if c.groups[i].keys == 0 {
			c.groups = slices.Delete(c.groups, i, i+1)
		}
	}
	i, found := c.find(until)
	if !found {
		c.groups = slices.Insert(c.groups, i, keyGroup{until: until})
	}
	c.groups[i].keys++
	c.count++
}

// until returns when the last key falls idle.
func (c *keyCount) until() int64 {
	if len(c.groups) == 0 {
		return 0
	}
	return c.groups[len(c.groups)-1].until
}

func (c *keyCount) shift(step int64) {
	for i := range c.groups {
		c.groups[i].until -= step
	}
}

func (c *keyCount) find(until int64) (int, bool) {
	return slices.BinarySearchFunc(c.groups, until, func(g keyGroup, t int64) int { return cmp.Compare(g.until, t) })
}

func (c *keyCount) fields(w *wire.Wire) {
	c.count = 0
	for g := range wire.Each(w, &c.groups) {
		w.Ints(&g.until, &g.keys)
		c.count += g.keys
	}
}
