package throttle

import (
	"time"

	"golang.org/x/time/rate"
)

// A rate.Limiter cannot be saved, and makes tokens if time runs backwards. So
// the counter keeps the whole tokens missing since mark, and a limiter drained
// at mark says when they are back.

// bucketDue returns when the bucket will lack at most keep tokens.
func (c *counter) bucketDue(keep int64) int64 {
	r := c.rule
	short := c.used - keep
	if scale(short, r.period, 1) >= maxSpan {
		return c.mark + maxSpan
	}
	period, drained := time.Duration(r.period), timeOf(c.mark)
	bucket := rate.NewLimiter(rate.Every(period), int(short))
	bucket.AllowN(drained, int(short))
	// Tokens come whole periods apart, so rounding removes the float error.
	refill := bucket.ReserveN(drained, int(short)).DelayFrom(drained).Round(period)
	return c.mark + int64(refill) + r.margin
}

// refills counts the tokens that have come back since mark.
func (c *counter) refills(now int64) int64 {
	return max(now-c.rule.margin-c.mark, 0) / c.rule.period
}

func (c *counter) bucketSpend(at moment, cost int64) {
	r := c.rule
	back := min(c.refills(at.now), c.used)
	c.used -= back
	// A full bucket gains nothing, even while a margin hides that it is full.
	c.mark = max(c.mark+back*r.period, at.late-scale(c.used, r.period, 1))
	if c.used += cost; c.used > r.count {
		c.used, c.mark = r.count, at.late
	}
}
