package throttle

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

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
	// ticketTick is the precision of a ticket's times.
	ticketTick = 1 << 24
)

// A Ticket keeps a waiter's turn from one request to the next. The zero value is ready.
type Ticket struct {
	// number orders waiters by their first refusal. The waiter keeps it, so one
	// whose ticket has lapsed comes back in its old place.
	number atomic.Int64
}

// A ticket is a waiter's place in the queue. It spends nothing.
type ticket struct {
	number int64
	// due is when its own limits allow it, and lapses when it is given up.
	due, lapses int64
	// local means that until due it waits for its own key or host.
	local bool
	wants *demand
}

// A demand is what waiters need room for. It never changes.
type demand struct {
	rules, keyRules []uint64
	key             uint64
	costs           []Cost
}

func keyHash(key string) uint64 { return xxhash.Sum64String(key) }

func (l *Limiter) demandOf(req *Request) *demand {
	d := &demand{costs: slices.Clone(req.Costs)}
	for _, c := range l.bound.checks {
		if c.perKey {
			d.keyRules, d.key = append(d.keyRules, c.rule.ID), keyHash(req.Key)
		} else {
			d.rules = append(d.rules, c.rule.ID)
		}
	}
	return d
}

func (d *demand) equal(other *demand) bool {
	return d == other || d.key == other.key && slices.Equal(d.rules, other.rules) && slices.Equal(d.keyRules, other.keyRules) && slices.Equal(d.costs, other.costs)
}

// ahead returns the tickets before the one of that number. Zero is behind all.
func (r *root) ahead(number int64) []ticket {
	i, _ := slices.BinarySearchFunc(r.tickets, cmp.Or(number, math.MaxInt64), func(t ticket, n int64) int { return cmp.Compare(t.number, n) })
	return r.tickets[:i]
}

func (t *Ticket) place() int64 {
	if t == nil {
		return 0
	}
	return t.number.Load()
}

// leaveRoom holds back a request that would leave too little for earlier
// waiters, in their windows as well as its own: it is spent in all of them.
func (l *Limiter) leaveRoom(s *view, req *Request, most int64, v *verdict) {
	ahead, key := s.root.ahead(req.Ticket.place()), keyHash(req.Key)
	for _, perKey := range [...]bool{false, true} {
		for i := range s.ledger(perKey) {
			c := &s.ledger(perKey)[i]
			ask := meter.Ask{Cost: costAt(c.Rule, req.Costs), Limit: c.Rule.Capacity, Most: most}
			if c.Rule.Kind == meter.History || ask.Cost == 0 || c.Rule.Kind == meter.Places && !req.Open {
				continue
			}
			if ask.Ahead = wanted(ahead, c.Rule, perKey, key, v.now); ask.Ahead == 0 {
				continue
			}
			n, due := c.Fit(v.now, ask)
			switch {
			case n > 0:
				v.fits(n, perKey)
				continue
			case c.Rule.Kind == meter.Places:
				due = v.now + placePoll*(1+ask.Ahead/ask.Limit)
			case due == meter.Never || len(s.root.open) > 0:
				due = min(due, v.now+refundPoll*(1+ask.Ahead/ask.Limit))
			}
			v.holdBack(due, c.Slack(), Turn, nil)
			v.local = v.local || perKey
		}
	}
}

// wanted adds up what waiters need in a rule.
func wanted(tickets []ticket, r *meter.Rule, perKey bool, key uint64, now int64) (sum int64) {
	// An event now is forgotten by the time a distant turn comes.
	horizon := now + max(r.Span(), int64(Recheck))
	for i := range tickets {
		t := &tickets[i]
		if t.lapses <= now || t.due > horizon {
			continue
		}
		if perKey && t.wants.key == key && slices.Contains(t.wants.keyRules, r.ID) ||
			!perKey && (!t.local || t.due <= now) && slices.Contains(t.wants.rules, r.ID) {
			sum = min(sum+costAt(r, t.wants.costs), meter.MaxAmount)
		}
	}
	return sum
}

// keepTurn leaves, renews or takes back the request's ticket, and reports
// whether that changed the record.
func (l *Limiter) keepTurn(s *view, req *Request, out *outcome) bool {
	r, v := s.root, &out.verdict
	out.ticket = req.Ticket.place()
	switch {
	case v.allowed() && out.peek:
		return false // it stays, for the Take that follows
	case v.allowed() || v.misses(req.Deadline):
		number := out.ticket
		out.ticket = 0
		return r.dropTicket(number, v.now)
	case !v.keepsTurn(out.ticket != 0) || l.reserve != Reserve{}:
		return r.dropTicket(out.ticket, v.now)
	case out.ticket == 0:
		// Numbers follow the clock, so that they stay in order if the record is lost.
		// Chance keeps apart those that two machines draw from the same copy of it.
		out.ticket = max(r.lastTicket, v.now>>10) + 1 + rand.Int64N(1<<10)
	}
	place := len(r.ahead(out.ticket))
	t := ticket{
		number: out.ticket, due: v.ownDue, local: v.local, wants: l.demandOf(req),
		lapses: min(v.now+ticketLife+int64(place)*ticketLifeEach, v.due+ticketGrace),
	}
	if place < len(r.tickets) && r.tickets[place].number == t.number {
		old := &r.tickets[place]
		lasts := old.lapses > min(v.due, v.now+int64(Recheck))+ticketGrace/2
		if lasts && old.local == t.local && old.wants.equal(t.wants) && time.Duration(max(old.due, v.now)-t.due).Abs() < Recheck {
			return false
		}
	}
	return r.putTicket(t, v.now)
}

func (r *root) putTicket(t ticket, now int64) bool {
	r.dropTicket(t.number, now)
	place := len(r.ahead(t.number))
	if place >= maxTickets {
		return false
	}
	if i := slices.IndexFunc(r.tickets, func(other ticket) bool { return other.wants.equal(t.wants) }); i >= 0 {
		t.wants = r.tickets[i].wants
	}
	r.tickets, r.lastTicket = slices.Insert(r.tickets[:min(len(r.tickets), maxTickets-1)], place, t), max(r.lastTicket, t.number)
	return true
}

// dropTicket clears lapsed tickets too, and reports whether the numbered one was there.
func (r *root) dropTicket(number, now int64) (found bool) {
	r.tickets = slices.DeleteFunc(r.tickets, func(t ticket) bool {
		found = found || t.number == number
		return t.number == number || t.lapses <= now
	})
	return found
}

// Leave takes back a waiter's ticket, so that others need not wait for it to lapse.
func (l *Limiter) Leave(ctx context.Context, t *Ticket) error {
	number := t.number.Swap(0)
	if number == 0 {
		return nil
	}
	return l.budget.update(ctx, access{deadline: time.Now()}, func(v *view) (change, error) {
		if v.root.dropTicket(number, v.at.Now) {
			v.note(&left{number})
			return changed, nil
		}
		return unchanged, nil
	})
}

// ticketFields passes each demand once, and each ticket in a few bytes.
func (r *root) ticketFields(w *wire.Wire) {
	var demands []*demand
	index := map[*demand]int{}
	for _, t := range r.tickets {
		if _, listed := index[t.wants]; !listed {
			index[t.wants], demands = len(demands), append(demands, t.wants)
		}
	}
	for i := range wire.List(w, &demands) {
		if w.Reading {
			demands[i] = &demand{}
		}
		demands[i].fields(w)
	}
	var number int64
	for i := range wire.List(w, &r.tickets) {
		t := &r.tickets[i]
		// Times round so that a ticket is neither due late nor lapses early.
		base := r.last / ticketTick
		step, due, lapses := t.number-number, max(t.due/ticketTick-base, 0), (t.lapses+ticketTick-1)/ticketTick-base
		w.Ints(&step, &due, &lapses)
		w.Flag(&t.local)
		which := w.Small(index[t.wants], len(demands)-1)
		if number += step; w.Reading && which < len(demands) {
			t.number, t.due, t.lapses, t.wants = number, (base+due)*ticketTick, (base+lapses)*ticketTick, demands[which]
		} else if w.Reading {
			r.tickets = nil
			return
		}
	}
}

func (d *demand) fields(w *wire.Wire) {
	for _, ids := range [...]*[]uint64{&d.rules, &d.keyRules} {
		for i := range wire.List(w, ids) {
			w.ID(&(*ids)[i])
		}
	}
	w.ID(&d.key)
	costFields(w, &d.costs)
}

func costFields(w *wire.Wire, costs *[]Cost) {
	for i := range wire.List(w, costs) {
		c := &(*costs)[i]
		w.Text(&c.Unit)
		w.Ints(&c.Amount, &c.Millionths)
	}
}
