package throttle

import "time"

// A clock is wall time that never runs backwards. It reads the cheaper
// monotonic clock, and looks at the wall often enough to notice a suspend.
type clock struct {
	base time.Time
	wall int64
}

func (c *clock) now() int64 {
	elapsed := int64(time.Since(c.base))
	if 0 <= elapsed && elapsed < int64(100*time.Millisecond) {
		return c.wall + elapsed
	}
	now := time.Now()
	if !c.base.IsZero() {
		c.wall += int64(now.Sub(c.base))
	}
	c.base, c.wall = now, max(c.wall, now.UnixNano())
	return c.wall
}
