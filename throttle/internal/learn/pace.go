package learn

import "math"

// Check returns how many requests may go at now. If none, due is when one may.
func (l *Limit) Check(now int64) (room, due int64) {
	room, due = math.MaxInt64, now
	if l.Probing() {
		return room, due
	}
	for _, r := range l.rules {
		own, at := l.check(l.loosen(r), now)
		if own == 0 {
			due = max(due, l.sendAt(r, at))
		}
		room = min(room, max(own, 1))
	}
	if l.AtOnce() > 0 && l.isTestDue() {
		// Requests are spaced out for the test, since a limit on the rate would also refuse two that went together.
		room, due = 1, l.passes.latest()+min(l.recentGap()/2, max(l.memory, second))
	}
	if due > now {
		return 0, due
	}
	return room, now
}

// Places returns how many requests may run at once, or zero for any number. One more tests the limit.
func (l *Limit) Places() int64 {
	if l.AtOnce() == 0 {
		return 0
	}
	n := l.loosen(l.longest()).count
	if l.isTestDue() {
		n++
	}
	return n
}

// Crowded reports whether a request went in a larger crowd than the server seems to take.
func (l *Limit) Crowded(crowd int64) bool { return l.AtOnce() > 0 && crowd > l.AtOnce() }

// Unanswered returns how many requests may await a quick answer, or zero for any number. When work resumes,
// that is only what a confirmed rate needs, so that a wrong limit costs few refusals. It grows with the passes.
func (l *Limit) Unanswered(now int64) int64 {
	if l.resumedAt == 0 {
		return 0
	}
	needed := min(int64(l.Rate()), l.passes.between(l.changedAt, now)) / growth
	return 1 + l.AtOnce() + needed + l.passes.between(l.resumedAt, now)/(enough/2)
}

// isRest reports whether a time without requests is so long that the server has forgotten the earlier ones.
func (l *Limit) isRest(idle int64) bool { return idle > 2*max(l.memory, l.longest().period, second) }

// Sent counts a request.
func (l *Limit) Sent(now int64) {
	idle := now - l.passes.latest()
	if l.isRest(idle) && !l.Blocked() && (l.startedAt == 0 || l.Known()) {
		// The limit may have changed during the rest, so it is tested early.
		l.startedAt, l.untested = now, max(min(l.untested, l.testAfter), l.testAfter-rarely)
	}
	if idle > second && l.Known() {
		l.resumedAt = now
	}
	l.untested++
	for i := range l.rules {
		r := &l.rules[i]
		if room, _ := l.check(l.loosen(*r), now); room == 0 && !l.Probing() {
			l.testedAt, l.untested = now, 0
		}
		if r.kind == mean {
			// Timers are late, so a little of that is made up for.
			r.mark = max(r.mark, now-min(jitter, r.period)) + share(r.period+r.period/rarely, 1/l.gain())
			continue
		}
		l.take(r, now, 1)
		switch r.kind {
		case even:
			r.mark += r.period / rarely
		case bucket:
			r.mark += share(r.period, drift)
		}
	}
	l.passes.add(point{at: now}, 1, l.refusals)
}

// refund gives a refused request's turn to the next.
func (l *Limit) refund(now int64) {
	switch r := l.longest(); r.kind {
	case bucket:
		l.rules[0].mark -= r.period
	case mean:
		l.rules[0].mark = min(r.mark, now+r.period/2)
	}
}
