package meter

import (
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// Never is when a rule that time does not refill will have room.
const Never = MaxInstant + MaxSpan

// A Counter is one rule's state.
type Counter struct {
	Rule *Rule
	// used is what the log holds, the interval has seen, or the bucket lacks at anchor.
	used int64
	// anchor is the end of the interval, the start of the bucket's refill, when
	// spacing allows the next event, or the number of entries in the log.
	anchor int64
	// recent is the newest log entry's amount, what also counts in the next
	// interval, all that a bucket has ever given, or the millionths of a
	// reservation that spacing expects back.
	recent int64
	// latest is the date of the latest event.
	latest int64
	log    log
}

// An Ask is a question to a counter: how many events of this cost may go?
type Ask struct {
	Cost int64
	// Ahead is what must be left for earlier waiters.
	Ahead int64
	// Limit is the capacity, less any reserve.
	Limit int64
	// Most is where to stop counting.
	Most int64
}

// SurelyFits is a quick yes to one event. Time only lowers used, so a stale value errs on the safe side.
func (c *Counter) SurelyFits(cost, limit int64) bool {
	return c.used+cost <= limit && c.Rule.Kind != Spacing
}

// Fit returns how many events may go at now. If none, due is when one may.
func (c *Counter) Fit(now int64, a Ask) (n, due int64) {
	r, need := c.Rule, min(a.Ahead+a.Cost, MaxAmount)
	switch {
	case r.Kind == Spacing:
		return c.spacingFit(now, a)
	case r.isBucket():
		return c.bucketFit(now, a)
	}
	if free := a.Limit - c.UsedAt(now) - a.Ahead; free >= a.Cost {
		return min(free/a.Cost, a.Most), now
	}
	// A queue longer than the window needs whole further periods.
	rounds := (need - 1) / a.Limit
	switch r.Kind {
	case Sliding:
		return 0, min(c.slidingDue(now, (rounds+1)*a.Limit-need), MaxInstant) + Scale(rounds, r.retention(), 1)
	case Interval, Fixed:
		return 0, c.gridDue(now, a.Limit-need) + Scale(max(rounds-1, 0), r.Period, 1)
	}
	return 0, Never
}

// A Receipt says where a counter put an event, so that its cost can be changed later.
type Receipt struct {
	At int64
	// anchor is the end of the event's interval, or else the counter's recent.
	anchor int64
	// carried means that it also counts in the next interval.
	carried bool
}

// Spend records an event, whether or not it fits: other callers' events count too.
func (c *Counter) Spend(at Moment, cost int64) {
	if cost == 0 {
		return
	}
	at.Late = max(at.Late, c.latest)
	switch c.Rule.Kind {
	case Sliding, History:
		c.slidingSpend(at, cost)
	case Spacing:
		c.spacingSpend(at.Now, cost)
	case Burst, Bucket:
		c.bucketSpend(at, cost, false)
	case Interval, Fixed:
		c.gridSpend(at, cost)
	case Ever:
		c.used = min(c.used+cost, MaxAmount)
	case Places:
		return
	}
	c.latest = at.Late
}

// Receipt describes the event that has just been spent at the given moment.
func (c *Counter) Receipt(at Moment) Receipt {
	receipt := Receipt{At: max(at.Late, c.latest), anchor: c.recent}
	if kind := c.Rule.Kind; kind == Interval || kind == Fixed {
		c.roll(at.Now)
		receipt.anchor, receipt.carried = c.anchor, receipt.At+c.Rule.Margin >= c.anchor
	}
	return receipt
}

// Settle changes an event's cost, in the window where it was spent.
// What time has already given back is not given back again.
func (c *Counter) Settle(at Moment, receipt Receipt, reserved, actual int64) {
	switch kind, delta := c.Rule.Kind, actual-reserved; {
	case kind == Spacing:
		c.spacingSettle(at.Now, receipt, reserved, actual)
	case kind == Sliding || kind == History:
		c.slidingSettle(at.Now, receipt.At, delta)
	case (kind == Interval || kind == Fixed) && receipt.anchor != 0:
		c.gridSettle(at.Now, receipt, delta)
	case delta > 0 && c.Rule.isBucket():
		c.bucketSpend(at, delta, true)
		c.latest = max(c.latest, at.Late)
	case delta >= 0:
		c.Spend(at, delta)
	case kind == Ever:
		c.used = max(c.used+delta, 0)
	case c.Rule.isBucket():
		c.bucketRefund(at.Now, receipt, -delta)
	}
}

// Occupy tells a Places counter how many are held.
func (c *Counter) Occupy(places int64) { c.used = places }

// UsedAt returns how much of the window is taken at now.
func (c *Counter) UsedAt(now int64) int64 {
	switch c.Rule.Kind {
	case Sliding, History:
		c.expire(now)
	case Burst, Bucket:
		return c.missing(now - c.Rule.Margin)
	case Interval, Fixed:
		c.roll(now)
	}
	return c.used
}

// IdleAt returns the instant from which the counter holds nothing.
func (c *Counter) IdleAt() int64 {
	switch r := c.Rule; {
	case r.Kind == Spacing:
		return c.anchor
	case c.used == 0 || r.Kind == Places:
		return 0
	case r.Kind == Sliding || r.Kind == History:
		return c.latest + r.retention()
	case r.isBucket():
		return c.anchor + Scale(c.used, r.Period, r.refill) + r.Margin
	case r.Kind == Ever:
		return MaxInstant
	case c.recent > 0:
		return c.boundaryAfter(c.anchor)
	}
	return c.anchor
}

// Slack is the part of a wait that is only margin.
func (c *Counter) Slack() int64 {
	if c.Rule.Kind == Fixed {
		return 0
	}
	return c.Rule.Margin
}

// Pace returns the rate that the rule can sustain from now: amount over span.
func (c *Counter) Pace(now int64) (amount, span int64) {
	r := c.Rule
	if left := r.Capacity - c.UsedAt(now); (r.Kind == Interval || r.Kind == Fixed) && c.anchor > now {
		return left, c.anchor - now
	}
	return r.refill, r.Period
}

// shift moves the counter back by step, after the clock was set back to now.
func (c *Counter) shift(step, now int64) {
	if c.latest == 0 {
		return
	}
	c.latest -= step
	c.log.start -= step
	c.log.end -= step
	c.log.oldest = 0
	switch c.Rule.Kind {
	case Sliding, History:
	case Fixed:
		if c.anchor-step <= now {
			c.used, c.recent = c.recent, 0
		}
		c.anchor = c.boundaryAfter(now)
	default:
		c.anchor -= step
	}
}

// replay spends on c what source has on record, each event at the latest
// instant it can have happened.
func (c *Counter) replay(source *Counter, now int64) {
	spend := func(at, amount int64) { c.Spend(Moment{at, at}, c.Rule.Amount(source.Rule.Units(amount))) }
	used := source.UsedAt(now)
	if kind := source.Rule.Kind; kind == Sliding || kind == History {
		for at, amount := range source.log.entries(source.Rule.grain) {
			spend(at, amount)
		}
		used = source.recent
	}
	spend(source.latest, used)
}

func (c *Counter) clone() Counter {
	copied := *c
	copied.log.packed = slices.Clone(c.log.packed)
	return copied
}

func (c *Counter) fields(w *wire.Wire) {
	w.Ints(&c.used, &c.recent, &c.anchor, &c.latest, &c.log.start, &c.log.end)
	if packed := w.Bytes(c.log.packed[c.log.offset:]); w.Reading {
		c.log.packed, c.log.offset, c.log.oldest = append(c.log.packed[:0], packed...), 0, 0
	}
}
