package feedback

import "slices"

// memory is how long a learned limit outlives its last use. A weekly job finds it still there.
const memory = 8 * day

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

	flights flights
	quotas  []quota
	routes  []route
	block   block
	rate    rate
	places  places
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
	until := max(s.heardAt, s.block.until) + s.answerTime()
	for i := range s.quotas {
		until = max(until, s.quotas[i].mattersUntil())
	}
	switch {
	case s.rate.learned() || s.places.limit > 0:
		until = max(until, s.activeAt()+memory)
	case s.block.open():
		until = max(until, max(s.block.refusedAt, s.block.until)+2*day)
	case s.block.refusedAt != 0:
		// The next refusal is measured against this one.
		until = max(until, max(s.block.refusedAt, s.block.until)+hour+2*s.block.longest)
	}
	return until
}

func (s *server) shift(step int64) {
	shift(step, &s.sentAt, &s.heardAt, &s.passedAt, &s.places.changedAt)
	s.block.shift(step)
	s.rate.shift(step)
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
	v.informed = len(s.quotas) > 0 || s.rate.learned() && !s.rate.burst.unconfirmed || s.places.limit > 0
	s.checkBlock(&v, own, req.Open)
	s.rate.check(&v)
	if s.places.limit > 0 && own && (req.Open || req.Scope.Host != "") {
		v.share(s.places.limit - s.running(now))
	}
	s.checkQuotas(&v, req, own)
	return v
}

func (s *server) spend(now int64, req *Request) {
	f := flight{at: now, route: req.Scope.Route, stage: foreign}
	if s.owns(&req.Scope) {
		s.assumePassed(now)
		s.rate.count(now, s.activeAt(), s.sent-s.missed, s.block.open())
		s.sent, s.sentAt = s.sent+1, now
		if f.number, f.stage = s.sent, unreported; req.Open {
			f.stage = awaited
		}
	}
	if !s.spoke {
		return
	}
	s.rate.spend(now, s.block.open())
	s.spendQuotas(now, req, f.route)
	if f.stage != foreign || len(s.quotas) > 0 {
		s.flights.dropBefore(now - s.answerTime())
		f.crowd = s.running(now) + 1
		s.flights = append(s.flights, f)
	}
}

// assumePassed takes no news for good news from callers that need not report.
func (s *server) assumePassed(now int64) {
	if !s.block.open() {
		return
	}
	for _, f := range s.flights {
		if f.stage == unreported && f.at > s.block.refusedAt && now-f.at >= s.block.probeTime() {
			s.passed(now, f)
			return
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
	return second || a.Outcome == Overloaded || s.block.open() || s.rate.learned()
}

// observe takes in an answer. Unless blamed, a refusal or a wait is another record's to obey.
func (s *server) observe(now int64, a *Answer, blamed bool) (e Effect) {
	f, counted := s.land(now, a)
	e.Spent, e.explained = s.observeQuotas(now, a, f)
	if e.Span, s.heardAt = now-s.heardAt, now; counted {
		e.Spent--
	}
	lost := a.Outcome == Lost || a.Outcome == Exhausted
	if a.Outcome.refused() || lost {
		s.missed++
	}
	switch {
	case lost:
	case !s.spoke:
		s.passedAt = max(s.passedAt, f.at)
	case !a.Outcome.refused():
		s.slowest = max(s.slowest-s.slowest/16, now-f.at)
		s.passed(now, f)
		if e.Holds = s.places.limit > 0 && f.stage == awaited; e.Holds {
			f.stage = answered
			s.flights.add(f)
		}
	case blamed && !e.explained:
		s.refused(now, a, f)
	}
	if a.Wait > 0 && !e.explained && (blamed || s.key != "" && !a.Outcome.refused()) {
		s.block.obey(now, a)
	}
	e.Changed = s.spoke || a.Receipt.Granted == 0
	e.Refusal = Refusal{
		Granted: f.at, Heard: now, Stated: a.Wait, Until: max(s.block.until, s.rate.next),
		PassedAt: s.passedAt, Missed: s.missed, LongestBlock: s.block.longest, Overloaded: a.Outcome == Overloaded,
	}
	return e
}

// land takes the answered request out of flight, and reports whether the budget had counted it.
func (s *server) land(now int64, a *Answer) (f flight, counted bool) {
	route, granted := a.Scope.Route, a.Receipt.Granted
	wasQuiet := !s.spoke
	s.spoke = s.spoke || a.Speaks()
	crowd := s.adopt(a.Others, wasQuiet) + 1
	if i := s.flights.find(granted, route); i >= 0 {
		f = s.flights[i]
		s.flights = slices.Delete(s.flights, i, i+1)
		return f, true
	}
	// It set out while the server was quiet, or from outside the budget.
	f = flight{at: granted, number: s.numberOf(a.Receipt), route: route, crowd: crowd}
	if granted == 0 {
		f.at, f.stage = now, unreported
	}
	if counted = granted != 0 || wasQuiet && s.sentAt > s.heardAt; !counted {
		s.rate.count(now, s.activeAt(), s.sent-s.missed, s.block.open())
		s.sent, s.sentAt = s.sent+1, now
		f.number = s.sent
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
// It returns how many the caller has open.
func (s *server) adopt(others []Open, wasQuiet bool) (n int64) {
	others = slices.DeleteFunc(slices.Clone(others), func(o Open) bool { return s.key != "" && s.key != o.key })
	for _, o := range others {
		if s.spoke && (wasQuiet || !o.receipt.Tracked) {
			f := flight{at: o.receipt.Granted, number: s.numberOf(o.receipt), route: o.route, crowd: int64(len(others)) + 1}
			if o.answered {
				f.stage = answered
			}
			s.flights.add(f)
		}
	}
	return int64(len(others))
}

func (s *server) passed(now int64, f flight) {
	s.passedAt = max(s.passedAt, f.at)
	s.places.passed(now, f)
	b := &s.block
	if !b.passed(f, f.number-1-s.missed) {
		return
	}
	informed := slices.ContainsFunc(s.quotas, func(q quota) bool { return q.trusted && q.resetAt+answerTime > now })
	if b.limited > 0 && s.places.limit == 0 && (!informed || !s.rate.cycle.isNoise(b)) {
		first := !s.rate.learned()
		s.rate.learn(b)
		if s.places.suspect(now, b, s.rate.cycle.passed, first) {
			s.rate = rate{}
		}
	}
	s.rate.resume(now, b)
	b.close()
}

func (s *server) refused(now int64, a *Answer, f flight) {
	b, r := &s.block, &s.rate
	if a.Outcome == Limited && s.places.limit > 0 {
		if passing := s.places.refused(now, f, b); passing > 0 {
			r.limit = passing / seconds(max(s.slowest, millisecond))
			r.cycle.reached = max(r.cycle.reached, r.limit)
		}
	}
	if !b.open() {
		// A request that set out before the last correction says little about the present rate.
		if b.streak++; f.at <= r.cycle.changedAt && b.streak < 2 && a.Wait <= 0 {
			r.cost++
			return
		}
		b.start(now, f)
		r.interrupt(now, f, f.number-s.missed)
	} else if f.at >= b.passedAt {
		b.streak++
	}
	r.refused(now, f)
	r.cycle.start += b.refused(now, a, f)
	// With nothing passed lately to measure it against, even one refusal brings a wait.
	if r.cycle.passed == 0 && !r.learned() {
		b.streak = max(b.streak, 2)
	}
	if b.holdsBack() && (f.at > b.heldAt || b.heldAt == 0) {
		b.backOff(now, a, r.wait(now, b.firstAt), s.everPassed())
	}
}
