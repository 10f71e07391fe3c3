package feedback

import (
	"slices"

	"github.com/thr/thr/throttle/internal/learn"
)

// keepLimitFor is how long a learned limit outlives its last use. A weekly job finds it still there.
const keepLimitFor = 8 * day

// A server is the record of one host and credential, or of one key there.
type server struct {
	host, credential, key string
	// spoke means that it has refused a request or stated a limit. Until then
	// requests are only counted, and their answers are not reported.
	spoke bool
	// sent counts the scope's own requests, and missed those that did not pass.
	sent, missed    int64
	sentAt, heardAt int64
	// passedAt is the latest grant of a request that is known to have passed.
	passedAt int64
	// slowest is a fading maximum of the time that answers take.
	slowest int64
	// refusedKey is the key of the latest answer, if that was a refusal.
	refusedKey string
	// refusesWith is the Feedback.Sign, such as "403", of failures that have been shown to be refusals.
	refusesWith string

	flights flights
	quotas  []quota
	routes  []route
	hold    hold
	limit   learn.Limit
}

func matches(a, b string) bool { return a == b || a == "" || b == "" }

func (s *server) appliesTo(scope *Scope) bool {
	return matches(s.host, scope.Host) && matches(s.credential, scope.Credential) && (s.key == "" || s.key == scope.Key)
}

// owns reports whether answers in the scope are recorded here.
func (s *server) owns(scope *Scope) bool {
	return s.host == scope.Host && s.credential == scope.Credential && (s.key == "" || s.key == scope.Key)
}

func (s *server) activeAt() int64 { return max(s.sentAt, s.heardAt) }

func (s *server) mattersUntil() int64 {
	if !s.spoke {
		return s.activeAt() + day
	}
	until := max(s.heardAt, s.hold.until) + s.answerTime()
	for i := range s.quotas {
		until = max(until, s.quotas[i].mattersUntil())
	}
	switch {
	case s.limit.Known() || s.refusesWith != "":
		return max(until, s.activeAt()+keepLimitFor)
	case s.limit.Blocked():
		return until + 2*day
	case s.missed > 0:
		return until + hour // the next refusal is measured against the last
	}
	return until
}

func (s *server) shift(step int64) {
	shift(step, &s.sentAt, &s.heardAt, &s.passedAt, &s.hold.until, &s.hold.since)
	shift(step, s.limit.Instants()...)
	for i := range s.quotas {
		s.quotas[i].shift(step)
	}
	for i := range s.flights {
		shift(step, &s.flights[i].at)
	}
}

func (s *server) answerTime() int64 { return max(answerTime, 2*s.slowest) }

// running counts the scope's requests that hold a place at the server.
func (s *server) running(now int64) int64 {
	return s.flights.count(now-s.answerTime(), awaited, answered)
}

func (s *server) everPassed() bool {
	return s.passedAt != 0 || s.sent-s.missed > s.flights.count(0, awaited, unreported)
}

func (s *server) check(now int64, req *Request) Verdict {
	v := allow(now)
	own := s.owns(&req.Scope)
	v.informed = len(s.quotas) > 0 || s.limit.Known()
	s.checkHold(&v, own, req.Open)
	room, due := s.limit.Check(now)
	v.Room = min(v.Room, room)
	v.holdBack(due, 0)
	if own && (req.Open || req.Scope.Host != "") {
		if n := s.limit.Places(); n > 0 {
			v.admit(n - s.running(now))
		}
		if n := s.limit.Unanswered(now); n > 0 {
			v.admit(n - s.flights.count(now-slowAnswer, awaited))
		}
	}
	s.checkQuotas(&v, req, own)
	return v
}

func (s *server) spend(now int64, req *Request) {
	f := flight{at: now, route: req.Scope.Route, stage: foreign}
	if s.owns(&req.Scope) {
		s.assumePassed(now)
		s.count(now)
		f.number, f.stage = s.sent, unreported
		if req.Open {
			f.stage = awaited
		}
	} else if s.limit.Known() {
		s.limit.Sent(now)
	}
	if !s.spoke {
		return
	}
	s.spendQuotas(now, req, f.route)
	if f.stage != foreign || len(s.quotas) > 0 {
		s.flights.dropBefore(now - s.answerTime())
		f.crowd = s.running(now) + 1
		s.flights = append(s.flights, f)
	}
}

// count adds one of the scope's own requests.
func (s *server) count(now int64) {
	s.sent, s.sentAt = s.sent+1, now
	s.limit.Sent(now)
}

// assumePassed counts an unreported request as passed after probeTime.
func (s *server) assumePassed(now int64) {
	for _, f := range s.flights {
		if f.stage == unreported && f.at > s.passedAt && now-f.at >= s.hold.probeTime() {
			s.passed(now, f)
		}
	}
}

// blames reports whether a key's answer is about the whole host: a second key
// is refused in a row, or the host has shown a limit of its own before.
func (s *server) blames(a *Answer) bool {
	if !a.Outcome.refused() {
		if a.Outcome != Lost {
			s.refusedKey = ""
		}
		return false
	}
	second := s.refusedKey != "" && s.refusedKey != a.Scope.Key
	s.refusedKey = a.Scope.Key
	return second || a.Outcome == Overloaded || s.limit.Blocked() || s.limit.Known()
}

// observe takes in an answer. Unless blamed, a refusal or a wait is another record's to obey.
func (s *server) observe(now int64, a *Answer, blamed bool) (e Effect) {
	known := s.limit.Known()
	f, counted := s.land(now, a)
	if f.at > now+second {
		f.at = now // the clock has been set back since its grant
	}
	e.Spent, e.explained = s.observeQuotas(now, a, f)
	e.Span, s.heardAt = now-s.heardAt, now
	if counted {
		e.Spent--
	}
	if a.Mistaken {
		s.refusesWith = ""
		s.limit.Forget()
	}
	suspect := a.Sign != "" && a.Outcome != Limited
	missed := a.Outcome.refused() || a.Outcome == Lost || a.Outcome == Exhausted || suspect
	if missed {
		s.missed++
		s.flights.leave(f)
	}
	if suspect {
		s.limit.Suspect(f.at, f.crowd)
	}
	switch {
	case !missed:
		s.passed(now, f)
		s.slowest = max(s.slowest-s.slowest/16, now-f.at)
		e.Holds = s.limit.Places() > 0 && f.stage == awaited
	case a.Outcome.refused() && blamed && !e.explained:
		probeAt := s.limit.Refused(now, learn.Refusal{
			At: f.at, Crowd: f.crowd + s.flights.justAfter(f), Wait: min(a.Wait, a.longestWait()),
			Overloaded: a.Outcome == Overloaded, MayBeStray: a.Retried || s.showsRoom(now),
		})
		s.hold.refused(now, a, f, probeAt, s.everPassed())
		if !s.limit.Blocked() {
			s.hold.recovered()
		}
	case a.Outcome != Lost || suspect:
		s.limit.Withdraw(f.at)
	}
	if e.Holds {
		f.stage = answered
		s.flights.add(f)
	}
	if a.Proves != "" && s.key == "" {
		s.refusesWith = a.Proves
		s.limit.Convict(now)
	}
	if a.Wait > 0 && !e.explained && (blamed || s.key != "" && !a.Outcome.refused()) {
		s.hold.obey(now, a)
	}
	e.Found = !known && s.limit.Known()
	e.Changed = s.spoke || a.Receipt.Granted == 0 || suspect
	if !missed {
		return e
	}
	_, due := s.limit.Check(now)
	e.Refusal = Refusal{
		Granted: f.at, Heard: now, Stated: a.Wait, Until: max(s.hold.until, due),
		PassedAt: s.passedAt, Missed: s.missed, LongestBlock: s.limit.Memory(), Overloaded: a.Outcome == Overloaded,
		Crowded: s.limit.Crowded(f.crowd),
	}
	return e
}

// showsRoom reports whether the server seldom refuses, and has a trusted quota that did
// not explain this refusal. Such refusals come at any pace.
func (s *server) showsRoom(now int64) bool {
	const seldom = 8
	return s.missed*seldom < s.sent && slices.ContainsFunc(s.quotas, func(q quota) bool { return q.trusted && q.resetAt+answerTime > now })
}

// land takes the answered request out of flight, and reports whether the budget had counted it.
func (s *server) land(now int64, a *Answer) (f flight, counted bool) {
	route, granted := a.Scope.Route, a.Receipt.Granted
	wasQuiet := !s.spoke
	s.spoke = s.spoke || a.Speaks()
	s.adopt(a.Others, wasQuiet)
	if i := s.flights.find(granted, route); i >= 0 {
		f = s.flights[i]
		s.flights = slices.Delete(s.flights, i, i+1)
		return f, true
	}
	// It set out while the server was quiet, or from outside the budget.
	f = flight{at: granted, number: s.numberOf(a.Receipt), route: route, crowd: a.Crowd}
	if granted == 0 {
		f.at, f.stage = now, unreported
	}
	counted = granted != 0 || wasQuiet && s.sentAt > s.heardAt
	if !counted {
		s.count(now)
		f.number = s.sent
	} else if granted == 0 {
		f.at = s.sentAt
	}
	// What was granted since may be running in other processes.
	f.crowd = max(f.crowd, min(s.sent-f.number+1, maxFlights))
	return f, counted
}

func (s *server) numberOf(r Receipt) int64 {
	if s.key == "" && 0 < r.Number && r.Number <= s.sent {
		return r.Number
	}
	return s.sent
}

// adopt lists the caller's requests that set out while the server was quiet.
func (s *server) adopt(others []Open, wasQuiet bool) {
	for _, o := range others {
		if s.spoke && (wasQuiet || !o.receipt.Tracked) && (s.key == "" || s.key == o.key) {
			f := flight{at: o.receipt.Granted, number: s.numberOf(o.receipt), route: o.route, crowd: o.crowd}
			if o.answered {
				f.stage = answered
			}
			s.flights.add(f)
		}
	}
}

func (s *server) passed(now int64, f flight) {
	s.passedAt = max(s.passedAt, f.at)
	s.limit.Passed(now, f.at, f.crowd)
	if !s.limit.Blocked() {
		s.hold.recovered()
	}
}
