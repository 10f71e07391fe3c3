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
	// A request counts among the passes from when it is sent, unless it is then refused or withdrawn.
	passes, refusals history
	// suspects failed in a way that may be a refusal.
	suspects history
	block    block
	// rules are those that are obeyed: none, one, or two with the shorter first.
	rules []rule

	// startedAt is when work began after the last rest.
	startedAt int64
	// resumedAt is when work went on after a wait, or after a block that no rule foresaw.
	resumedAt int64
	// passedAt is when the latest confirmed pass was sent, and recoveredAt is the same for the pass that ended the last block.
	passedAt, recoveredAt int64
	// surprisedAt is the end of the latest block that no test brought, and changedAt is when the rate last changed.
	surprisedAt, changedAt int64
	// memory is how long the server is known to remember a request.
	memory int64

	// untested counts the requests since the rules were set or tested. When it reaches testAfter, a test is due.
	untested, testAfter int64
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

// Passed confirms the request that was sent at the instant at. crowd is how many were running then.
func (l *Limit) Passed(now, at, crowd int64) {
	l.passedAt = max(l.passedAt, at)
	if i := l.passes.after(at) - 1; i >= 0 {
		l.passes[i].crowd = crowd
	}
	switch {
	case l.Blocked():
		if l.block.endsWith(at) {
			l.endBlock(now)
		}
	case at == l.testedAt || l.AtOnce() > 0 && crowd > l.loosen(l.longest()).count:
		l.testPassed(at)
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

// Convict counts the suspects as refusals, and learns from them.
func (l *Limit) Convict(now int64) {
	if len(l.suspects) == 0 {
		return
	}
	for _, p := range l.suspects {
		l.refusals.add(p, 1, nil)
	}
	l.block = block{first: l.suspects[0].at, last: l.suspects.latest(), surprising: true}
	l.suspects = nil
	l.endBlock(now)
}

// Forget drops the limit, and the refusals that it was learned from.
func (l *Limit) Forget() {
	*l = Limit{passes: l.passes, startedAt: l.startedAt, resumedAt: l.passes.latest(), passedAt: l.passedAt}
}

// Guess returns a limit like l's for another caller of the same server, who has sent nothing yet.
func (l *Limit) Guess() Limit {
	return Limit{rules: slices.Clone(l.rules), memory: l.memory, testAfter: enough}
}

// AtRate returns a limit of places requests at once or, if that is zero, of rate requests a second.
func AtRate(rate float64, places int64) Limit {
	switch {
	case places > 0:
		return Limit{rules: []rule{{kind: atOnce, count: places, period: second}}, testAfter: enough}
	case rate > 0:
		gap := max(int64(min(float64(second)/rate, float64(day))), 1)
		return Limit{rules: []rule{{kind: even, count: 1, period: gap}}, memory: gap, testAfter: enough}
	}
	return Limit{}
}

// dates returns the instants outside the histories.
func (l *Limit) dates() []*int64 {
	all := []*int64{
		&l.startedAt, &l.resumedAt, &l.passedAt, &l.recoveredAt, &l.surprisedAt, &l.changedAt, &l.testedAt,
		&l.block.first, &l.block.last, &l.block.statedEnd,
	}
	for i := range l.rules {
		all = append(all, &l.rules[i].mark)
	}
	return all
}

// Instants returns every instant that the limit holds, for a caller to move when the clock is set back.
func (l *Limit) Instants() []*int64 {
	all := l.dates()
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
	for r := range wire.Each(w, &l.rules) {
		wire.Enum(w, &r.kind, atOnce)
		w.Ints(&r.count, &r.period)
		if r.count <= 0 || r.period <= 0 || r.period > day {
			w.Fail()
		}
	}
	w.Ints(l.dates()...)
	w.Ints(&l.memory, &l.untested, &l.testAfter, &l.streak, &l.block.streak, &l.surprises)
	w.Flag(&l.block.surprising)
}
