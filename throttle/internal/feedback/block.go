package feedback

const (
	// giveUpAfter is how long a server that has never passed a request, and
	// states no wait, is tried for.
	giveUpAfter = 15 * minute
	// giveUpAtLast is for one that has. It outlasts a daily quota.
	giveUpAtLast = 25 * hour
	// A stated wait is tested by one request after this long.
	longestOverload, longestRefusal = hour, day
	maxReason                       = 200
)

// A block is a run of refusals that no quota explains. It opens with the
// first, and closes when a request that was sent after that passes.
type block struct {
	// until is when the next request may go.
	until  int64
	reason string
	stated bool // the server chose until

	// firstAt and lastAt are the grants of the first and last refused request.
	// openedAt and refusedAt are when their answers came.
	firstAt, lastAt, openedAt, refusedAt int64
	// passedAt is the first grant after lastAt that passed, and passedBefore
	// counts the scope's requests that passed before it.
	passedAt, passedBefore int64
	// limited counts the refusals for rate, and streak all those since the last pass.
	limited, streak int64
	// heldAt is when the latest wait began, wait is its length, and probes
	// counts the waits.
	heldAt, wait, probes int64
	// crowd is the smallest that a refused request set out in.
	crowd int64
	// took is how long the latest refusal took to come.
	took int64
	// longest is the longest block that has closed.
	longest int64
}

func (b *block) open() bool { return b.openedAt != 0 }

// holdsBack reports whether the server seems to refuse everything. One refusal may be a stray.
func (b *block) holdsBack() bool {
	return b.open() && b.passedAt == 0 && (b.streak > 1 || b.heldAt != 0)
}

// probeTime is how long a request goes alone. One that is not refused by then has probably passed.
func (b *block) probeTime() int64 { return min(max(4*b.took, second), answerTime) }

func (b *block) shift(step int64) {
	shift(step, &b.until, &b.firstAt, &b.lastAt, &b.openedAt, &b.refusedAt, &b.passedAt, &b.heldAt)
}

func (s *server) checkBlock(v *Verdict, own, open bool) {
	b := &s.block
	if v.holdBack(b.until, margin) {
		v.Reason = b.reason
		switch lasted := b.refusedAt - b.firstAt; {
		case !b.holdsBack() || b.stated:
		case lasted >= giveUpAtLast:
			v.Final, v.Reason = true, because("every request has been refused for over a day", b.reason)
		case lasted >= giveUpAfter && !s.everPassed():
			v.Final, v.Reason = true, because("every request has been refused for 15 minutes", b.reason)
		}
	}
	if b.open() && own && b.crowd > 1 && !s.rate.learned() && s.places.limit == 0 {
		// Until more is known, no request sets out in a crowd like one that was refused.
		v.share(max(b.crowd-b.limited, 1) - s.running(v.now))
	}
	if b.holdsBack() && own && (open || s.host != "" || b.probes > 1) {
		v.share(1 - s.flights.count(max(b.heldAt+1, v.now-b.probeTime()), awaited, unreported))
	}
}

// because adds the server's own words to a cause.
func because(cause, words string) string {
	if words == "" {
		return cause
	}
	return cause + ": " + words
}

func (b *block) start(now int64, f flight) {
	b.firstAt, b.openedAt, b.crowd = f.at, now, f.crowd
}

// idle reports whether a late probe means that there was no demand. Work that
// was refused in bulk is more likely to have been held by its own spec.
func (b *block) idle() bool { return b.heldAt != 0 && b.limited-b.probes < 3 }

// refused returns for how long nobody had tried the server, which is no part of the block.
func (b *block) refused(now int64, a *Answer, f flight) (idle int64) {
	if b.idle() && f.at-b.until > second {
		idle = f.at - b.until
		b.firstAt += idle
	}
	b.firstAt, b.lastAt, b.crowd = min(b.firstAt, f.at), max(b.lastAt, f.at), min(b.crowd, f.crowd)
	b.refusedAt, b.took, b.reason = now, now-f.at, a.storedReason()
	if a.Outcome == Limited {
		b.limited++
	}
	if f.at >= b.passedAt {
		b.passedAt = 0
	}
	if b.heldAt == 0 && a.Wait > 0 {
		b.streak = max(b.streak, 2)
	}
	return idle
}

// backOff sets the wait before the next probe.
func (b *block) backOff(now int64, a *Answer, wait int64, everPassed bool) {
	switch {
	case a.Wait > 0:
		// The stated wait has proved too short once it has been refused twice.
		if wait = 0; b.probes > 1 && a.Wait < hour {
			wait = doubled(a.Wait, b.probes-1, min(max(minute, 8*a.Wait), hour))
		}
	case a.Outcome == Overloaded || !everPassed:
		wait = min(wait, minute)
	}
	b.wait = min(wait, longestRefusal/4)
	b.heldAt, b.probes, b.stated = now, b.probes+1, a.Wait > 0
	b.until = max(b.until, now+b.wait)
}

func (a *Answer) storedReason() string { return a.Reason[:min(len(a.Reason), maxReason)] }

// longestWait is how long what the answer says is obeyed before one request tests it.
func (a *Answer) longestWait() int64 {
	if a.Outcome == Overloaded || a.Outcome == Failed {
		return longestOverload
	}
	return longestRefusal
}

// obey waits as long as the server asks.
func (b *block) obey(now int64, a *Answer) {
	wait := min(a.Wait+margin, a.longestWait())
	if (a.Outcome == Passed || a.Outcome == Denied) && !a.hasEmptyQuota() {
		wait = min(wait, minute) // it may be meant for one resource, such as a page that is missing
	}
	b.until, b.stated = max(b.until, now+wait), true
	b.reason = a.storedReason()
}

// passed reports whether the request shows that the block is over.
func (b *block) passed(f flight, passedBefore int64) bool {
	if !b.open() {
		b.streak = 0
		return false
	}
	if f.at <= b.lastAt {
		return false
	}
	if b.streak = 0; b.passedAt == 0 {
		b.passedAt, b.passedBefore = f.at, passedBefore
		if b.idle() && f.at > b.until {
			b.passedAt = max(b.until, b.lastAt+1) // nobody may have tried for a while
		}
		if !b.stated {
			b.until = min(b.until, f.at)
		}
	}
	return f.at >= b.openedAt
}

func (b *block) close() {
	*b = block{until: b.until, reason: b.reason, refusedAt: b.refusedAt, longest: max(b.longest, b.passedAt-b.firstAt)}
}
