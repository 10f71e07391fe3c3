package throttle

import (
	"math"
	"time"
)

// A claim is one of a limiter's own rules.
type claim struct {
	rule  *rule
	limit int64 // the count, less the reserve
	index int   // of its counter
}

// A verdict gathers everything that holds a request back.
type verdict struct {
	now          int64
	due          int64 // when to ask again
	firm         int64 // the same, without slack
	rule         *rule
	cause        Cause
	local, final bool
	reason       string
}

func (v *verdict) allowed() bool { return v.due <= v.now }

// hold notes that cause holds the request back until due, and reports whether
// that is still to come.
func (v *verdict) hold(due, slack int64, cause Cause, r *rule) bool {
	if due <= v.now {
		return false
	}
	v.firm = max(v.firm, due-slack)
	if due > v.due {
		v.due, v.cause, v.rule = due, cause, r
	}
	return true
}

func (v *verdict) check(g *ledger, claims []claim, costs []Cost) (held bool) {
	for i := range claims {
		own := &claims[i]
		cost := costIn(costs, own.rule.window.Unit)
		if cost == 0 {
			continue
		}
		c := &g.counters[own.index]
		if due := c.due(v.now, cost, own.limit); due > v.now {
			held = v.hold(due, c.slack(), Spent, own.rule)
		}
	}
	return held
}

func (v *verdict) decision(revision int64) Decision {
	d := Decision{Allowed: v.allowed(), At: timeOf(v.now), Revision: revision}
	if d.Allowed {
		return d
	}
	d.Wait, d.Slack = time.Duration(v.due-v.now), time.Duration(v.due-v.firm)
	d.Cause, d.Local, d.Final, d.Reason = v.cause, v.local, v.final, v.reason
	if v.rule != nil {
		d.Window = &v.rule.window
	}
	return d
}

// judge is the decision: it looks at every window, and spends nothing.
func (l *Limiter) judge(s *view, req *Request, v *verdict) {
	r, now := s.root, s.at.now
	*v = verdict{now: now, due: now, firm: now}
	v.check(&r.ledger, l.own, req.Costs)
	v.hold(r.pausedUntil, 0, Paused, nil)
	if k := s.key; k != nil {
		v.local = v.check(&k.ledger, l.keyOwn, req.Costs)
		if k.liveUntil <= now && v.hold(r.census.due(now, l.maxKeys), 0, Crowded, nil) {
			v.local = true
		}
	}
	if !r.servers.Empty() || req.Open || req.Scope.Host != "" {
		if server := r.serverVerdict(now, req, l.reserve); v.hold(server.Due, server.Slack, Server, nil) {
			v.local, v.final, v.reason = v.local || server.Local, server.Final, server.Reason
		}
	}
	if l.yieldAt != OK {
		s.checkPressure(v, req.Scope.Host, l.yieldAt)
	}
	if len(r.tickets) > 0 && v.allowed() {
		l.checkTurn(r, v, req)
	}
}

// charge spends an allowed request in every listed window, whoever brought it.
func (l *Limiter) charge(s *view, req *Request) {
	r, now := s.root, s.at.now
	if now >= r.gauge.end {
		r.gauge.roll(now, s.pace(""), &r.policy.pressure)
	}
	r.gauge.spent += costIn(req.Costs, l.paceUnit)
	r.spend(s.at, req.Costs)
	if !r.servers.Empty() || req.Open || req.Scope.Host != "" {
		s.receipt = r.spendAtServers(now, req)
	}
	k := s.key
	if k == nil {
		return
	}
	if l.keyPressure {
		k.gauge.roll(now, s.keyPace(), &r.policy.pressure)
		k.gauge.spent += costIn(req.Costs, l.keyPaceUnit)
	}
	k.spend(s.at, req.Costs)
	if idleAt := k.idleAt(); idleAt > max(k.liveUntil, now) {
		k.liveUntil = r.census.move(k.liveUntil, idleAt, now)
	}
}

// room returns how many copies of an allowed request fit at once.
func (l *Limiter) room(s *view, req *Request) (all, local int64) {
	r, now := s.root, s.at.now
	all, local = roomIn(&r.ledger, l.own, req.Costs, now), r.serverVerdict(now, req, l.reserve).Room
	if s.key != nil {
		local = min(local, roomIn(&s.key.ledger, l.keyOwn, req.Costs, now))
	}
	for c, t := range l.wantedFirst(r, req.Ticket, now) {
		if cost := costIn(req.Costs, c.rule.window.Unit); cost > 0 {
			all = min(all, c.room(now, cost, c.rule.count-costIn(t.costs, c.rule.window.Unit)))
		}
	}
	if l.yieldAt != OK {
		all = 1 // each event may raise the pressure
	}
	return all, local
}

func roomIn(g *ledger, claims []claim, costs []Cost, now int64) int64 {
	room := int64(math.MaxInt64)
	for _, own := range claims {
		if cost := costIn(costs, own.rule.window.Unit); cost > 0 {
			room = min(room, g.counters[own.index].room(now, cost, own.limit))
		}
	}
	return room
}
