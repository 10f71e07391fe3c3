package meter

import (
	"math/bits"
	"time"

	"golang.org/x/time/rate"

	"github.com/thr/thr/throttle/internal/wire"
)

// A bucket counts for Burst and Bucket. A rate.Limiter cannot be saved, and makes
// tokens if time runs backwards, so the level is kept here in whole ticks.
type bucket struct {
	base
	// lacked is what the bucket lacked at refillFrom.
	lacked, refillFrom int64
	// given is all that it has ever given. A receipt's mark is this, after its event.
	given int64
	// receiptsFrom is the earliest date of a receipt that still holds.
	receiptsFrom int64
}

func (c *bucket) Fit(now int64, a Ask) (n, due int64) {
	r := c.rule
	if n := a.Fitting(c.UsedAt(now)); n > 0 {
		return n, now
	}
	// Refills come a margin late.
	due = min(c.refillFrom+r.Margin, MaxInstant) + r.refillTime(c.lacked+a.need()-a.Limit)
	// Even a full bucket has saved nothing up for a queue that is longer than it holds.
	return 0, max(due, now+max(r.refillTime(a.need()-a.Limit), 1))
}

// refillTime asks x/time/rate how long an amount takes to come back. One token stands
// for the whole amount, since it counts tokens in an int, which may have 32 bits.
func (r *Rule) refillTime(amount int64) int64 {
	if amount <= 0 {
		return 0
	}
	zero, perSecond := Time(0), float64(r.refill)/time.Duration(r.Period).Seconds()
	limiter := rate.NewLimiter(rate.Limit(perSecond/float64(amount)), 1)
	limiter.AllowN(zero, 1)
	wait := min(limiter.ReserveN(zero, 1).DelayFrom(zero), time.Duration(MaxSpan))
	// A wait of whole microseconds loses its float error, and any other rounds up.
	if whole := wait.Round(time.Microsecond); (whole - wait).Abs() <= 1+wait>>48 {
		return int64(whole)
	}
	return int64(wait) + 1
}

// lacks returns what the bucket lacks at an instant, rounded up.
func (c *bucket) lacks(at int64) int64 {
	r := c.rule
	hi, lo := bits.Mul64(uint64(max(at-c.refillFrom, 0)), uint64(r.refill))
	if hi >= uint64(r.Period) {
		return 0
	}
	back, _ := bits.Div64(hi, lo, uint64(r.Period))
	return c.lacked - int64(min(back, uint64(c.lacked)))
}

// Spend lets callers with looser specs empty the bucket, but put it in no debt.
func (c *bucket) Spend(at Moment, cost int64) {
	date := c.dateOf(at)
	lacks := c.lacks(date)
	c.take(at, cost)
	if lacks+cost > c.rule.Capacity {
		// What they did not pay cannot be told from what was paid, so no earlier receipt holds.
		c.lacked, c.refillFrom, c.receiptsFrom = max(lacks, c.rule.Capacity), date, date+1
	}
}

// take removes the cost, even if that leaves a debt.
func (c *bucket) take(at Moment, cost int64) {
	r, date := c.rule, c.dateOf(at)
	if c.latest == 0 {
		c.receiptsFrom = date // earlier receipts are for a counter that has expired
	}
	if c.lacks(date) == 0 {
		// A full bucket gains nothing, even while a margin hides that it is full.
		hidden := c.UsedAt(at.Now)
		c.lacked, c.refillFrom = hidden, date-r.gap(hidden)
	} else {
		periods := min(max(at.Now-r.Margin-c.refillFrom, 0)/r.Period, c.lacked/r.refill)
		c.lacked, c.refillFrom = c.lacked-periods*r.refill, c.refillFrom+periods*r.Period
	}
	c.lacked, c.given, c.latest = min(c.lacked+cost, MaxAmount), c.given+cost, date
}

func (c *bucket) Receipt(at Moment) Receipt { return Receipt{At: c.dateOf(at), mark: c.given} }

// Settle never returns what later events took. Had this event cost less, the
// bucket might have been full in between, and gained nothing.
func (c *bucket) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	if actual > reserved {
		c.take(at, actual-reserved)
		return
	}
	takenSince := c.given - receipt.mark
	if receipt.At < c.receiptsFrom || takenSince < 0 {
		return
	}
	lacks := c.lacks(at.Now)
	if at.Now > c.refillFrom {
		lacks-- // it rounds up, and the tick that is on its way back is not given twice
	}
	c.lacked -= max(min(reserved-actual, lacks-takenSince), 0)
}

func (c *bucket) UsedAt(now int64) int64 { return c.lacks(now - c.rule.Margin) }

func (c *bucket) IdleAt() int64 {
	if c.lacked == 0 {
		return 0
	}
	return c.refillFrom + c.rule.gap(c.lacked) + c.rule.Margin
}

func (c *bucket) shift(step, _ int64) { shiftBack(step, &c.latest, &c.refillFrom, &c.receiptsFrom) }

func (c *bucket) fields(w *wire.Wire) {
	c.numbers(w, nil, &c.lacked, &c.given, &c.refillFrom, &c.latest, &c.receiptsFrom, new(int64))
}
