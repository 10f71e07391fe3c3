package feedback

import (
	"math"

	"github.com/thr/thr/throttle/internal/meter"
)

// A rate is the pace that a server is found to take, when it does not say.
//
// Requests go evenly. After each block the pace starts just under the new
// estimate, creeps up to it, and then climbs ever faster until it is refused.
// The creep lasts longer the surer the estimate is, and the more the block cost.
// Both are counted in requests that waited for their turn, so one rule serves
// any period, and nothing grows without demand.
type rate struct {
	spacer
	// limit is the estimate, in requests a second. Zero means none.
	limit float64
	// sure goes from 0 towards 1 as estimates agree.
	sure float64
	// cost is what the last block cost beyond one refusal, in requests.
	cost float64
	// depth is for how many seconds the server seems to remember a request. A
	// pace that is too fast may take that long to be refused.
	depth float64
	// progress counts the requests since the last block that waited for their turn.
	progress int64
	// first means that the estimate is from a slow start.
	first bool
	// If the limit has fallen from former, so many more cycles look out for it to come back.
	former   float64
	watching int64

	cycle cycle
	burst burst
}

// A burst is what passed at speed before a long block. One such block may be an
// outage, or the end of a quota that others had spent, so it takes two to set the pace.
type burst struct {
	size int64
	rate float64
	// blocked is how long the block lasted at least.
	blocked     int64
	unconfirmed bool
	// If short blocks have set the pace since that block ended, so many requests have passed.
	since, endedAt int64
	// After a rest, free more requests may go ahead of the pace, the next at freeAt.
	free, freeAt int64
}

func (r *rate) learned() bool { return r.limit > 0 }

func (r *rate) shift(step int64) {
	shift(step, &r.next, &r.cycle.start, &r.cycle.changedAt, &r.burst.freeAt, &r.burst.endedAt)
	r.cycle.recent = tally{}
}

// remembered is the depth in requests.
func (r *rate) remembered() float64 { return r.depth * r.limit }

// creep returns for how many requests the pace stays under the estimate.
func (r *rate) creep() float64 {
	paid := (leastPay + (mostPay-leastPay)*r.sure) * r.cost
	if r.watching > 0 {
		return watchCreep + min(watchPay*paid, mostWatchPay*r.cost)
	}
	return max(leastCreep+(mostCreep-leastCreep)*r.sure+paid, creepDepths*r.remembered())
}

// pace returns the rate to send at.
func (r *rate) pace() float64 {
	x, creep := float64(r.progress), r.creep()
	switch rise := riseTime * r.limit; {
	case r.first && x < rise:
		// A sliding window frees its slots as slowly as the slow start filled them.
		return r.limit * (1 - under) * (riseFrom + (1-riseFrom)*x/rise)
	case x < creep:
		return r.limit * (1 - under*(1-x/creep))
	}
	// The first climb gains a tenth.
	x = (x - creep) / max(leastClimb, climbDepths*r.remembered())
	return r.limit * math.Exp(min(0.1*(steady*x+(1-steady)*x*x*x), 20))
}

func (r *rate) gap() int64 { return timeFor(1, r.pace()) }

func (r *rate) check(v *Verdict) {
	switch {
	case !r.learned():
	case r.burst.free > 0:
		v.holdBack(r.burst.freeAt, 0)
		v.Room = min(v.Room, 1)
	default:
		r.spacer.check(v, r.gap())
	}
}

func (r *rate) spend(now int64, blocked bool) {
	if !r.learned() {
		return
	}
	b, gap := &r.burst, r.gap()
	if !blocked && b.size > 1 && !b.unconfirmed && b.since == 0 && now-r.next >= meter.Scale(b.size, gap, 1) {
		b.free, r.next = b.size-b.size/8, now
	}
	if b.free > 0 && r.next >= now {
		// A burst is paid for afterwards, so no window sees more than the pace allows.
		b.free, b.freeAt, r.next = b.free-1, now+timeFor(1, b.rate), r.next+gap
		return
	}
	if b.free = 0; r.spacer.spend(now, gap) && !blocked {
		r.progress++
	}
}

// expects reports whether the open block follows a burst like the last.
func (r *rate) expects() bool { return r.burst.unconfirmed && r.cycle.passed <= 2*r.burst.size }

// wait returns how long to leave a server that has been refusing since a time.
// After a burst, it tries just as a usual period has gone by since the burst began.
func (r *rate) wait(now, since int64) int64 {
	wait := r.grownWait(now, since)
	if r.cycle.reached == 0 || r.learned() && !r.expects() && r.burst.since == 0 {
		return wait
	}
	for _, period := range [...]int64{second, minute, hour, day} {
		if end := r.cycle.start + period + margin + period/200 - now; 0 < end && end < wait+wait/2 {
			return end
		}
	}
	return wait
}

// grownWait grows with the block, but stays a share of the cycle, since that is what
// overshooting the block's end can waste. A long cycle can afford more probes.
func (r *rate) grownWait(now, since int64) int64 {
	c := &r.cycle
	elapsed, length, before := float64(now-since), float64(now-c.start), float64(r.burst.blocked)
	switch {
	case c.reached == 0:
		return max(now-since, second/2)
	case r.expects() && elapsed < 2*before:
		return int64(max(before*(1+refineShare)-elapsed, refineShare*elapsed, float64(r.gap())))
	}
	least := float64(timeFor(1, c.reached))
	if !r.learned() {
		least = min(max(least, firstWaitShare*length, float64(margin)), float64(second))
	}
	share := max(probeBudget/float64(c.passed+1), leastWaitShare)
	return int64(max(min(elapsed, share*length), least))
}
