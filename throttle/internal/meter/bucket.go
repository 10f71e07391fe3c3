package meter

import (
	"math/bits"
	"time"

	"golang.org/x/time/rate"
)

// A rate.Limiter cannot be saved, and makes tokens if time runs backwards. So
// the counter keeps what the bucket lacked at anchor, in whole ticks, and each
// question goes to a limiter that is rebuilt in that state.

// bucketFit leaves the decision to x/time/rate.
func (c *Counter) bucketFit(now int64, a Ask) (n, due int64) {
	r := c.Rule
	need := min(a.Ahead+a.Cost, MaxAmount)
	all := c.used + need
	if wait := r.waitFor(all, a.Limit); wait > 0 {
		due = min(c.anchor+r.Margin, MaxInstant) + wait // refills come a margin late
	}
	if need > a.Limit {
		due = max(due, now+r.gap(need-a.Limit)) // a full bucket has saved nothing up for them
	}
	if due > now {
		return 0, due
	}
	if a.Most > 1 {
		bucket, _ := r.reserve(all, a.Limit)
		tokens := min(bucket.TokensAt(Time(max(now-c.anchor-r.Margin, 0)))+float64(need), float64(a.Limit))
		n = (int64(tokens) - a.Ahead) / a.Cost
	}
	return min(max(n, 1), a.Most), now
}

// reserve takes n from a full bucket of that size, at instant zero.
func (r *Rule) reserve(n, size int64) (bucket *rate.Limiter, wait time.Duration) {
	zero := Time(0)
	bucket = rate.NewLimiter(rate.Limit(float64(r.refill)/time.Duration(r.Period).Seconds()), int(size))
	// Debts and queues can be larger than the bucket, which ReserveN would refuse.
	if n > size {
		bucket.SetBurstAt(zero, int(n))
	}
	return bucket, bucket.ReserveN(zero, int(n)).DelayFrom(zero)
}

// A reservation is a question that reserve has answered.
type reservation struct{ n, size, wait int64 }

// waitFor returns reserve's wait. A caller that keeps a bucket empty asks the same again and again.
func (r *Rule) waitFor(n, size int64) int64 {
	last := r.lastReserved.Load()
	if last == nil || last.n != n || last.size != size {
		_, wait := r.reserve(n, size)
		last = &reservation{n, size, exact(wait)}
		r.lastReserved.Store(last)
	}
	return last.wait
}

// exact removes the float error from a wait of whole microseconds, and rounds any other up.
func exact(wait time.Duration) int64 {
	wait = min(wait, time.Duration(MaxSpan))
	if whole := wait.Round(time.Microsecond); (whole - wait).Abs() <= 1+wait>>48 {
		return int64(whole)
	}
	return int64(wait) + 1
}

// missing returns what the bucket lacks at an instant, rounded up.
func (c *Counter) missing(at int64) int64 {
	r := c.Rule
	hi, lo := bits.Mul64(uint64(max(at-c.anchor, 0)), uint64(r.refill))
	if hi >= uint64(r.Period) {
		return 0
	}
	back, _ := bits.Div64(hi, lo, uint64(r.Period))
	return c.used - int64(min(back, uint64(c.used)))
}

func (c *Counter) bucketSpend(at Moment, cost int64, owed bool) {
	r := c.Rule
	if c.latest == 0 {
		c.log.start = at.Late // receipts from before are for a counter that has expired
	}
	c.recent += cost
	switch missing, lacks := c.missing(at.Now-r.Margin), c.missing(at.Late); {
	case lacks+cost > r.Capacity && !owed:
		// Callers with looser specs can empty the bucket, but put it in no debt.
		// What they did not pay cannot be told from what was paid, so no earlier receipt holds.
		c.used, c.anchor, c.log.start = max(lacks, r.Capacity), at.Late, at.Late+1
		return
	case lacks == 0:
		// A full bucket gains nothing, even while a margin hides that it is full.
		c.used, c.anchor = missing, at.Late-Scale(missing, r.Period, r.refill)
	default:
		periods := min(max(at.Now-r.Margin-c.anchor, 0)/r.Period, c.used/r.refill)
		c.used, c.anchor = c.used-periods*r.refill, c.anchor+periods*r.Period
	}
	c.used = min(c.used+cost, MaxAmount)
}

// bucketRefund never returns what later events took. Had this event cost less,
// the bucket might have been full in between, and gained nothing.
func (c *Counter) bucketRefund(now int64, receipt Receipt, amount int64) {
	if since := c.recent - receipt.anchor; c.log.start <= receipt.At && since >= 0 {
		// missing rounds up, and the tick that is on its way back is not given twice.
		lacks := c.missing(now)
		if now > c.anchor {
			lacks--
		}
		c.used -= max(min(amount, lacks-since), 0)
	}
}
