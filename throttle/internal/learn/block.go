package learn

import "math"

// A block is a run of refusals. It ends when a later request passes.
type block struct {
	// first and last are when its requests went.
	first, last int64
	// statedEnd is when the server said that it would end.
	statedEnd int64
	// streak is what Limit.streak was before the block.
	streak int64
	// surprising means that it refused a request which was not a test.
	surprising bool
}

// A Refusal is a request that the server did not take.
type Refusal struct {
	// At is when it went, and Crowd is how many were running then, itself included.
	At, Crowd int64
	// Wait is what the server asked for, if anything.
	Wait int64
	// Overloaded means that the server was too busy, which starts a block but is no evidence of a limit.
	Overloaded bool
	// MayBeStray means that it is no evidence either, if it comes alone among passes.
	MayBeStray bool
}

// Blocked reports whether nothing has passed since the last refusal.
func (l *Limit) Blocked() bool { return l.block.first != 0 }

// Probing reports whether requests must go one at a time. One refusal does not interrupt a known limit.
func (l *Limit) Probing() bool {
	return l.Blocked() && (!l.Known() || l.BlockedFor() > 0 && !l.isTolerated(l.block))
}

// BlockedFor returns for how long every request has been refused.
func (l *Limit) BlockedFor() int64 { return l.block.last - l.block.first }

// Refused takes in a refusal that was heard at now, and returns when to probe the server.
func (l *Limit) Refused(now int64, r Refusal) (probeAt int64) {
	l.passes.remove(r.At)
	l.refund(now)
	if l.Crowded(r.Crowd) {
		l.testedAt, l.untested = r.At, 0
	}
	stray := r.MayBeStray && !l.Blocked() && l.passes.between(l.refusals.latest(), r.At) > growth
	if !r.Overloaded && !stray {
		l.refusals.add(point{at: r.At, crowd: r.Crowd}, 1, nil)
	}
	b, isTest := &l.block, r.At == l.testedAt
	if !l.Blocked() {
		b.first, b.streak = r.At, l.streak
	}
	if isTest || r.At == b.first {
		l.endStreak(isTest)
	}
	b.surprising = b.surprising || !isTest
	b.first, b.last = min(b.first, r.At), max(b.last, r.At)
	if r.Wait > 0 {
		b.statedEnd = max(b.statedEnd, r.At+r.Wait)
	}
	if b.endsWith(l.passedAt) {
		l.endBlock(now)
	}
	// A first refusal among passes may be a stray, which the next request shows.
	if !l.Probing() || r.Wait > 0 || l.BlockedFor() == 0 && l.passes.after(r.At) > 0 {
		return now
	}
	return max(l.nextProbe(now), now)
}

// endsWith reports whether a pass that was sent at the instant at shows that the block is over.
func (b *block) endsWith(at int64) bool { return at > max(b.last+jitter, b.statedEnd-second) }

// endBlock ends the block, and learns from it.
func (l *Limit) endBlock(now int64) {
	b := l.block
	l.block = block{}
	if l.refusals.latest() < b.first {
		return // none of it was known to be for the limit
	}
	if idle := b.first - l.passes.before(b.first); l.isRest(idle) && idle/enough > l.passedAt-b.first {
		// Others caused a block that is so brief after so long a rest.
		l.refusals.removeFrom(b.first)
		return
	}
	// A stated wait is rounded up to a second. Until then, the server would have refused.
	if at := b.statedEnd - second; at > b.last && at < l.passedAt {
		l.refusals.add(point{at: at}, 0, nil)
		b.last = at
	}
	if !l.foresaw(b) {
		forgotten := l.weighSurprise(b)
		if forgotten {
			return
		}
		l.resumedAt = b.last
	}
	l.memory = max(l.memory, b.last-l.passes.before(b.first))
	was := l.longest()
	// If every test was refused, the rules stay as they are.
	if b.surprising || b.streak > 0 || l.testedAt > b.last {
		l.revise()
	}
	changed := math.Abs(l.Rate()-was.rate()) > early*was.rate() || l.AtOnce() > 0 && l.AtOnce() != was.count
	if changed {
		l.streak, l.changedAt = 0, b.last
	}
	if changed || l.testedAt > l.recoveredAt || l.longest().kind == mean {
		l.scheduleTest(now, changed, b.statedEnd != 0)
	}
	l.recoveredAt = l.passedAt
}

// foresaw reports whether a block is only what a test was expected to bring.
func (l *Limit) foresaw(b block) bool {
	return (!b.surprising || b.streak > 0) && b.streak < growth || l.gain() > 1 && l.tolerance() == 0
}

// weighSurprise takes in a block that no rule foresaw. Some servers refuse now and then at any pace, so it
// forgets one refusal after many passes, and a run that is within the tolerance. Other blocks add to the surprises.
func (l *Limit) weighSurprise(b block) (forgotten bool) {
	passes := l.passes.between(l.surprisedAt, b.first)
	l.surprises, l.surprisedAt = max(l.surprises-passes, 0), b.last
	rare := passes > enough && b.first == b.last
	forgotten = b.statedEnd-b.last <= second && (rare || l.isTolerated(b))
	if !forgotten || rare && l.tolerance() < 2 {
		l.surprises += surpriseLasts
	}
	if !forgotten {
		return false
	}
	l.refusals.removeFrom(b.first)
	l.streak = b.streak / 2
	if !rare || b.first == l.testedAt {
		l.untested = max(l.untested, l.testAfter)
	}
	return true
}

// surpriseLasts is how many passes make up for one surprise.
const surpriseLasts = 2 * rarely

// tolerance returns how many refusals in a row are ignored. It stays zero through the few surprises
// that finding a limit brings. It rises if they keep coming, since slowing down then does not help.
func (l *Limit) tolerance() int64 {
	level := float64(l.surprises) / surpriseLasts / (enough / 2)
	return int64(min(level*level, 2*growth))
}

func (l *Limit) isTolerated(b block) bool {
	return l.refusals.latest() >= b.first && l.refusals.between(b.first, b.last) < l.tolerance()
}
