package learn

import "math"

// mean returns the passes a second up to the latest refusal, from an earlier one at
// index from. The server was full at both. If there is none, it counts from the start of the work.
func (l *Limit) mean() (rate float64, from int) {
	from = len(l.refusals) - 1
	start, end := l.startedAt-1, l.refusals.latest()
	for i := from - 1; i >= 0 && l.refusals[i].at >= l.startedAt; i-- {
		if l.refusals[i].at >= l.block.first || l.passes.between(l.refusals[i].at+jitter, l.refusals[i+1].at) == 0 {
			continue // the server went on refusing
		}
		from, start = i, l.refusals[i].at
		if l.passes.between(start, end) >= enough && end-start >= l.memory {
			break
		}
	}
	if start < l.startedAt {
		end = max(end, l.passedAt)
	}
	return l.rateBetween(start, end), from
}

func (l *Limit) rateBetween(start, end int64) float64 {
	return float64(max(l.passes.between(start, end), 1)) / seconds(max(end-start, jitter))
}

// bucket returns what a bucket that refills at rate must hold to have taken
// all passes, and whether it would have made the refusals.
func (l *Limit) bucket(rate float64, refusals history) (holds float64, fits bool) {
	level, lowest := 0.0, math.Inf(1)
	var last point
	drain := func(until int64) {
		for ; len(refusals) > 0 && refusals[0].at < until; refusals = refusals[1:] {
			lowest = min(lowest, level-rate*seconds(refusals[0].at-last.at))
		}
	}
	for _, p := range l.passes[:l.passes.after(max(l.passedAt, refusals.latest()))] {
		drain(p.at)
		level = max(level-rate*seconds(p.at-last.at)+float64(p.total-last.total), 1)
		holds, last = max(holds, level), p
	}
	drain(math.MaxInt64)
	return holds, lowest+1 > holds
}

// estimate returns the rate to pace at, and how many may go together after a rest.
//
// Room that goes unused is lost, unless a large bucket saves it, so the mean errs low. The
// rate is that of a bucket which fits, or else halfway from the mean to the rate that was refused.
func (l *Limit) estimate() (rate float64, burst int64) {
	b := &l.block
	mean, from := l.mean()
	rate, burst = l.fitBucket(mean, l.refusals[from:])
	rate = max(rate, mean)
	// What a server has saved up from a pace just under its rate does not last until that pace has doubled.
	if b.pace > l.rate*agreement && !l.saves || b.pace > 2*l.rate && l.calm > 0 {
		refused := l.rateBetween(b.first-max(l.memory, second, spanOf(enough/mean/farOff)), b.first)
		rate = max(rate, (mean+refused)/2, refused/agreement)
	}
	if b.pace == 0 {
		return rate, burst
	}
	// The sooner a pace is refused, the further it is too fast.
	passed := float64(l.passes.between(l.surprisedAt, b.first))
	if b.last < b.openedAt && l.calm > 0 && passed >= enough {
		rate = max(rate, l.rate*(1-1/math.Sqrt(passed)))
	}
	if b.last < b.openedAt {
		rate = max(rate, l.rate/2)
	}
	passed = max(passed, enough)
	return min(rate, b.pace*under*passed/(passed+1)), burst
}

// fitBucket returns the rate and size of the fastest buckets that explain the refusals, or zeros.
func (l *Limit) fitBucket(mean float64, refusals history) (rate float64, burst int64) {
	var slowest, fastest float64
	for try := mean; try < mean*enough; try /= under {
		holds, fits := l.bucket(try, refusals)
		if !fits {
			continue
		}
		if try*under*under >= fastest {
			slowest = try
		}
		fastest, burst = try, int64(holds)
	}
	if l.block.pace == 0 {
		return min((slowest+fastest)/2, slowest*agreement), burst // a request may have gone at any moment
	}
	return max((slowest+fastest)/2, fastest/agreement), burst
}

// gain is the factor by which the pace has been raised to test the rate. It
// grows with the square of the passes, so that a rate which is far too low is soon left behind.
func (l *Limit) gain() float64 {
	x := float64(max(l.progress-l.calm, 0)) / (enough + float64(min(l.calm, longestCalm))/farOff + min(l.rate*seconds(max(l.memory, second)), longestCalm))
	return 1 + x*x
}

// gap is the time between requests. Under windows it only spreads a burst a
// little, so that few are in flight when a limit is met unawares.
func (l *Limit) gap() int64 {
	if len(l.windows) > 0 {
		return min(spanOf(1/l.windows[0].rate()/rarely), jitter)
	}
	return spanOf(1 / (under * l.rate * l.gain()))
}

// slot returns the turn that a request at now takes, which may be one that has gone unused.
func (l *Limit) slot(now int64) int64 {
	if l.burst > 1 && l.revisedAt < l.startedAt {
		return max(l.next, now-spanOf(float64(l.burst-1)/l.rate*(1-early)))
	}
	if now-l.next+l.gap() < 2*jitter {
		return l.next // timers and remote stores are late by more than a short gap
	}
	return max(l.next, now)
}

// pace counts a request against the pace. Only demand near the rate raises the pace,
// and a pace that has been raised past all demand is no limit.
func (l *Limit) pace(now int64) {
	if l.gain() >= farOff && now-l.next > max(l.gap(), jitter) {
		l.Forget()
		return
	}
	if seconds(now-l.passes.latest())*l.rate < 2 {
		l.progress++
	}
}

func seconds(span int64) float64 { return float64(span) / float64(second) }

func spanOf(seconds float64) int64 { return int64(math.Ceil(min(seconds, 1e7) * float64(second))) }
