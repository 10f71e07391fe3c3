package feedback

import "math"

// A rate is what a server is found to take, when it does not say.
//
// A cycle runs from the end of one block to the end of the next. Its mean rate
// is at most the limit, and the rate that it had reached is at least the limit.
// The next cycle is paced evenly: it starts between the two, creeps up, and
// then climbs ever faster until it is refused. The creep lasts longer each time
// that an estimate is confirmed. It is counted in requests that waited for
// their turn, so one rule serves any period, and nothing grows without demand.
type rate struct {
	spacer
	// limit is the estimate, in requests a second. Zero means none.
	limit float64
	// floor is the mean of the latest long cycle. doubt is how far an estimate
	// leans towards that mean, from 0 to 1.
	floor, doubt float64
	// confirmed counts the estimates in a row that agreed.
	confirmed int64
	// fallen is for how many more cycles to look out for a limit that has fallen to come back.
	fallen int64
	// proven is the last estimate that was confirmed, outside those cycles.
	proven float64
	// cost is what the last block cost, in requests.
	cost int64
	// depth is how many requests the server seems to remember. A rate that is
	// too high may take that many to be refused.
	depth float64
	// progress counts the cycle's requests that waited for their turn.
	progress  int64
	changedAt int64
	rising    bool // the cycle is the first that is paced
	waited    bool // the latest request did

	// The cycle began at cycleAt, when so many requests had passed before.
	cycleAt, passedBefore int64
	// Until a rate is learned, recent counts the requests that were not refused.
	// lastSecond is how many of those went in the second before the latest refusal.
	recent     tally
	lastSecond float64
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

// lengths returns how many requests the creep lasts, and how many the climb takes to gain a tenth.
func (r *rate) lengths() (creep, climb float64) {
	sure := float64(r.confirmed) / 8
	creep = T.Creep + (T.CreepMax-T.Creep)*sure
	climb = T.Climb + (T.ClimbMax-T.Climb)*sure
	paid := (T.Pay + (T.PayMax-T.Pay)*sure) * float64(r.cost-1)
	creep, climb = max(creep+paid, T.CreepDepth*r.depth), max(climb+T.ClimbPay*paid, T.ClimbDepth*r.depth)
	if r.fallen > 0 {
		return min(creep, T.FallenCreep+T.FallenPay*paid), T.FallenClimb * climb
	}
	return creep, climb
}

// now returns the rate to send at.
func (r *rate) now() float64 {
	creep, climb := r.lengths()
	x := float64(r.progress)
	if rise := T.RiseLength * r.limit; r.rising && x < rise {
		// A sliding window frees its slots as slowly as the slow start filled them.
		return r.limit * (1 - T.Under) * (T.RiseFrom + (1-T.RiseFrom)*x/rise)
	}
	if x < creep {
		return r.limit * (1 - T.Under*(1-x/creep))
	}
	x = (x - creep) / climb
	return r.limit * math.Exp(min(0.1*(T.Linear*x+(1-T.Linear)*x*x*x), 20))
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
	var rested bool
	if r.learned() {
		rested = now-r.next > 2*second && now-r.next > 4*r.gap()
	} else {
		rested = now-previous > max(2*second, 16*(previous-r.cycleAt)/max(passed-r.passedBefore, 1))
		r.recent.add(now, 1)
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

// interrupt notes where the cycle stood when a block opened at f.
func (r *rate) interrupt(now int64, f flight, passed int64) {
	r.passed, r.free = max(passed-r.passedBefore, 0), 0
	if r.learned() {
		r.reached = r.now()
		return
	}
	// Requests that set out together are spread over the time that an answer takes.
	r.reached = float64(r.passed) / seconds(max(f.at-r.cycleAt, now-f.at, millisecond))
}

// refused takes a request off the tally.
func (r *rate) refused(now int64, f flight) {
	if !r.learned() {
		r.recent.add(f.at, -1)
		if r.lastSecond = r.recent.secondTo(f.at); r.lastSecond > 4 && now-f.at < second {
			r.reached = max(r.reached, r.lastSecond)
		}
		return
	}
	// Until the next estimate, each refusal takes a turn away, so that about as much is sent as passes.
	r.next += int64(T.Brake * float64(r.gap()))
}

// skip leaves a time without demand out of the cycle.
func (r *rate) skip(idle int64) { r.cycleAt += idle }

// charge counts a late refusal against the last block.
func (r *rate) charge() { r.cost++ }

// expects reports whether the open block follows a burst like the last.
func (r *rate) expects() bool { return r.suspect && r.passed <= 2*r.burst }

// wait returns how long to leave a server that has been refusing since a time.
// Waits grow with the block, but stay a share of the cycle, since that is what
// overshooting the block's end can waste. A long cycle can afford more probes.
func (r *rate) wait(now, since int64) int64 {
	elapsed, cycle := float64(now-since), float64(now-r.cycleAt)
	switch {
	case r.passed == 0 && !r.learned():
		return max(int64(T.Grow*elapsed), second/2)
	case r.expects() && elapsed < 2*float64(r.blocked):
		return int64(max(float64(r.blocked)*(1+T.RefineShare)-elapsed, T.RefineShare*elapsed, float64(r.gap())))
	}
	share := min(max(T.ProbeBudget/float64(r.passed+1), T.LeastShare), T.Grow)
	least := max(T.LeastGaps*float64(timeFor(1, max(r.reached, 1e-6))), T.LeastCycle*min(cycle, r.depth*float64(timeFor(1, max(r.reached, 1e-6)))))
	if !r.learned() {
		least = min(max(least, T.FirstWait*cycle), float64(second))
	}
	return int64(max(min(T.Grow*elapsed, share*cycle), least))
}

// learn makes a new estimate from a cycle whose block is over. It reports
// whether to start a new cycle: one that was too short to measure goes on.
func (r *rate) learn(b *block) (measured bool) {
	passed := float64(b.passedBefore - r.passedBefore)
	if passed < 1 || r.reached == 0 {
		return true
	}
	// A lone refusal after many passes, at a rate that was not the pace's, is a stray.
	if b.limited == 1 && !(r.learned() && r.waited) && r.isStray(passed) && !b.stated {
		return true
	}
	blocked := seconds(b.passedAt - b.firstAt)
	length := seconds(max(b.passedAt-r.cycleAt, 1))
	cost := float64(b.limited)
	switch {
	case b.stated:
		// A stated wait is rounded up to whole seconds.
		spare := min(T.Rounding*min(seconds(b.passedAt-b.refusedAt), 1), blocked-1/r.reached)
		cost += T.StatedCost * spare * r.reached
		blocked, length = blocked-spare, length-spare
	case b.heldAt == 0:
		blocked = min(blocked, float64(b.limited)/r.reached)
	}
	mean := min(passed/length, r.reached)
	last := min(passed, max(T.Recent, T.RecentDepth*r.depth))
	recent := max(mean, last/(last/r.reached+blocked))
	if recent < r.reached/4 && blocked > 2+2*seconds(b.took) {
		// One long block may be an outage, or the end of a quota that others had spent.
		again := r.expects()
		r.burst, r.burstRate, r.blocked, r.suspect = int64(passed), r.reached, b.lastAt-b.firstAt, !again
		if r.depth, r.confirmed, r.progress, r.cost, r.floor = passed, 0, 0, 1, 0; again {
			r.limit = recent
		} else {
			r.limit = r.reached
		}
		return true
	}
	if r.suspect || recent > 2*r.limit {
		r.burst, r.suspect = 0, false
	}
	if r.depth == 0 {
		r.depth = min(passed, T.FirstDepth*r.reached)
	} else if blocked*r.reached > T.LongBlock {
		r.depth = min(max(passed, r.depth/1.5), r.depth*1.5)
	}

	estimate := recent - r.doubt*(recent-mean)
	creep, _ := r.lengths()
	early := r.learned() && float64(r.progress) < T.Early*creep
	switch {
	case !r.learned() && blocked < 1 && r.lastSecond > 4 && b.took < second:
		// A limit that lets go so soon is most likely one for each second.
		estimate, cost = max(mean, T.FirstGain*r.lastSecond), cost-T.FirstFree*float64(b.limited-1)
		if b.stated {
			estimate, cost = max(mean, T.FirstStated*r.lastSecond), cost*T.FirstStatedCost
		}
	case !r.learned():
		estimate = recent - T.FirstDoubt*(recent-mean)
	case early && r.floor > 0 && r.floor < r.reached:
		// The guess above the last mean was wrong, so that mean is the better guide.
		estimate, r.doubt = max(min(estimate, r.floor/(1-T.Under)), mean*T.EarlyMean), r.doubt+(1-r.doubt)*T.DoubtUp
	case !early:
		r.doubt *= T.DoubtDown
	}
	if b.stated {
		estimate *= T.StatedGain
	}
	if ratio := estimate / r.limit; 1/T.Agree < ratio && ratio < T.Agree {
		if !early {
			r.confirmed += int64(math.Ceil(float64(8-r.confirmed) * T.Confirm))
		}
	} else {
		r.confirmed = int64(float64(r.confirmed) * T.Unconfirm)
	}
	switch fell := estimate < T.Fell*r.proven; {
	case !fell:
		if r.fallen = 0; r.confirmed > 0 || r.proven == 0 && !early && r.learned() {
			r.proven = estimate
		}
	case r.fallen == 0:
		r.fallen = 16
	default:
		if r.fallen--; r.fallen == 0 {
			r.proven = 0
		}
	}
	if ratio := estimate / r.limit; ratio < 0.7 {
		r.depth *= math.Pow(ratio, T.DepthFollow)
	}
	if r.floor = 0; !early && r.learned() {
		r.floor = mean
	}
	if early {
		cost += T.Carry * float64(r.cost)
	}
	r.rising = !r.learned() && !b.stated && blocked < 1
	r.limit, r.progress, r.cost = estimate, 0, int64(cost)
	return !early || passed >= T.Measured
}

func (r *rate) isStray(passed float64) bool {
	return passed > T.Stray || r.changedAt == 0 && passed < 3
}

func (r *rate) resume(now int64, b *block, newCycle bool) {
	if r.changedAt = now; newCycle {
		r.cycleAt, r.passedBefore = b.passedAt, b.passedBefore
	}
	if r.learned() {
		r.next = max(r.next, b.passedAt+r.gap())
	}
}
