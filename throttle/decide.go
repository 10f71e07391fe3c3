package throttle

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/thr/thr/throttle/internal/meter"
)

// These are how often a waiter looks again when room may come at any moment.
const (
	placePoll  = 10 * meter.Millisecond
	refundPoll = 100 * meter.Millisecond
)

// A verdict gathers how many copies of a request may go, or else all that holds it back.
type verdict struct {
	now int64
	// room is how many fit in the budget as a whole, and localRoom for this key and host.
	room, localRoom int64
	due             int64 // when to ask again
	firm            int64 // the same, without slack
	// ownDue is due as it would be if nobody were ahead, and a pause were ended now.
	ownDue int64
	check  *check // the window that is full, if that is the cause
	cause  Cause
	// local means that only this key or host is held back.
	local, routed, final bool
	reason               string
}

func (v *verdict) allowed() bool { return v.due <= v.now }

// keepsTurn reports whether a refused request should have a ticket. A server's
// pace is too short a wait to be worth the write.
func (v *verdict) keepsTurn(hasTicket bool) bool {
	if v.cause == Server {
		return hasTicket || v.due-v.now > int64(Recheck)
	}
	return v.cause != Pressured && v.cause != TooManyKeys
}

// holdBack notes that cause holds the request back until due, and reports whether
// that is still to come.
func (v *verdict) holdBack(due, slack int64, cause Cause, c *check) bool {
	if due <= v.now {
		return false
	}
	v.firm = max(v.firm, due-slack)
	if due > v.due && (cause != Turn || v.cause == 0) {
		v.cause, v.check = cause, c
	}
	v.due = max(v.due, due)
	return true
}

// fill writes the verdict into a zero Decision, which is too large to copy for every event.
func (v *verdict) fill(d *Decision) {
	if d.Allowed, d.At = v.allowed(), meter.Time(v.now); d.Allowed {
		d.Room, d.LocalRoom = v.room, v.localRoom
		return
	}
	d.Wait, d.Slack = time.Duration(min(v.due-v.now, meter.MaxSpan)), time.Duration(v.due-v.firm)
	d.Cause, d.Local, d.Routed, d.Final, d.Reason = v.cause, v.local, v.routed, v.final, v.reason
	if v.check != nil {
		d.Window, d.Origin = &v.check.rule.Window, v.check.origin
	}
}

func (v *verdict) misses(deadline time.Time) bool {
	var d Decision
	v.fill(&d)
	return d.Misses(deadline)
}

// judge is the decision: how many copies of req may go, up to most. It looks at
// every window, and spends nothing.
func (l *Limiter) judge(s *view, req *Request, most int64, v *verdict) {
	r, now := s.root, s.at.Now
	*v = verdict{}
	v.now, v.due, v.firm, v.room, v.localRoom = now, now, now, most, most
	if len(r.open) > 0 || l.bound.places != nil {
		s.countPlaces(req.Key)
	}
	for i := range l.bound.checks {
		own := &l.bound.checks[i]
		c, cost := &s.ledger(own.perKey)[l.counters[i]], costAt(own.rule, req.Costs)
		if most > 1 || !c.SurelyFits(cost, own.limit) {
			v.ask(s, req, own, c, meter.Ask{Cost: cost, Limit: own.limit, Most: most})
		}
	}
	if k := s.key; k != nil && k.liveUntil <= now && v.holdBack(r.keys.due(now, l.maxKeys), 0, TooManyKeys, nil) {
		v.local, v.final = true, v.final || v.due >= meter.MaxInstant
	}
	if req.meetsServers(r) {
		server := l.serverVerdict(r, now, l.scoped(req))
		if v.fits(server.Room, true); v.holdBack(server.Due, server.Slack, Server, nil) {
			v.local, v.final = v.local || server.Local, v.final || server.Final
			v.routed, v.reason = server.Routed, server.Reason
		}
	}
	if l.yieldAt != OK {
		v.room = 1 // each event may raise the pressure
		s.checkPressure(v, req.Scope, l.yieldAt)
	}
	v.ownDue = v.due
	if v.holdBack(r.pausedUntil, 0, Paused, nil); len(r.tickets) > 0 {
		l.leaveRoom(s, req, most, v)
	}
}

func (v *verdict) fits(n int64, local bool) {
	if local {
		v.localRoom = min(v.localRoom, n)
	} else {
		v.room = min(v.room, n)
	}
}

// ask notes how much room a window has, or else when it will have some.
func (v *verdict) ask(s *view, req *Request, own *check, c *meter.Counter, a meter.Ask) {
	if a.Cost == 0 {
		// Work that reserves nothing may still cost something, so it waits for a debt to pass.
		if a.Cost = 1; !req.Open || c.UsedAt(v.now) <= own.rule.Capacity {
			return
		}
	}
	n, due := c.Fit(v.now, a)
	if n > 0 {
		v.fits(n, own.perKey)
		return
	}
	cause, slack := Spent, c.Slack()
	switch {
	case own.rule.Kind == meter.Places:
		cause, due = Busy, v.now+placePoll
	case due > v.now+refundPoll+slack && len(s.root.open) > 0 && own.rule.HasSlots() &&
		c.UsedAt(v.now)-s.root.refundable(own, req.Key)+costAt(own.rule, req.Costs) <= own.limit:
		cause, due, slack = Reserved, v.now+refundPoll, 0
	case due == meter.Never:
		v.final = true
	}
	v.holdBack(due, slack, cause, own)
	v.local = v.local || own.perKey
}

// meetsServers reports whether feedback has a say in the request.
func (req *Request) meetsServers(r *root) bool {
	return req.Open || req.Scope.Host != "" || !r.servers.Empty()
}

// scoped returns req with its key in its scope.
func (l *Limiter) scoped(req *Request) *Request {
	copied := *req
	if l.keyed {
		copied.Scope.Key = storedKey(req.Key)
	}
	return &copied
}

// storedKey is what stores and scopes hold in place of a key.
func storedKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}

// spend counts an event in every listed rule, whoever brought it.
func (s *view) spend(costs []Cost) {
	spendIn(s.root.counters, s.at, costs)
	if s.key != nil {
		spendIn(s.key.counters, s.at, costs)
		s.keepKeyLive()
	}
}

func spendIn(g meter.Ledger, at meter.Moment, costs []Cost) {
	for i := range g {
		g[i].Spend(at, costAt(g[i].Rule, costs))
	}
}

func (s *view) keepKeyLive() {
	if k, idleAt := s.key, s.key.counters.IdleAt(); idleAt > max(k.liveUntil, s.at.Now) {
		k.liveUntil = s.root.keys.move(k.liveUntil, idleAt, s.at.Now)
	}
}
