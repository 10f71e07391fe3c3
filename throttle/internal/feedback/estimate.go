package feedback

import "math"

// A cycle runs from the end of one block to the end of the next. Its mean rate
// is at most the server's limit, and the rate that it reached is at least that.
type cycle struct {
	// It began at start, when so many requests had passed before.
	start, passedBefore int64
	// Before the open block, it had passed so many requests, and reached this rate.
	passed  int64
	reached float64
	// changedAt is when the last block closed.
	changedAt int64
	// strays means that a lone refusal has come at a pace that had long been passing.
	strays bool
	// dense counts the cycles in a row in which over a ninth of the requests were refused.
	dense int64
	// floor is the mean of the cycle before, if that was a long one. doubt is how
	// far an estimate leans from the cycle's last rate towards its mean, from 0 to 1.
	floor, doubt float64
	// Until a rate is learned, recent counts the requests that were not refused.
	// lastSecond is how many of those went in the second before the latest refusal.
	recent     tally
	lastSecond float64
}

// perSecond is the least count in a second that says anything about a limit for each second.
const perSecond = 5

// count starts a cycle with the first request, and anew after a rest.
func (r *rate) count(now, activeAt, passed int64, blocked bool) {
	c := &r.cycle
	var rested bool
	if r.learned() {
		rested = now-r.next > 2*second && now-r.next > 4*r.gap()
	} else {
		rested = now-activeAt > max(2*second, 16*((activeAt-c.start)/max(passed-c.passedBefore, 1)))
		c.recent.add(now, 1)
	}
	if c.start == 0 || rested && !blocked {
		if c.start, c.passedBefore = now, passed; r.burst.since > 0 {
			r.burst = burst{}
		}
	}
}

// interrupt notes where the cycle stood when a block opened at f.
func (r *rate) interrupt(now int64, f flight, passed int64) {
	c := &r.cycle
	if c.passed, r.burst.free = max(passed-c.passedBefore, 0), 0; r.learned() {
		c.reached = r.pace()
		return
	}
	// Requests that set out together are spread over the time that an answer takes.
	c.reached = float64(c.passed) / seconds(max(f.at-c.start, now-f.at, millisecond))
}

// refused takes in each refusal of an open block.
func (r *rate) refused(now int64, f flight) {
	if r.learned() {
		// Until the next estimate, refusals take turns away, so that no more is sent than passes.
		r.next += int64(brake * float64(r.gap()))
		return
	}
	c := &r.cycle
	c.recent.add(f.at, -1)
	if c.lastSecond = c.recent.secondTo(f.at); c.lastSecond < perSecond || now-f.at >= second {
		c.lastSecond = 0
	}
	c.reached = max(c.reached, c.lastSecond)
}

// learn makes a new estimate from a cycle whose block is over.
func (r *rate) learn(b *block) {
	c := &r.cycle
	passed := float64(b.passedBefore - c.passedBefore)
	if passed < 1 || r.isStray(b, passed) {
		return
	}
	if !r.learned() && b.heldAt == 0 || c.reached == 0 {
		c.reached = max(c.reached, passed/seconds(max(b.lastAt-c.start, b.took, millisecond)))
	}
	mean, last, blocked := c.measure(b, passed)
	if c.floor > 0 && passed < tinyShare*r.remembered() {
		// So short a cycle is the last one's aftermath, and only shows that its mean was the better guess.
		r.limit, r.progress, c.floor, c.doubt = min(c.floor/(1-under), r.limit), 0, 0, c.doubt+(1-c.doubt)*doubtGain
		return
	}
	if size := float64(r.burst.size); passed < fewPasses && (passed < size/2 || size == 0) {
		defer r.softenFall(r.limit, passed)
	}
	if last < c.reached/4 && blocked > 2+2*seconds(b.took) {
		r.learnBurst(b, last, passed)
		return
	}
	if b := &r.burst; b.unconfirmed || b.since > 0 {
		// There may be a long window as well as a short one.
		b.unconfirmed, b.since = false, b.since+int64(passed)
	} else if last > 2*r.limit {
		r.burst = burst{}
	}
	r.estimate(b, passed, mean, last, blocked)
}

// softenFall meets the estimate before partway, after a cycle of few passes. Its block
// may have been drawn out by refusals that count, and a pace that is far too low takes days to climb.
func (r *rate) softenFall(before, passed float64) {
	if r.limit < before/3 {
		r.limit = min(math.Sqrt(r.limit*before), mostSoftening*r.limit)
		r.depth = min(r.depth, passed/r.limit)
	}
}

// estimate picks the new limit, from what measure returned.
func (r *rate) estimate(b *block, passed, mean, last, blocked float64) {
	c := &r.cycle
	first, early := !r.learned(), r.learned() && float64(r.progress) < earlyShare*r.creep()
	estimate, cost := last-c.doubt*(last-mean), float64(b.limited-1)
	switch {
	case first && blocked < 1.2 && c.lastSecond > 0:
		// A limit that lets go so soon is most likely one for each second.
		if estimate, cost = max(mean, firstShare*c.lastSecond), 0; b.stated {
			estimate = max(mean, firstStatedShare*c.lastSecond)
		}
	case early && 0 < c.floor && c.floor < c.reached:
		// The guess above the last mean was wrong, as it is for a bucket that has saved up.
		estimate = max(min(estimate, c.floor/(1-under)), mean)
		c.doubt += (1 - c.doubt) * doubtGain
	case !early:
		c.doubt *= doubtFade
	}
	if rest := r.remembered() - passed; rest > 0 && blocked*c.reached > passed {
		// So short a cycle shows only a gap in what a window remembers.
		estimate = max(estimate, pooledShare*r.remembered()/(rest/r.limit+passed/mean))
	}
	if r.depth == 0 {
		r.depth = min(passed/estimate, firstDepth)
	} else if !early && c.reached > overshoot*mean && mean < agreement*r.limit {
		r.depth = min(2*r.depth, passed/mean) // the climb went far before it was refused
	}
	if b.stated {
		// The next block would cost such a wait again, so keep further from it.
		estimate, cost = estimate*statedShare, cost+statedCost*min(seconds(b.until-b.refusedAt), 1)*c.reached
	}
	if c.floor = 0; !early && !first {
		c.floor = mean
	}
	r.compare(estimate, early)
	r.limit, r.progress, r.cost, r.first = estimate, 0, cost, first && !b.stated && blocked < 1
}

// isStray reports whether a block was a lone refusal to ignore unless it
// recurs. While probing a small limit the first is believed, to save a second,
// unless the server has sent strays before.
func (r *rate) isStray(b *block, passed float64) bool {
	if b.limited > 1 || b.stated {
		return false
	}
	c := &r.cycle
	if passed <= strayAfter {
		return c.changedAt == 0
	}
	c.strays = c.strays || float64(r.progress) < strayShare*r.creep()
	return c.strays || r.remembered() > strayAfter
}

// isNoise reports whether a block at a server whose quota shows room was a few
// refusals at random. Those come at any pace, so slowing down would not end them.
func (c *cycle) isNoise(b *block) bool {
	few := b.limited <= 1+b.crowd/4 && b.passedAt-b.firstAt < 5*second
	if c.dense++; b.passedBefore-c.passedBefore >= 8*b.limited {
		c.dense = 0
	}
	return few && c.dense < 3
}

// measure returns the cycle's mean rate, the mean that it would have had at its
// last rate, and how many seconds the server refused for.
func (c *cycle) measure(b *block, passed float64) (mean, last, blocked float64) {
	blocked, length := seconds(b.passedAt-b.firstAt), seconds(max(b.passedAt-c.start, 1))
	switch {
	case b.stated:
		// A stated wait is rounded up to whole seconds.
		rounded := max(min(seconds(b.passedAt-b.refusedAt), 1, blocked-1/c.reached), 0)
		blocked, length = blocked-rounded, max(length-rounded, length/100)
	case b.heldAt == 0:
		blocked = min(blocked, float64(b.limited)/c.reached)
	}
	mean = min(passed/length, c.reached)
	return mean, max(mean, passed/(passed/c.reached+blocked)), blocked
}

// learnBurst takes in a cycle that was mostly its block.
func (r *rate) learnBurst(b *block, estimate, passed float64) {
	again := r.expects()
	if last := r.burst; last.since > 0 {
		passed += float64(last.since)
		again, estimate = passed <= 2*float64(last.size), passed/seconds(max(b.passedAt-last.endedAt, 1))
	}
	r.burst = burst{size: int64(passed), rate: r.cycle.reached, blocked: b.lastAt - b.firstAt, unconfirmed: !again, endedAt: b.passedAt}
	r.sure, r.progress, r.cost, r.cycle.floor, r.first = 0, 0, 0, 0, false
	if r.limit = r.cycle.reached; again {
		r.limit = estimate
	}
	r.depth = passed / r.limit
}

// watchedCycles is for how long a limit that has fallen is expected back.
const watchedCycles = 16

// compare weighs a new estimate against those before it.
func (r *rate) compare(estimate float64, early bool) {
	if ratio := estimate / r.limit; ratio < 1/agreement || ratio > agreement {
		r.sure = 0
	} else if !early {
		r.sure += (1 - r.sure) * sureGain
	}
	switch {
	case estimate >= fallen*r.former:
		if r.watching = 0; r.sure > 0 || r.former == 0 && r.cycle.floor > 0 {
			r.former = estimate
		}
	case r.watching == 0:
		r.watching = watchedCycles
	default:
		if r.watching--; r.watching == 0 {
			r.former = 0
		}
	}
}

// resume starts the next cycle.
func (r *rate) resume(now int64, b *block) {
	c := &r.cycle
	c.start, c.passedBefore, c.changedAt = max(b.passedAt, b.until), b.passedBefore, now
	if r.learned() {
		r.next = max(r.next, b.passedAt+r.gap())
	}
}
