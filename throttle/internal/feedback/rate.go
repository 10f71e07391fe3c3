package feedback

import "math"

// A rate is what a server is found to take, when it does not say.
//
// A cycle runs from the end of one block to the end of the next. The requests
// that passed in it, over its length, estimate the limit. The next cycle is
// paced evenly: it starts just under the estimate, creeps up to it, and then
// climbs ever faster until it is refused. The creep lasts longer each time that
// an estimate is confirmed, and is counted in requests that waited for their
// turn, so one rule serves any period, and nothing grows without demand.
type rate struct {
	spacer
	// limit is the estimate, in requests a second. Zero means none.
	limit float64
	// confirmed counts the estimates in a row that agreed.
	confirmed int64
	// cost is what the last block cost, in requests.
	cost int64
	// progress counts the cycle's requests that waited for their turn.
	progress  int64
	changedAt int64
	waited    bool // the latest request did

	// The cycle began at cycleAt, when so many requests had passed before.
	cycleAt, passedBefore int64
	// Before the open block, the cycle had passed so many requests, and reached this rate.
	passed  int64
	reached float64

	// The latest cycle that was mostly a block passed burst requests at
	// burstRate, and was then refused for at least blocked.
	burst, blocked int64
	burstRate      float64
	// suspect means that limit is still burstRate, until a second cycle agrees.
	suspect bool
	// free is how many more requests of a burst may go ahead of the pace, and
	// freeAt is when the next may.
	free, freeAt int64
}

func (r *rate) learned() bool { return r.limit > 0 }

func (r *rate) shift(step int64) { shift(step, &r.next, &r.changedAt, &r.cycleAt, &r.freeAt) }

// now returns the rate to send at.
func (r *rate) now() float64 {
	sure := float64(r.confirmed)
	creep := min(T.Creep*math.Pow(T.CreepGrowth, sure), T.CreepMax)
	climb := min(T.Climb*math.Pow(T.ClimbGrowth, sure), T.ClimbMax)
	if r.confirmed > 0 {
		creep *= 1 + T.CostShare*float64(r.cost-1)
	}
	// A refusal shows only after the requests that are in flight by then.
	climb = max(climb, T.ClimbTime*r.limit)
	x := float64(r.progress)
	if x < creep {
		return r.limit * (1 - T.Under*(1-x/creep))
	}
	x = (x - creep) / climb
	return r.limit * math.Exp(min(0.1*(T.Linear*x+x*x), 20))
}

func (r *rate) gap() int64 { return timeFor(1, r.now()) }

// rested reports whether the server has had the time to take a whole burst again.
func (r *rate) rested(now int64) bool {
	return r.burst > 1 && !r.suspect && now-r.next >= r.burst*r.gap()
}

func (r *rate) check(v *Verdict) {
	switch {
	case !r.learned():
	case r.free > 0:
		v.hold(r.freeAt, 0)
		v.Room = min(v.Room, 1)
	default:
		r.spacer.check(v, r.gap())
	}
}

// count starts a cycle with the first request, and anew after a rest.
func (r *rate) count(now, previous, passed int64, blocked bool) {
	n := passed - r.passedBefore
	rested := now-previous > max(2*second, 16*(previous-r.cycleAt)/max(n, 1))
	if r.learned() {
		rested = now-r.next > max(2*second, 4*r.gap())
	}
	if r.cycleAt == 0 || rested && !blocked {
		r.cycleAt, r.passedBefore = now, passed
	}
}

func (r *rate) spend(now int64, blocked bool) {
	if !r.learned() {
		return
	}
	if !blocked && r.rested(now) {
		r.free, r.next = r.burst-r.burst/8, now
	}
	gap := r.gap()
	if r.free > 0 && r.next >= now {
		// A burst is paid for afterwards, so no window sees more than the pace allows.
		r.free, r.freeAt, r.next, r.waited = r.free-1, now+timeFor(1, r.burstRate), r.next+gap, true
		return
	}
	if r.free, r.waited = 0, r.spacer.spend(now, gap); r.waited && !blocked {
		r.progress++
	}
}

// interrupt notes where the cycle stood when a block opened.
func (r *rate) interrupt(now int64, f flight, passed int64) {
	r.passed, r.free = max(passed-r.passedBefore, 0), 0
	if r.learned() {
		r.reached = r.now()
		return
	}
	// Requests that set out together are spread over the time that an answer takes.
	r.reached = float64(r.passed) / seconds(max(f.at-r.cycleAt, now-f.at, millisecond))
}

// skip leaves a time without demand out of the cycle.
func (r *rate) skip(idle int64) { r.cycleAt += idle }

// charge counts a late refusal against the last block.
func (r *rate) charge() { r.cost++ }

// backOffShare is smaller after a long cycle, which can afford more probes.
func (r *rate) backOffShare(elapsed int64) float64 {
	share := min(max(T.ProbeBudget/float64(r.passed+1), 0.125), T.ProbeShare)
	if r.expects() && elapsed < 2*r.blocked {
		return min(share, T.RefineShare)
	}
	return share
}

// expects reports whether the open block follows a burst like the last.
func (r *rate) expects() bool { return r.suspect && r.passed <= 2*r.burst }

// leastWait is the shortest wait that is worth a probe.
func (r *rate) leastWait(elapsed int64, mayExpect bool) int64 {
	switch {
	case r.passed == 0 && !r.learned():
		return second / 2
	case !r.learned():
		return min(timeFor(T.FirstWait*float64(r.passed), r.reached), second)
	case r.expects() && mayExpect:
		return max(r.blocked+int64(float64(r.blocked)*T.RefineShare)-elapsed, r.gap())
	}
	return int64(T.LeastGaps * float64(r.gap()))
}

// learn makes a new estimate from a cycle whose block is over.
func (r *rate) learn(b *block) {
	passed := float64(b.passedBefore - r.passedBefore)
	blocked := seconds(b.passedAt - b.firstAt)
	if passed < 1 || r.reached == 0 {
		return
	}
	// A lone refusal after many passes, at a rate that was not the pace's, is a stray.
	if b.limited == 1 && !(r.learned() && r.waited) && (r.changedAt == 0 || passed > T.Stray) && !b.stated {
		return
	}
	// The mean of a cycle that climbed is too low, so its last part is measured too.
	recent := min(passed, T.Recent)
	if b.heldAt == 0 {
		blocked = min(blocked, float64(b.limited)/r.reached)
	}
	whole := passed / seconds(max(b.passedAt-r.cycleAt, 1))
	estimate := min(max(whole, recent/(recent/r.reached+blocked)), r.reached)

	if estimate < r.reached/4 && blocked > 2 {
		// One long block may be an outage, or the end of a quota that others had spent.
		again := r.expects()
		r.burst, r.burstRate, r.blocked, r.suspect = int64(passed), r.reached, b.lastAt-b.firstAt, !again
		if !again {
			r.limit, r.confirmed, r.progress = r.reached, 0, 0
			return
		}
	} else if r.suspect || estimate > 2*r.limit {
		r.burst, r.suspect = 0, false
	}
	if ratio := estimate / r.limit; 1/T.Agree < ratio && ratio < T.Agree {
		r.confirmed = min(r.confirmed+1, 8)
	} else {
		r.confirmed = 0
	}
	r.limit, r.progress, r.cost = estimate, 0, b.limited
	if b.stated {
		r.cost += int64(T.StatedCost * blocked * estimate)
	}
}

func (r *rate) startCycle(now int64, b *block) {
	r.cycleAt, r.passedBefore, r.changedAt = b.passedAt, b.passedBefore, now
	if r.learned() {
		r.next = max(r.next, b.passedAt+r.gap())
	}
}
