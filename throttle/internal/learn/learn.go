// Package learn works out a limit that a server does not state, from which
// requests it passes and which it refuses. It takes the time as an argument.
//
// If one or two windows explain every refusal, requests go as those allow.
// Otherwise they go evenly, just under the mean rate between two refusals.
// Either is tested now and then. docs/servers.md explains it for users.
package learn

import (
	"math"
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// A Limit is what is known of one server's limit. The zero value knows of none.
type Limit struct {
	// A request is among the passes until it is refused. suspects failed in a way that may be a refusal.
	passes, refusals, suspects history
	block                      block
	// startedAt is when work began after the last rest, and passedAt is when the latest known pass went.
	startedAt, passedAt int64
	// surprisedAt is the latest refusal that was not foreseen, and revisedAt is when the limit last changed.
	surprisedAt, revisedAt int64
	// memory is how long the server is known to remember a request.
	memory int64

	// At most one of windows, rate and places is set.
	windows []window
	// rate is in requests a second. next is when the next may go, and burst is how many may after a rest.
	rate        float64
	next, burst int64
	// saves means that the server saves up unused room, since a rate above the mean has been refused early.
	saves bool
	// The rate has fallen from peak so many times in quick succession.
	peak  float64
	falls int64

	places places

	// progress counts the requests since the limit was last set or tested. After calm of them it is tested.
	progress, calm int64
	// testedAt is when a request last went ahead of the windows.
	testedAt int64
	// countTested means that the next test of the windows is of their period.
	countTested bool
}

// Known reports whether a limit has been found.
func (l *Limit) Known() bool { return l.rate > 0 || len(l.windows) > 0 || l.places.limit > 0 }

// Memory returns how long the server is known to remember a request.
func (l *Limit) Memory() int64 { return l.memory }

// AtOnce returns how many requests the server is found to take at once, or zero.
func (l *Limit) AtOnce() int64 { return l.places.limit }

// Places returns how many requests may run at once, or zero for any number.
func (l *Limit) Places() int64 {
	if l.places.limit == 0 {
		return 0
	}
	return l.places.allowed()
}

// Unanswered returns how many requests may await a quick answer, or zero for any
// number. A new limit starts slowly, so that a wrong one costs few refusals.
func (l *Limit) Unanswered(now int64) int64 {
	if l.surprisedAt == 0 || l.calm > 0 && len(l.windows) == 0 {
		return 0
	}
	return 1 + l.passes.between(l.surprisedAt, now)/waitGrowth
}

// Check returns how many requests may go at now. If none, due is when one may.
func (l *Limit) Check(now int64) (room, due int64) {
	room, due = math.MaxInt64, now
	if l.Rate() > 0 {
		room, due = 1+(now-l.slot(now))/l.gap(), max(l.next, now)
	}
	for _, w := range l.windows {
		own := l.room(w, now)
		if own <= 0 {
			due = max(due, l.turn(w, now))
		}
		room = min(room, max(own, 1))
	}
	if due > now {
		return 0, due
	}
	return room, now
}

// turn returns when a request may go under a full window. That is when it has room,
// unless it is to be tested: by one request at once, for its count, and by one a little early, for its period.
func (l *Limit) turn(w window, now int64) int64 {
	due := l.due(w, now)
	test := due - int64(early*float64(w.period))
	if l.unproven(w) {
		due = min(due, l.passes.latest()+(waitGrowth-1)*max(l.memory, second))
	}
	switch {
	case l.progress < l.calm:
		return due
	case !l.countTested:
		return min(due, l.passes.latest()+2*jitter)
	case test > l.passes.latest() || l.progress >= l.calm+w.count:
		return min(due, max(test, l.passes.latest()+2*jitter))
	}
	return due
}

// unproven reports whether a window is far longer than the server has been seen to refuse.
// It may have fitted by chance, so a wait for it is broken by probes.
func (l *Limit) unproven(w window) bool { return w.period > farOff*max(l.memory, second) }

// Sent counts a request.
func (l *Limit) Sent(now int64) {
	if l.rested(now) {
		// The limit may have changed meanwhile, so it is tested early.
		l.startedAt, l.progress = now, max(min(l.progress, l.calm), l.calm-rarely)
	}
	switch {
	case l.rate > 0:
		l.pace(now)
	case slices.ContainsFunc(l.windows, func(w window) bool { return l.room(w, now) <= 0 }):
		l.testedAt, l.progress = now, 0
	default:
		l.progress++
	}
	if l.Rate() > 0 {
		l.next = l.slot(now) + l.gap()
	}
	l.passes.add(now)
}

// rested reports whether nobody has wanted to send for far longer than is usual.
func (l *Limit) rested(now int64) bool {
	last := l.passes.latest()
	if last == 0 || l.Blocked() {
		return l.startedAt == 0
	}
	usual := max((last-l.startedAt)/max(l.passes.between(l.startedAt, last), 1), second)
	if l.rate > 0 {
		usual = max(usual, l.gap())
	}
	for _, w := range l.windows {
		usual = max(usual, w.period)
	}
	return now-last > farOff*usual
}

// Passed takes in that the request which went at a time, in a crowd, has passed.
func (l *Limit) Passed(now, at, crowd int64) {
	l.passedAt = max(l.passedAt, at)
	l.places.passed(at, crowd)
	switch {
	case l.Blocked():
		if l.block.endsWith(at) {
			l.recover(now)
		}
	case l.isTest(at):
		l.outgrow(now)
	}
	if l.passes.between(l.suspects.latest(), at) > rarely {
		l.suspects = nil
	}
}

// Withdraw takes back a request that did not pass, and says nothing of the limit.
func (l *Limit) Withdraw(at int64) { l.passes.remove(at) }

// Suspect notes a request that has been withdrawn or refused, and may prove to have met the limit.
func (l *Limit) Suspect(at int64) { l.suspects.add(at) }

// Convict learns from the suspects, as refusals.
func (l *Limit) Convict(now int64) {
	if len(l.suspects) == 0 {
		return
	}
	for _, p := range l.suspects {
		l.refusals.add(p.at)
	}
	l.block = block{first: l.suspects[0].at, last: l.suspects.latest()}
	l.revise(now)
	l.block, l.suspects = block{}, nil
}

// Forget drops the limit, and the refusals that it was learned from.
func (l *Limit) Forget() {
	*l = Limit{passes: l.passes, startedAt: l.startedAt, passedAt: l.passedAt, surprisedAt: l.passes.latest(), memory: l.memory}
}

// Rate returns the requests a second that the limit allows in the long run, or zero.
func (l *Limit) Rate() float64 {
	if len(l.windows) > 0 {
		return l.windows[len(l.windows)-1].rate()
	}
	return l.rate
}

// Guess returns a limit like l's for another caller of the same server, who has sent nothing yet.
func (l *Limit) Guess() Limit {
	return Limit{windows: slices.Clone(l.windows), rate: l.rate, burst: l.burst, places: l.places, memory: l.memory, calm: enough}
}

// AtRate returns a limit of so many requests a second, or at once.
func AtRate(rate float64, atOnce int64) Limit {
	if atOnce > 0 {
		return Limit{places: places{limit: atOnce, calm: enough}}
	}
	return Limit{rate: rate, calm: enough}
}

// Clone returns a copy that shares nothing.
func (l *Limit) Clone() Limit {
	c := *l
	c.passes, c.refusals, c.suspects, c.windows = slices.Clone(l.passes), slices.Clone(l.refusals), slices.Clone(l.suspects), slices.Clone(l.windows)
	return c
}

func (l *Limit) instants() []*int64 {
	b := &l.block
	return []*int64{
		&l.startedAt, &l.passedAt, &l.surprisedAt, &l.revisedAt, &l.next, &l.testedAt, &l.places.changedAt,
		&b.first, &b.last, &b.openedAt, &b.statedEnd,
	}
}

// Shift moves all instants back by step.
func (l *Limit) Shift(step int64) {
	for _, at := range l.instants() {
		if *at != 0 {
			*at -= step
		}
	}
	for _, h := range []history{l.passes, l.refusals, l.suspects} {
		for i := range h {
			h[i].at -= step
		}
	}
}

// Fields reads or writes the limit.
func (l *Limit) Fields(w *wire.Wire) {
	b, p := &l.block, &l.places
	l.passes.fields(w)
	l.refusals.fields(w)
	l.suspects.fields(w)
	w.Ints(l.instants()...)
	w.Ints(&l.memory, &l.falls, &l.burst, &l.progress, &l.calm, &b.refusals, &b.places, &p.limit, &p.progress, &p.calm, &p.suspected, &p.wider, &p.repeats)
	w.Flag(&b.excused)
	w.Flag(&l.countTested)
	w.Flag(&l.saves)
	w.Float(&b.pace)
	w.Float(&l.rate)
	w.Float(&l.peak)
	for i := range wire.List(w, &l.windows) {
		win := &l.windows[i]
		w.Ints((*int64)(&win.kind), &win.count, &win.period)
		if win.count <= 0 || win.period <= 0 || win.period > day {
			w.Fail()
		}
	}
}
