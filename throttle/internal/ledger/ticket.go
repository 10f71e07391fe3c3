package ledger

import (
	"cmp"
	"math"
	"slices"

	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// A ticket lasts ticketLife unrenewed, and ticketLifeEach more for each one
	// ahead of it, so that a long queue is not rewritten all the time.
	ticketLife     = 2 * meter.Second
	ticketLifeEach = 10 * meter.Millisecond
	// ticketGrace is how late for its turn a waiter may be. One that was killed
	// keeps a free slot from others no longer.
	ticketGrace = 500 * meter.Millisecond
	maxTickets  = 4096
	// ticketTick is the precision of a ticket's times, and numberTick that of its number.
	ticketTick, numberTick = 1 << 24, 1 << 10
)

// A ticket is a waiter's place in the queue. It spends nothing.
type ticket struct {
	// number orders waiters by their first refusal, and tells when that was. The
	// waiter keeps it, so one whose ticket has lapsed comes back in its old place.
	number int64
	// due is when its own limits allow it, and lapses when it is given up.
	due, lapses int64
	// local means that until due it waits for its own key or host.
	local bool
	wants *demand
}

// A demand is what waiters need room for. It never changes.
type demand struct {
	// A waiter that has no turn lists no rules.
	rules, keyRules []uint64
	key             uint64
	costs           []Cost
	about           description
}

// A description is what Status says of a waiter.
type description struct {
	holder, label, window string
	cause                 Cause
	reserve               bool
}

func (d *demand) equal(other *demand) bool {
	return d == other || d.key == other.key && d.about == other.about &&
		slices.Equal(d.rules, other.rules) && slices.Equal(d.keyRules, other.keyRules) && slices.Equal(d.costs, other.costs)
}

// findTicket returns the place of a ticket in the queue. Zero is behind all.
func (r *root) findTicket(number int64) (place int, found bool) {
	return slices.BinarySearchFunc(r.tickets, cmp.Or(number, math.MaxInt64), func(t ticket, n int64) int { return cmp.Compare(t.number, n) })
}

// leaveRoom holds back a request that would leave too little for earlier
// waiters, in their windows as well as its own: it is spent in all of them.
func (l *Ledger) leaveRoom(ask *Ask, most int64, v *Verdict) {
	place, _ := l.root.findTicket(ask.Ticket)
	for a := range l.accounts {
		for _, c := range a.counters {
			r := c.Rule()
			question := meter.Ask{Cost: ticksIn(r, ask.Costs), Limit: r.Capacity, Most: most}
			if r.Kind == meter.History || question.Cost == 0 || r.Kind == meter.Places && !ask.Open {
				continue
			}
			t := &term{Rule: r, perKey: a.perKey}
			question.Ahead = l.wanted(l.root.tickets[:place], t)
			if question.Ahead == 0 {
				continue
			}
			n, due := l.fit(t, question)
			rounds := 1 + question.Ahead/question.Limit
			switch {
			case n > 0:
				v.fits(n, a.perKey)
				continue
			case r.Kind == meter.Places:
				due = v.Now + placePoll*rounds
			case due == meter.Never || l.mayBeRefunded(t, 0):
				due = min(due, v.Now+refundPoll*rounds)
			}
			v.holdBack(due, r.Slack(), Turn, nil, a.perKey)
		}
	}
}

// wanted adds up what waiters need in a window.
func (l *Ledger) wanted(tickets []ticket, in *term) (sum int64) {
	now := l.at.Now
	// An event now is forgotten by the time a distant turn comes.
	horizon := now + max(in.Span(), Recheck)
	for _, t := range tickets {
		if t.lapses <= now || t.due > horizon {
			continue
		}
		if in.perKey && t.wants.key == l.key.hash && slices.Contains(t.wants.keyRules, in.ID) ||
			!in.perKey && (!t.local || t.due <= now) && slices.Contains(t.wants.rules, in.ID) {
			sum = min(sum+ticksIn(in.Rule, t.wants.costs), meter.MaxAmount)
		}
	}
	return sum
}

// keepTurn leaves, renews or takes back the request's ticket.
func (l *Ledger) keepTurn(c *Caller, b *binding, ask *Ask, v *Verdict) {
	r := &l.root
	switch {
	case v.Allowed() && ask.Peek:
		return // it stays, for the request that follows
	case v.Allowed() || v.Final || v.Firm-v.Now > max(ask.Patience, 0):
		l.Leave(ask.Ticket)
		ask.Ticket = 0
		return
	case ask.Ticket == 0 && v.Cause == Server && v.Due-v.Now <= Recheck:
		return // a server's pace is too short a wait to be worth the write
	case ask.Ticket == 0:
		// Numbers follow the clock, so that they stay in order if the record is lost. Add a
		// random offset, so that numbers from two machines rarely collide.
		ask.Ticket = max(r.lastTicket, v.Now/numberTick) + 1 + int64(ask.Random%numberTick)
	}
	place, listed := r.findTicket(ask.Ticket)
	lapses := min(v.Now+ticketLife+int64(place)*ticketLifeEach, v.Due+ticketGrace)
	// The times round so that a ticket is neither due late nor lapses early.
	t := ticket{ask.Ticket, v.ownDue &^ (ticketTick - 1), (lapses + ticketTick - 1) &^ (ticketTick - 1), v.Local, l.demandOf(c, b, ask, v)}
	if listed {
		old := &r.tickets[place]
		lasts := old.lapses > min(v.Due, v.Now+Recheck)+ticketGrace/2
		moved := max(old.due, v.Now) - v.ownDue
		if lasts && old.local == t.local && old.wants.equal(t.wants) && max(moved, -moved) < Recheck {
			return
		}
	}
	if place < maxTickets {
		l.record(&r.account, kindQueued, &queued{t, true})
	}
}

func (l *Ledger) demandOf(c *Caller, b *binding, ask *Ask, v *Verdict) *demand {
	d := &demand{costs: slices.Clone(ask.Costs), about: description{holder: l.Holder, cause: v.Cause, reserve: c.Reserve != Reserve{}}}
	if v.Window != nil {
		d.about.window = v.Window.String()
	}
	if l.key != nil {
		d.key, d.about.label = l.key.hash, l.labelOf(l.key)
	}
	// A caller that yields to others has no turn, and its ticket is only for Status to show.
	if d.about.reserve || v.Cause == Pressured || v.Cause == TooManyKeys {
		return d
	}
	for _, t := range b.terms {
		if t.perKey {
			d.keyRules = append(d.keyRules, t.ID)
		} else {
			d.rules = append(d.rules, t.ID)
		}
	}
	return d
}

// Leave takes back a ticket, so that others need not wait for it to lapse.
func (l *Ledger) Leave(number int64) {
	if _, listed := l.root.findTicket(number); listed {
		l.record(&l.root.account, kindLeft, &left{number})
	}
}

func (r *root) putTicket(t ticket, now int64) {
	r.dropTicket(t.number, now)
	if i := slices.IndexFunc(r.tickets, func(other ticket) bool { return other.wants.equal(t.wants) }); i >= 0 {
		t.wants = r.tickets[i].wants
	}
	place, _ := r.findTicket(t.number)
	r.tickets, r.lastTicket = slices.Insert(r.tickets, place, t), max(r.lastTicket, t.number)
	r.tickets = r.tickets[:min(len(r.tickets), maxTickets)]
}

// dropTicket clears lapsed tickets too.
func (r *root) dropTicket(number, now int64) {
	r.tickets = slices.DeleteFunc(r.tickets, func(t ticket) bool { return t.number == number || t.lapses <= now })
}

// ticketFields has each demand once, and each ticket in a few bytes.
func (r *root) ticketFields(w *wire.Wire) {
	var demands []*demand
	index := map[*demand]int{}
	for _, t := range r.tickets {
		if _, listed := index[t.wants]; !listed {
			index[t.wants], demands = len(demands), append(demands, t.wants)
		}
	}
	for i, d := range wire.List(w, &demands) {
		demands[i] = cmp.Or(d, &demand{})
		demands[i].fields(w, w.Version > 2)
	}
	var number int64
	base := r.last / ticketTick
	for t := range wire.Each(w, &r.tickets) {
		step, due, lapses := t.number-number, max(t.due/ticketTick-base, 0), t.lapses/ticketTick-base
		w.Ints(&step, &due, &lapses)
		w.Flag(&t.local)
		which := w.Small(index[t.wants], len(demands)-1)
		if which >= len(demands) {
			r.tickets = nil // the record is damaged
			return
		}
		number += step
		t.number, t.due, t.lapses, t.wants = number, (base+due)*ticketTick, (base+lapses)*ticketTick, demands[which]
	}
}

func (d *demand) fields(w *wire.Wire, described bool) {
	idFields(w, &d.rules)
	idFields(w, &d.keyRules)
	w.ID(&d.key)
	costFields(w, &d.costs)
	if a := &d.about; described {
		w.Text(&a.holder, &a.label, &a.window)
		wire.Enum(w, &a.cause, Reserved)
		w.Flag(&a.reserve)
	}
}

func idFields(w *wire.Wire, ids *[]uint64) {
	for id := range wire.Each(w, ids) {
		w.ID(id)
	}
}
