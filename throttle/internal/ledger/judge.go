package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

const (
	// Recheck is the longest that a waiter sleeps before it asks again.
	Recheck = 500 * meter.Millisecond
	// These are how often a waiter looks again when room may come at any moment.
	placePoll  = 10 * meter.Millisecond
	refundPoll = 100 * meter.Millisecond
)

// An Ask is a request for a slot. Package throttle documents the fields that a Request has too.
type Ask struct {
	Key           string
	Costs         []Cost
	Scope         feedback.Scope
	Open, CanHold bool
	// Peek asks how many would fit, and spends nothing.
	Peek bool
	// Part is a further cost of work that is running. Only the windows of its units have a say.
	Part bool
	// Waits means that a refusal should keep its turn, unless the wait is longer than Patience.
	Waits    bool
	Patience int64
	// Ticket is the number of the turn that the request has, or zero. Decide updates it.
	Ticket int64
	// Random must be drawn afresh for a request that is Open or Waits, and kept if Decide is called again.
	Random uint64
	// Lock is set by Decide, if it takes one for a place. The caller frees it, unless it comes with a grant.
	Lock Lock
}

// A Cause is why a request was refused.
type Cause uint8

// The causes of a refusal. Their numbers are stored in tickets.
const (
	Spent Cause = iota + 1
	Paused
	Server
	Turn
	Pressured
	TooManyKeys
	Busy
	Reserved
)

// A Verdict says how many copies of a request may go, or else what holds it back.
// Package throttle documents the fields that a Decision has too.
type Verdict struct {
	// Due is when to ask again, and Firm is the same without slack.
	Now, Due, Firm       int64
	Room, LocalRoom      int64
	Cause                Cause
	Window               *spec.Window
	Origin               Origin
	Local, Routed, Final bool
	Reason               string
	Revision, Dropped    int64
	Grant                *Grant
	// StaleAfter, when a slot is taken, is how old it may be when a store hands it back.
	StaleAfter time.Duration

	// ownDue is Due as it would be if nobody were ahead, and a pause were ended now.
	ownDue int64
}

// Allowed reports whether the request may go.
func (v *Verdict) Allowed() bool { return v.Due <= v.Now }

// holdBack notes that cause holds the request back until due. t is the window that is full, if that is the cause.
func (v *Verdict) holdBack(due, slack int64, cause Cause, t *term, local bool) {
	if due <= v.Now {
		return
	}
	if due > v.Due && (cause != Turn || v.Cause == 0) {
		v.Cause, v.Window, v.Origin = cause, nil, Brought
		if t != nil {
			v.Window, v.Origin = &t.Window, t.origin
		}
	}
	v.Due, v.Firm, v.Local = max(v.Due, due), max(v.Firm, due-slack), v.Local || local
}

// fits notes that at most n copies fit: for the request's key and host, or in the budget as a whole.
func (v *Verdict) fits(n int64, local bool) {
	if local {
		v.LocalRoom = min(v.LocalRoom, n)
	} else {
		v.Room = min(v.Room, n)
	}
}

// judge is the decision: how many copies of a request may go, up to most. It looks at
// every window, and spends nothing. Callers and Status ask it alike.
func (l *Ledger) judge(c *Caller, b *binding, ask *Ask, most int64, v *Verdict) {
	r, now := &l.root, l.at.Now
	*v = Verdict{Now: now, Due: now, Firm: now, Room: most, LocalRoom: most, Revision: r.revision}
	for i := range b.terms {
		l.judgeWindow(&b.terms[i], ask, most, v)
	}
	if ask.Part {
		v.holdBack(r.pausedUntil, 0, Paused, nil, false)
		return
	}
	if l.key != nil && l.key.liveUntil <= now {
		due := r.liveKeys.due(now, c.MaxKeys)
		v.holdBack(due, 0, TooManyKeys, nil, true)
		v.Final = v.Final || due >= meter.MaxInstant
	}
	if l.meetsServers(ask) {
		l.judgeByServers(c, b, ask, v)
	}
	if c.YieldAt != OK {
		v.Room = 1 // each event may raise the pressure
		scope := ask.Scope
		scope.Key = ""
		for a := range l.accounts {
			if l.pressure(a, scope) >= c.YieldAt {
				v.holdBack(a.gauge.end, 0, Pressured, nil, a.perKey)
			}
		}
	}
	v.ownDue = v.Due
	v.holdBack(r.pausedUntil, 0, Paused, nil, false)
	if len(r.tickets) > 0 {
		l.leaveRoom(ask, most, v)
	}
}

// judgeWindow notes how much room a window has, or else when it will have some.
func (l *Ledger) judgeWindow(t *term, ask *Ask, most int64, v *Verdict) {
	cost := ticksIn(t.Rule, ask.Costs)
	// Work that reserves nothing may still cost something, so it waits for a debt to pass.
	if cost == 0 && (!ask.Open || l.used(t) <= t.Capacity) || ask.Part && t.Kind == meter.Places {
		return
	}
	n, due := l.fit(t, meter.Ask{Cost: max(cost, 1), Limit: t.room, Most: most})
	switch {
	case n > 0:
		v.fits(n, t.perKey)
	case t.Kind == meter.Places:
		v.holdBack(v.Now+placePoll, 0, Busy, t, t.perKey)
	case due > v.Now+refundPoll+t.Slack() && t.HasSlots() && l.mayBeRefunded(t, l.used(t)+cost-t.room):
		v.holdBack(v.Now+refundPoll, 0, Reserved, t, t.perKey)
	default:
		v.holdBack(due, t.Slack(), Spent, t, t.perKey)
		v.Final = v.Final || due == meter.Never
	}
}

// fit asks a window's counter, or for places the list of running work.
func (l *Ledger) fit(t *term, a meter.Ask) (n, due int64) {
	if t.Kind == meter.Places {
		return a.Fitting(l.running(t.perKey)), meter.Never
	}
	return l.counterOf(t).Fit(l.at.Now, a)
}

// used returns how much of a window is taken.
func (l *Ledger) used(t *term) int64 {
	if t.Kind == meter.Places {
		return l.running(t.perKey)
	}
	return l.counterOf(t).UsedAt(l.at.Now)
}

// meetsServers reports whether feedback has a say in the request.
func (l *Ledger) meetsServers(ask *Ask) bool {
	return !ask.Part && (ask.Open || ask.Scope.Host != "" || !l.root.servers.Empty())
}

func (l *Ledger) judgeByServers(c *Caller, b *binding, ask *Ask, v *Verdict) {
	request := serverRequest(c.scopeOf(ask), ask.Open, ask.Costs, c.Reserve)
	server := l.root.servers.Check(v.Now, &request)
	c.Contacts.Check(&server, &request.Scope, len(b.terms) == 0)
	v.fits(server.Room, true)
	v.holdBack(server.Due, server.Slack, Server, nil, server.Local)
	if server.Due > v.Now {
		v.Final, v.Routed, v.Reason = v.Final || server.Final, server.Routed, server.Reason
	}
}

func serverRequest(scope feedback.Scope, open bool, costs []Cost, reserve Reserve) feedback.Request {
	return feedback.Request{
		Scope: scope, Open: open, Reserve: reserve.of,
		Cost: func(unit string) int64 { return CostIn(costs, unit) },
	}
}

// scopeOf returns the request's scope, with its key.
func (c *Caller) scopeOf(ask *Ask) feedback.Scope {
	scope := ask.Scope
	if c.Keyed {
		scope.Key = KeyID(ask.Key)
	}
	return scope
}

// KeyID is what stores and scopes hold in place of a key.
func KeyID(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}
