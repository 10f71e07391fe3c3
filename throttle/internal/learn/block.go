package learn

import "slices"

// A block is a run of refusals. It ends when a later request passes.
type block struct {
	// first and last are when its requests went, and openedAt is when the first answer came.
	first, last, openedAt int64
	// refusals counts those that are known to be for the limit.
	refusals int64
	// places is how many requests were running without being refused.
	places int64
	// statedEnd is when the server said that it would end.
	statedEnd int64
	// pace is the rate that requests went at, if they were paced.
	pace float64
	// excused means that one refusal would be no evidence.
	excused bool
}

// A Refusal is a request that the server did not take.
type Refusal struct {
	// At is when it went, and Crowd is how many were running then, itself included.
	At, Crowd int64
	// Wait is what the server asked for, if anything.
	Wait int64
	// Unsure means that the cause may not be a limit. Doubtful means that
	// something else would explain it, if it is the only one.
	Unsure, Doubtful bool
}

// Blocked reports whether nothing has passed since the last refusal.
func (l *Limit) Blocked() bool { return l.block.openedAt != 0 }

// Probing reports whether requests must go one at a time. One refusal does not interrupt a pace.
func (l *Limit) Probing() bool {
	b := &l.block
	return l.Blocked() && (l.rate == 0 || b.refusals != 1 || b.first != b.last)
}

// BlockedFor returns for how long every request has been refused.
func (l *Limit) BlockedFor() int64 { return l.block.last - l.block.first }

// Refused takes in a refusal that was heard at now, and returns when to probe the server.
func (l *Limit) Refused(now int64, r Refusal) (probeAt int64) {
	l.passes.remove(r.At)
	if !r.Unsure {
		l.refusals.add(r.At)
	}
	if l.isTest(r.At) && !l.Blocked() {
		l.memory = max(l.memory, r.At-l.passes.latest())
		l.endTest(r.Wait)
		return now
	}
	b := &l.block
	if !l.Blocked() && r.At < l.revisedAt {
		return now // it went at a pace that has been given up
	}
	if !l.Blocked() {
		passed := l.passes.between(l.surprisedAt, r.At)
		rare := l.surprisedAt == 0 || passed > int64(rarely*l.cost(1, r.Wait > 0)) || r.Doubtful && passed > farOff
		*b = block{first: r.At, openedAt: now, places: r.Crowd, pace: l.rate * l.gain()}
		b.excused = rare && l.rate == 0 && l.places.limit == 0
		// Any test ends at once.
		l.places.progress = 0
		if l.rate > 0 {
			l.progress = min(l.progress, l.calm)
		}
	}
	b.first, b.last = min(b.first, r.At), max(b.last, r.At)
	if r.At <= b.openedAt {
		b.places--
	}
	b.places = min(b.places, r.Crowd-1)
	if r.Wait > 0 {
		b.statedEnd = max(b.statedEnd, r.At+r.Wait)
	}
	if !r.Unsure {
		b.refusals++
	}
	if b.endsWith(l.passedAt) {
		l.recover(now)
		return now
	}
	if !l.Probing() {
		return now
	}
	if r.Unsure || b.stray() || l.places.limit > 0 || l.rate > 0 {
		return l.nextProbe(now)
	}
	if windows := l.fitWindows(); windows != nil {
		l.adopt(windows)
		if room, due := l.Check(now); room == 0 {
			return due
		}
	}
	return l.nextProbe(now)
}

// endsWith reports whether the pass of a request that went at a time shows that the block is over.
func (b *block) endsWith(at int64) bool { return at > max(b.last+jitter, b.statedEnd-second) }

// stray reports whether the block is no more than a refusal at random.
func (b *block) stray() bool {
	return b.excused && b.refusals == 1 && b.statedEnd-b.first <= second
}

// nextProbe lets the waits grow, but stops where a window of a round period would have room.
func (l *Limit) nextProbe(now int64) int64 {
	b := &l.block
	// The first wait is a share of the usual time between passes, as far as that is known.
	least := max(b.openedAt-b.first, jitter)
	if i := l.passes.after(b.first); i == 0 {
		least = second / 2
	} else if rate, from := l.mean(); from < len(l.refusals)-1 {
		least = max(least, spanOf(1/rate)/waitGrowth)
	} else if at := l.passes[i-1].at; at >= l.startedAt {
		least = max(least, (b.first-at)/waitGrowth)
		if !b.stray() {
			least = max(least, min((b.first-l.startedAt)/waitGrowth, second))
		}
	}
	wait := max((waitGrowth-1)*(b.last-b.first), least)
	probeAt := b.last + wait
	// A stop that is a little further off saves a probe, and so does one that is just after another.
	furthest, stopped := probeAt+wait/2, false
	for _, stop := range l.stops(wait) {
		if stop < furthest {
			probeAt = stop
		}
		if stop < furthest && !stopped {
			furthest, stopped = stop+int64(early*float64(stop-b.first)), true
		}
	}
	return max(probeAt, now)
}

// stops returns, in order, when the windows of round periods that explain the block would have room.
func (l *Limit) stops(wait int64) (stops []int64) {
	b := &l.block
	for _, period := range roundPeriods {
		for _, k := range []kind{sliding, fixed} {
			w, fits := l.fit(k, period, history{{at: b.first}}, b.first)
			if !fits {
				continue
			}
			due := l.due(w, b.first)
			if emptyAt := b.first + period + jitter; k == sliding && float64(emptyAt-due) < early*float64(period) {
				due = max(due, emptyAt) // a first request may have been slow to connect
			}
			if due <= b.last && due+period/2 > b.last+wait/(2*waitGrowth) {
				due += period / 2 // where refusals count, room comes during the next window
			}
			if due > b.last {
				stops = append(stops, due)
			}
		}
	}
	slices.Sort(stops)
	return stops
}

// recover ends the block, and learns from it.
func (l *Limit) recover(now int64) {
	b := l.block
	switch {
	case b.refusals == 0:
	case b.stray():
		l.refusals.remove(b.first)
		l.surprisedAt = b.last
	case b.statedEnd-b.first <= 2*second && l.places.explain(&b, l.passes.between(l.surprisedAt, b.first), now):
		l.windows, l.rate, l.burst, l.calm = nil, 0, 0, 0
		l.surprisedAt, l.revisedAt = b.last, now
	default:
		// A stated wait is rounded up to a second. Until then, the server would have refused.
		if at := b.statedEnd - second; at > b.last && at < l.passedAt {
			l.refusals.add(at)
			l.block.last = at
		}
		l.revise(now)
	}
	l.block = block{}
}
