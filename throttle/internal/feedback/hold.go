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

// A hold is a wait that a server asked for, or that its refusals brought.
type hold struct {
	// until is when the next request may go.
	until  int64
	reason string
	stated bool // the server chose until
	// since is when the first refusal came, or the latest probe was refused. took is how long the latest refusal took.
	since, took int64
	// probes counts the requests that have gone alone and been refused since the last pass.
	probes int64
}

// probeTime is how long a request goes alone. One that is not refused by then has probably passed.
func (h *hold) probeTime() int64 { return min(max(4*h.took, second), answerTime) }

func (s *server) checkHold(v *Verdict, own, open bool) {
	h := &s.hold
	if v.holdBack(h.until, margin) {
		v.Reason = h.reason
		switch lasted := s.limit.BlockedFor(); {
		case h.stated:
		case lasted >= giveUpAtLast:
			v.Final, v.Reason = true, because("every request has been refused for over a day", h.reason)
		case lasted >= giveUpAfter && !s.everPassed():
			v.Final, v.Reason = true, because("every request has been refused for 15 minutes", h.reason)
		}
	}
	if s.limit.Probing() && own && (open || s.host != "" || h.probes > 0) {
		v.admit(1 - s.flights.count(max(h.since, v.now-h.probeTime()), awaited, unreported))
	}
}

// because adds the server's own words to a cause.
func because(cause, words string) string {
	if words == "" {
		return cause
	}
	return cause + ": " + words
}

// refused sets the wait before the next probe. The learner proposes probeAt.
func (h *hold) refused(now int64, a *Answer, f flight, probeAt int64, everPassed bool) {
	if h.since != 0 && f.at >= h.since {
		h.probes++
	}
	if f.at >= h.since {
		h.since = now
	}
	longest := longestRefusal / 4 // so that a daily quota is probed a few times
	switch {
	case a.Wait > 0:
		// The stated wait has proved too short once it has been refused twice.
		probeAt = now
		if h.probes > 1 && a.Wait < hour {
			probeAt += doubled(a.Wait, h.probes-1, min(max(minute, 8*a.Wait), hour))
		}
	case a.Outcome == Overloaded || !everPassed:
		longest = minute
	}
	if !h.stated || h.until <= now {
		h.until, h.stated = min(probeAt, now+longest), false
	}
	h.took, h.reason = now-f.at, a.storedReason()
}

// recovered ends a wait that the server did not ask for.
func (h *hold) recovered() {
	h.since, h.probes = 0, 0
	if !h.stated {
		h.until = 0
	}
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
func (h *hold) obey(now int64, a *Answer) {
	wait := min(a.Wait+margin, a.longestWait())
	if (a.Outcome == Passed || a.Outcome == Denied) && !a.hasEmptyQuota() {
		wait = min(wait, minute) // it may be meant for one resource, such as a page that is missing
	}
	h.until, h.stated, h.reason = max(h.until, now+wait), true, a.storedReason()
}
