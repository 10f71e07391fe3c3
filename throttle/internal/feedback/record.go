package feedback

import (
	"github.com/thr/thr/throttle/internal/wire"
)

// Fields reads or writes the state. docs/formats.md describes the layout.
func (st *State) Fields(w *wire.Wire) {
	for i := range wire.List(w, &st.servers) {
		if s := &st.servers[i]; w.Reading && w.Version == 1 {
			s.readVersion1(w)
		} else {
			s.fields(w)
		}
	}
}

func (s *server) fields(w *wire.Wire) {
	w.Text(&s.host, &s.credential, &s.key)
	c := &s.rate.cycle
	w.Ints(&s.sent, &s.missed, &s.sentAt, &s.heardAt, &s.passedAt, &c.start, &c.passedBefore)
	c.recent.fields(w)
	if w.Flag(&s.spoke); !s.spoke {
		if w.Reading {
			// The record that was read before may have left the rest behind.
			s.slowest, s.refusedKey, s.flights, s.quotas, s.routes = 0, "", nil, nil, nil
			s.block, s.places = block{}, places{}
			s.rate = rate{cycle: cycle{start: c.start, passedBefore: c.passedBefore, recent: c.recent}}
		}
		return
	}
	w.Ints(&s.slowest)
	w.Text(&s.refusedKey)
	s.block.fields(w)
	s.rate.fields(w)
	p := &s.places
	w.Ints(&p.limit, &p.proven, &p.progress, &p.failures, &p.doubts, &p.changedAt)
	for i := range wire.List(w, &s.quotas) {
		s.quotas[i].fields(w)
	}
	for i := range wire.List(w, &s.routes) {
		w.Ints(&s.routes[i].id, &s.routes[i].quotas)
	}
	var last flight
	for i := range wire.List(w, &s.flights) {
		f := &s.flights[i]
		later, further := f.at-last.at, f.number-last.number
		w.Ints(&later, &further, &f.route, &f.crowd, (*int64)(&f.stage))
		f.at, f.number = last.at+later, last.number+further
		last = *f
	}
}

func (t *tally) fields(w *wire.Wire) {
	w.Ints(&t.latest)
	for i := range t.counts {
		w.Ints(&t.counts[i])
	}
}

func (b *block) fields(w *wire.Wire) {
	w.Ints(&b.until, &b.firstAt, &b.lastAt, &b.openedAt, &b.refusedAt, &b.passedAt, &b.passedBefore,
		&b.limited, &b.streak, &b.heldAt, &b.wait, &b.probes, &b.took, &b.longest, &b.crowd)
	w.Text(&b.reason)
	w.Flag(&b.stated)
}

func (r *rate) fields(w *wire.Wire) {
	c, b := &r.cycle, &r.burst
	w.Ints(&r.next, &r.progress, &r.watching, &c.passed, &c.changedAt, &c.dense, &b.size, &b.blocked, &b.since, &b.endedAt, &b.free, &b.freeAt)
	floats(w, &r.limit, &r.sure, &r.cost, &r.depth, &r.former, &c.reached, &c.floor, &c.doubt, &c.lastSecond, &b.rate)
	flags(w, &r.first, &c.strays, &b.unconfirmed)
}

func (q *quota) fields(w *wire.Wire) {
	b, win := &q.bucket, &q.window
	w.Text(&q.name, &q.unit)
	w.Ints(&q.limit, &q.remaining, &q.at, &q.number, &q.resetAt, &q.span, &q.until, &q.refusals, &q.surprises, &q.testAfter, &q.testedAt,
		(*int64)(&b.kind), &b.used, &b.reset,
		&win.next, &win.period, &win.longest, &win.lead, &win.referenceAt, &win.referenceNumber, &win.referenceUsed, &win.heldAt)
	floats(w, &q.owed, &q.headroom, &q.fell, &q.requests, &b.rate)
	flags(w, &q.routed, &q.trusted, &q.resets, &win.spent, &win.paced)
}

func floats(w *wire.Wire, fields ...*float64) {
	for _, field := range fields {
		w.Float(field)
	}
}

func flags(w *wire.Wire, fields ...*bool) {
	for _, field := range fields {
		w.Flag(field)
	}
}

// readVersion1 reads a host of the first format, whose feedback holds for any
// credential and route. A key of thr exec was stored as a host: callers with no
// host obey those too, so its wait is kept.
func (s *server) readVersion1(w *wire.Wire) {
	*s = server{spoke: true}
	var refusals, refusedAt int64
	w.Text(&s.host)
	w.Ints(&s.heardAt, &s.block.until, &refusals, &refusedAt)
	for i := range wire.List(w, &s.quotas) {
		q := &s.quotas[i]
		w.Text(&q.name, &q.unit)
		w.Ints(&q.limit, &q.remaining, &q.resetAt, &q.span)
		w.Flag(&q.resets)
		q.at, q.trusted = s.heardAt, true
	}
	for i := range wire.List(w, &s.flights) {
		w.Ints(&s.flights[i].at)
		s.flights[i].stage = foreign
	}
	for i := range s.quotas {
		if q := &s.quotas[i]; q.unit == "" {
			q.owed = float64(len(s.flights))
		}
	}
}

// Fields reads or writes the scope.
func (s *Scope) Fields(w *wire.Wire) {
	w.Text(&s.Host, &s.Credential, &s.Key)
	w.Ints(&s.Route)
}

// Fields reads or writes what State needs of the receipt.
func (r *Receipt) Fields(w *wire.Wire) {
	w.Ints(&r.Granted, &r.Number)
	w.Flag(&r.Tracked)
}

// Fields reads or writes the answer.
func (a *Answer) Fields(w *wire.Wire) {
	a.Scope.Fields(w)
	a.Receipt.Fields(w)
	a.Outcome = Outcome(w.Small(int(a.Outcome), int(Lost)))
	w.Ints(&a.Wait)
	w.Text(&a.Reason)
	for i := range wire.List(w, &a.Quotas) {
		q := &a.Quotas[i]
		w.Text(&q.Name, &q.Unit)
		w.Ints(&q.Limit, &q.Remaining, (*int64)(&q.Reset), (*int64)(&q.Window))
		flags(w, &q.Refills, &q.Routed)
	}
	for i := range wire.List(w, &a.Others) {
		o := &a.Others[i]
		o.receipt.Fields(w)
		w.Text(&o.key)
		w.Ints(&o.route)
		w.Flag(&o.answered)
	}
}
