package throttle

import (
	"iter"
	"math/rand/v2"
	"slices"
)

const (
	// ticketLife is how long a ticket lasts unrefreshed.
	ticketLife = 2 * second
	// ticketGrace is how late for its turn a waiter may be, so that a killed
	// one keeps a free slot from others only briefly.
	ticketGrace = 250 * millisecond
	maxTickets  = 32
)

// A Ticket identifies a waiter from one request to the next.
type Ticket struct{ number uint64 }

func (t *Ticket) id() uint64 {
	if t == nil {
		return 0
	}
	return t.number
}

// NewTicket returns a ticket that no other waiter holds.
func NewTicket() *Ticket { return &Ticket{rand.Uint64() | 1} }

// A ticket is a waiter's place in line. It spends nothing.
type ticket struct {
	id          uint64
	due, lapses int64
	costs       []Cost
	rules       ruleSet
}

// wantedFirst yields the oldest ticket ahead of mine, with the counter of each
// window that its waiter has in common with this limiter.
func (l *Limiter) wantedFirst(r *root, mine *Ticket, now int64) iter.Seq2[*counter, *ticket] {
	return func(yield func(*counter, *ticket) bool) {
		for i := range r.tickets {
			t := &r.tickets[i]
			if t.id == mine.id() {
				return
			}
			matters := false
			for i := range r.counters {
				c := &r.counters[i]
				// An event now is forgotten by the time a distant turn comes.
				if t.lapses <= now || t.due > now+c.rule.span() || !t.rules.has(c.rule) ||
					!slices.ContainsFunc(l.own, func(own claim) bool { return own.rule.shape == c.rule.shape }) {
					continue
				}
				matters = true
				if !yield(c, t) {
					return
				}
			}
			if matters {
				return
			}
		}
	}
}

// checkTurn holds back a request that would leave no room for an earlier waiter.
func (l *Limiter) checkTurn(r *root, v *verdict, req *Request) {
	for c, t := range l.wantedFirst(r, req.Ticket, v.now) {
		cost, wanted := costIn(req.Costs, c.rule.window.Unit), costIn(t.costs, c.rule.window.Unit)
		if cost == 0 || wanted == 0 || c.rule.mode != Even && c.usedAt(v.now)+cost+wanted <= c.rule.count {
			continue
		}
		// A waiter that is due may go at any moment, so look again soon.
		soon := min(max(c.rule.period/c.rule.count/4, millisecond/10), 50*millisecond)
		v.hold(max(t.due, v.now+soon), 0, Turn, nil)
	}
}

// queue leaves, refreshes or takes back the request's ticket, and reports
// whether that changed anything.
func (l *Limiter) queue(r *root, req *Request, v *verdict) bool {
	r.tickets = slices.DeleteFunc(r.tickets, func(t ticket) bool { return t.lapses <= v.now && t.id != req.Ticket.id() })
	waits := !v.allowed() && !v.local && (v.cause == Spent || v.cause == Turn) && l.reserve == Reserve{}
	if !waits || req.Ticket == nil || !req.Deadline.IsZero() && v.decision(0).Misses(req.Deadline) {
		return r.leave(req.Ticket)
	}
	t := ticket{req.Ticket.id(), v.due, min(v.now+ticketLife, v.due+ticketGrace), slices.Clone(req.Costs), l.policy.own}
	switch i := slices.IndexFunc(r.tickets, func(t ticket) bool { return t.id == req.Ticket.id() }); {
	case i >= 0:
		r.tickets[i] = t
	case len(r.tickets) < maxTickets:
		r.tickets = append(r.tickets, t)
	default:
		return false
	}
	return true
}

func (r *root) leave(mine *Ticket) bool {
	before := len(r.tickets)
	r.tickets = slices.DeleteFunc(r.tickets, func(t ticket) bool { return t.id == mine.id() })
	return len(r.tickets) < before
}
