package learn

import (
	"cmp"
	"math"
	"slices"
)

// sendAt returns when a request may go under a rule that has no room until due. It goes
// early if a test is due, or if the server has never refused for nearly so long.
func (l *Limit) sendAt(r rule, due int64) int64 {
	last := max(l.passes.latest(), l.refusals.latest())
	soonest := last + min(2*jitter, r.period/2)
	switch {
	case !l.isTestDue() || r.kind == mean:
	case r.kind.isWindow() && due-last <= min(2*r.leeway(), r.period/r.count/2) && l.streak <= 0:
		// In the middle of a burst a pass would prove nothing, so the test awaits its end.
	case r.kind == bucket:
		due = min(due, max(soonest, last+r.period/r.count)) // any sooner, and a server that saves nothing up would refuse too
	case r.kind.isWindow() && l.streak >= 0:
		due = min(due, soonest)
	default:
		// Halfway between the period and the longest refusal, and earlier with each test that has passed.
		ahead := max((r.period-l.memory)/2, share(r.period, early*math.Exp2(float64(min(l.streak, 1)+1))))
		due = min(due, max(due-ahead, soonest))
	}
	return min(due, last+growth*max(l.memory, second, last-l.passes.latest()))
}

func (l *Limit) isTestDue() bool { return l.untested >= l.testAfter }

// loosen raises a rule's count by more with each test that has passed in a row,
// so that a limit which is far too low is soon left behind.
func (l *Limit) loosen(r rule) rule {
	if l.streak > 0 && r.kind != even && r.kind != mean {
		r.count += l.streak - 1 + int64(min(math.Pow(1+1.0/growth, float64(l.streak)), 1e9))
	}
	return r
}

// gain is the factor by which the mean pace has been raised to test it. It grows with the square
// of the requests, and more slowly for a server whose long memory is slow to show an excess.
func (l *Limit) gain() float64 {
	r := l.longest()
	if r.kind != mean {
		return 1
	}
	x := float64(max(l.untested-l.testAfter, 0)) / (enough + float64(l.testAfter)/growth + float64(min(max(l.memory, second)/r.period, longestUntested)))
	return 1 + x*x
}

// testPassed makes another test due at once, and revises rules that the pass contradicts.
func (l *Limit) testPassed(at int64) {
	l.untested, l.streak = l.testAfter, l.streak+1
	if !slices.ContainsFunc(l.rules, func(r rule) bool { return l.exceeds(r, at) }) {
		return
	}
	was := l.longest()
	l.revise()
	if l.longest().kind != was.kind {
		l.streak = min(l.streak, 0)
	}
}

// endStreak takes in a refusal. If it confirmed the count of a window whose
// period is still in doubt, the period is tested next.
func (l *Limit) endStreak(isTest bool) {
	if w := l.longest(); isTest && l.streak >= 0 && w.kind.isWindow() && w.period-l.memory > share(w.period, early) {
		l.untested = l.testAfter
	}
	l.streak = max(min(l.streak, 0)-1, -growth)
}

// exceeds reports whether the pass that was sent at the instant at may show that a rule
// is too strict. For a window, it must be over the count even with the leeway.
func (l *Limit) exceeds(r rule, at int64) bool {
	return !r.kind.isWindow() || l.held(r, at, l.passes.through(at), r.leeway()) > r.count
}

// lifted reports whether the limit has been tested so far past all demand that it holds nothing back.
func (l *Limit) lifted() bool {
	return l.streak > 0 && l.untested > l.testAfter+longestUntested+l.longest().count || l.gain() > enough
}

// scheduleTest tests a new limit at once, and an old one after as many requests as it has stood for.
// A test that brings a stated wait may waste a second, so it comes later.
func (l *Limit) scheduleTest(now int64, changed, statesWaits bool) {
	cost := int64(1)
	if statesWaits {
		cost += int64(cmp.Or(l.Rate(), l.recentRate()))
	}
	l.untested, l.testAfter = 1, growth*cost // the pass that ended the block counts
	if !changed {
		l.testAfter = min(max(l.testAfter, enough)+l.passes.between(l.changedAt, now), max(longestUntested, rarely*cost))
	}
}
