package feedback

import (
	"github.com/thr/thr/throttle/internal/wire"
)

// Fields reads or writes the state. docs/formats.md describes the layout.
func (st *State) Fields(w *wire.Wire) {
	for s := range wire.Each(w, &st.servers) {
		switch {
		case w.Reading && w.Version == 1:
			s.readVersion1(w)
		case w.Reading && w.Version == 2:
			s.readVersion2(w)
		default:
			s.fields(w)
		}
	}
}

func (s *server) fields(w *wire.Wire) {
	h := &s.hold
	w.Text(&s.host, &s.credential, &s.key, &s.refusedKey, &s.refusesWith, &h.reason)
	w.Ints(&s.sent, &s.missed, &s.sentAt, &s.heardAt, &s.passedAt, &s.slowest, &h.until, &h.since, &h.took, &h.probes)
	flags(w, &s.spoke, &h.stated)
	s.limit.Fields(w)
	s.listFields(w)
}

func (s *server) listFields(w *wire.Wire) {
	for q := range wire.Each(w, &s.quotas) {
		q.fields(w)
	}
	for r := range wire.Each(w, &s.routes) {
		w.Ints(&r.id, &r.quotas)
	}
	var last flight
	for f := range wire.Each(w, (*[]flight)(&s.flights)) {
		later, further := f.at-last.at, f.number-last.number
		w.Ints(&later, &further, &f.route, &f.crowd, (*int64)(&f.stage))
		if w.Reading {
			f.at, f.number = last.at+later, last.number+further
		}
		last = *f
	}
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
	wire.Enum(w, &a.Outcome, Lost)
	w.Ints(&a.Wait)
	w.Text(&a.Reason)
	for q := range wire.Each(w, &a.Quotas) {
		w.Text(&q.Name, &q.Unit)
		w.Ints(&q.Limit, &q.Remaining, (*int64)(&q.Reset), (*int64)(&q.Window))
		flags(w, &q.Refills, &q.Routed)
	}
	for o := range wire.Each(w, &a.Others) {
		o.receipt.Fields(w)
		w.Text(&o.key)
		w.Ints(&o.route)
		w.Flag(&o.answered)
	}
}
