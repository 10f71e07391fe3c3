package learn

import "slices"

// revise finds the limit anew, after a block that it did not foresee.
func (l *Limit) revise(now int64) {
	b := &l.block
	lasted := b.last - b.first
	unheardOf := lasted > farOff*max(l.memory, second)
	l.memory, l.places.limit = max(l.memory, lasted), 0
	if l.rate == 0 || l.calm == 0 || lasted == l.memory {
		if windows := l.fitWindows(); windows != nil {
			l.adopt(windows)
			return
		}
	}
	_, from := l.mean()
	rate, burst := l.estimate()
	switch {
	case l.Rate() == 0 && from == len(l.refusals)-1: // a mean takes two blocks
	case unheardOf && rate*farOff < l.Rate():
		l.startedAt = l.passedAt // it may have been an outage, so it takes a second one to be believed
	default:
		l.setRate(rate)
		l.windows, l.burst, l.revisedAt = nil, burst, now
		l.next = l.passes.latest() + l.gap()
	}
	l.surprisedAt = b.last
}

// setRate changes the pace after a block, and decides when to test it.
func (l *Limit) setRate(rate float64) {
	b := &l.block
	rate = l.checkFall(rate)
	if b.last < b.openedAt && b.pace < l.rate*agreement && rate*agreement < l.rate {
		l.saves = true
	}
	switch {
	case rate > l.rate*agreement || 2*rate < l.rate:
		l.progress, l.calm = 0, 0
	case b.pace > l.rate:
		l.progress = 0
		l.calmDown(b.refusals, b.statedEnd != 0)
	}
	l.rate = rate
}

// checkFall watches a rate that falls again and again, and returns the rate to use.
// At first the limit is taken to have dropped, so the mean starts afresh. If the
// falls go on, slowing down does not help, and the rate goes back to where they began.
func (l *Limit) checkFall(rate float64) float64 {
	const afresh, useless = farOff, farOff * waitGrowth
	if l.passes.between(l.surprisedAt, l.block.first) >= enough || rate >= l.rate*under {
		l.peak, l.falls = rate, 0
		return rate
	}
	l.falls++
	if l.falls == afresh || l.falls == useless {
		l.startedAt = l.block.first
	}
	if l.falls > useless {
		l.peak = min(l.peak, farOff*rate)
	}
	if l.falls >= useless {
		return l.peak
	}
	return rate
}

func (l *Limit) adopt(windows []window) {
	l.windows, l.rate, l.burst = windows, 0, 0
	l.progress, l.calm, l.countTested = 0, windows[0].count/2, false
	l.surprisedAt = l.refusals.latest()
}

func (l *Limit) isTest(at int64) bool { return at == l.testedAt && len(l.windows) > 0 }

// endTest follows a test that bore the windows out. That of their count is followed by that of their period.
func (l *Limit) endTest(statedWait int64) {
	l.countTested = !l.countTested
	if l.countTested {
		l.progress = l.calm
	} else {
		l.calmDown(1, statedWait > 0)
	}
}

// outgrow follows a test that passed. Unless that was within doubt, the windows are too strict.
func (l *Limit) outgrow(now int64) {
	exceeded := slices.ContainsFunc(l.windows, func(w window) bool {
		least, _ := l.load(w, l.testedAt, l.testedAt)
		return least > w.count
	})
	if !exceeded {
		l.progress = l.calm // it showed nothing, so another follows
		return
	}
	switch windows := l.fitWindows(); {
	case windows != nil:
		l.adopt(windows)
		l.progress = l.calm
	case !l.countTested || slices.ContainsFunc(l.windows, l.unproven):
		l.Forget()
	default:
		l.rate = l.Rate()
		l.windows, l.burst, l.next, l.calm = nil, 0, now, 0
	}
}

// calmDown puts off the next test, after a block that bore the limit out. The more that block cost, the longer.
func (l *Limit) calmDown(refusals int64, stated bool) {
	l.calm = min(max(waitGrowth*l.calm, int64(waitGrowth*l.Rate()), enough), max(longestCalm, int64(rarely*l.cost(refusals, stated))))
}

// cost returns how many requests a block wasted. A stated wait is rounded up, so it may waste a second.
func (l *Limit) cost(refusals int64, stated bool) float64 {
	if stated {
		return float64(refusals) + l.Rate()
	}
	return float64(refusals)
}
