// Package learn works out a limit that a server does not state, from which
// requests it passes and which it refuses. It takes the time as an argument.
//
// After each block of refusals it holds many candidate rules against the answers,
// and obeys a likely one. Now and then a request goes early, to test that rule.
// docs/servers.md explains it for users.
package learn

import (
	"slices"

	"github.com/thr/thr/throttle/internal/wire"
)

// A Limit is what is known of one server's limit. The zero value knows of none.
type Limit struct {
	// A request is among the passes until it is refused. suspects failed in a way that may be a refusal.
	passes, refusals, suspects history
	block                      block
	// rules are those that are obeyed: none, one, or two with the shorter first.
	rules []rule

	// startedAt is when work began after the last rest, and resumedAt is when it went on after a wait or a surprise.
	startedAt, resumedAt int64
	// passedAt is when the latest known pass went, and recoveredAt is the one that ended the last block.
	passedAt, recoveredAt int64
	// surprisedAt is the end of the latest block that no test brought, and changedAt is when the rate last changed.
	surprisedAt, changedAt int64
	// memory is how long the server is known to remember a request.
	memory int64

	// progress counts the requests since the rules were set or tested. After calm of them they are tested.
	progress, calm int64
	// testedAt is when a request last went ahead of the rules.
	testedAt int64
	// streak counts the tests that have passed in a row or, below zero, those that were refused.
	streak int64
	// surprises rises with each block that no rule foresaw, and falls with each pass.
	surprises int64
}

// Known reports whether a limit has been found.
func (l *Limit) Known() bool { return len(l.rules) > 0 }

// Memory returns how long the server is known to remember a request.
func (l *Limit) Memory() int64 { return l.memory }

// longest returns the rule that binds in the long run, which has no count if none is known.
func (l *Limit) longest() rule {
	if !l.Known() {
		return rule{kind: atOnce, period: second}
	}
	return l.rules[len(l.rules)-1]
}

// Rate returns the requests a second that the limit allows in the long run, or zero.
func (l *Limit) Rate() float64 { return l.longest().rate() }

// AtOnce returns how many requests the server is found to take at once, or zero.
func (l *Limit) AtOnce() int64 {
	if r := l.longest(); r.kind == atOnce {
		return r.count
	}
	return 0
}

// Passed takes in that the request which went at a time, in a crowd, has passed.
func (l *Limit) Passed(now, at, crowd int64) {
	l.passedAt = max(l.passedAt, at)
	if i := l.passes.after(at) - 1; i >= 0 {
		l.passes[i].crowd = crowd
	}
	switch {
	case l.Blocked():
		if l.block.endsWith(at) {
			l.recover(now)
		}
	case at == l.testedAt || l.AtOnce() > 0 && crowd > l.loosen(l.longest()).count:
		l.outgrow(at)
	case l.lifted():
		l.rules, l.streak = nil, 0
	}
	if l.passes.between(l.suspects.latest(), at) > rarely {
		l.suspects = nil
	}
}

// Withdraw takes back a request that did not pass, and says nothing of the limit.
func (l *Limit) Withdraw(at int64) { l.passes.remove(at) }

// Suspect notes a request that has been withdrawn or refused, and may prove to have met the limit.
func (l *Limit) Suspect(at, crowd int64) { l.suspects.add(point{at: at, crowd: crowd}, 1, nil) }

// Convict learns from the suspects, as refusals.
func (l *Limit) Convict(now int64) {
	if len(l.suspects) == 0 {
		return
	}
	for _, p := range l.suspects {
		l.refusals.add(p, 1, nil)
	}
	l.block = block{first: l.suspects[0].at, last: l.suspects.latest(), surprising: true}
	l.suspects = nil
	l.recover(now)
}

// Forget drops the limit, and the refusals that it was learned from.
func (l *Limit) Forget() {
	*l = Limit{passes: l.passes, startedAt: l.startedAt, resumedAt: l.passes.latest(), passedAt: l.passedAt}
}

// Guess returns a limit like l's for another caller of the same server, who has sent nothing yet.
func (l *Limit) Guess() Limit {
	return Limit{rules: slices.Clone(l.rules), memory: l.memory, calm: enough}
}

// AtRate returns a limit of so many requests a second, or at once.
func AtRate(rate float64, places int64) Limit {
	switch {
	case places > 0:
		return Limit{rules: []rule{{kind: atOnce, count: places, period: second}}, calm: enough}
	case rate > 0:
		gap := max(int64(min(float64(second)/rate, float64(day))), 1)
		return Limit{rules: []rule{{kind: even, count: 1, period: gap}}, memory: gap, calm: enough}
	}
	return Limit{}
}

// Clone returns a copy that shares nothing.
func (l *Limit) Clone() Limit {
	c := *l
	c.passes, c.refusals, c.suspects, c.rules = slices.Clone(l.passes), slices.Clone(l.refusals), slices.Clone(l.suspects), slices.Clone(l.rules)
	return c
}

// marks returns the instants outside the histories.
func (l *Limit) marks() []*int64 {
	b := &l.block
	all := []*int64{&l.startedAt, &l.resumedAt, &l.passedAt, &l.recoveredAt, &l.surprisedAt, &l.changedAt, &l.testedAt, &b.first, &b.last, &b.statedEnd}
	for i := range l.rules {
		all = append(all, &l.rules[i].mark)
	}
	return all
}

// Instants returns every instant that the limit holds, for a caller to move when the clock is set back.
func (l *Limit) Instants() []*int64 {
	all := l.marks()
	for _, h := range []history{l.passes, l.refusals, l.suspects} {
		for i := range h {
			all = append(all, &h[i].at)
		}
	}
	return all
}

// Fields reads or writes the limit.
func (l *Limit) Fields(w *wire.Wire) {
	l.passes.fields(w)
	l.refusals.fields(w)
	l.suspects.fields(w)
	for i := range wire.List(w, &l.rules) {
		r := &l.rules[i]
		wire.Enum(w, &r.kind, atOnce)
		w.Ints(&r.count, &r.period)
		if r.count <= 0 || r.period <= 0 || r.period > day {
			w.Fail()
		}
	}
	w.Ints(l.marks()...)
	w.Ints(&l.memory, &l.progress, &l.calm, &l.streak, &l.block.streak, &l.surprises)
	w.Flag(&l.block.surprising)
}
