package throttle

import (
	"math/bits"
	"time"
)

// Inside the package, instants are nanoseconds since the Unix epoch. The two
// bounds keep any instant plus any span inside an int64.
const (
	maxInstant = int64(6e18) // the year 2160
	maxSpan    = int64(3e18)

	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
	day         = 24 * int64(time.Hour)
)

func instant(t time.Time) int64 {
	return min(max(t.Unix(), 0), maxInstant/second)*second + int64(t.Nanosecond())
}

func timeOf(nanos int64) time.Time { return time.Unix(0, nanos) }

// scale returns a*b/c rounded up, and at most maxSpan.
func scale(a, b, c int64) int64 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return maxSpan
	}
	q, rem := bits.Div64(hi, lo, uint64(c))
	return int64(min(q, uint64(maxSpan)) + min(rem, 1))
}

// A moment is when a decision happens. A remote store knows that only within
// a range: old events expire by now, and the new one is dated late.
type moment struct{ now, late int64 }

// A clock is wall time that never runs backwards. It reads the cheaper
// monotonic clock, and looks at the wall often enough to notice a suspend.
type clock struct {
	base time.Time
	wall int64
}

func (c *clock) now() int64 {
	elapsed := int64(time.Since(c.base))
	if 0 <= elapsed && elapsed < 100*millisecond {
		return c.wall + elapsed
	}
	now := time.Now()
	if !c.base.IsZero() {
		c.wall += int64(now.Sub(c.base))
	}
	c.base, c.wall = now, max(c.wall, now.UnixNano())
	return c.wall
}
