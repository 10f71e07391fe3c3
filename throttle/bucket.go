package throttle

import (
	"time"

	"golang.org/x/time/rate"
)

// A rate.Limiter cannot be saved, and makes tokens if time runs backwards. So
// the counter keeps the whole tokens missing since mark, and a drained
// limiter says when they are back.

// refillTime returns how long a drained bucket takes to get tokens back.
func (r *rule) refillTime(tokens int64) int64 {
	if scale(tokens, r.period, 1) >= maxSpan {
		return maxSpan
	}
	period, drained := time.Duration(r.period), timeOf(0)
	bucket := rate.NewLimiter(rate.Every(period), int(tokens))
	bucket.AllowN(drained, int(tokens))
	// Tokens come whole periods apart, so rounding removes the float error.
	return int64(bucket.ReserveN(drained, int(tokens)).DelayFrom(drained).Round(period))
}

// bucketDue returns when the bucket will lack at most keep tokens.
func (c *counter) bucketDue(now, keep int64) int64 {
	r := c.rule
	switch short := c.used - keep; {
	case short == 1:
		return c.mark + r.oneRefill + r.margin
	case short > c.refills(now):
		return c.mark + r.refillTime(short) + r.margin
	}
	return now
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
