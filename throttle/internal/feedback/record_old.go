package feedback

import (
	"github.com/thr/thr/throttle/internal/learn"
	"github.com/thr/thr/throttle/internal/wire"
)

// readVersion1 reads a host of the first format, whose feedback holds for any
// credential and route. A key of thr exec was stored as a host: callers with no
// host obey those too, so its wait is kept.
func (s *server) readVersion1(w *wire.Wire) {
	*s = server{spoke: true}
	var refusals, refusedAt int64
	w.Text(&s.host)
	w.Ints(&s.heardAt, &s.hold.until, &refusals, &refusedAt)
	for q := range wire.Each(w, &s.quotas) {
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

// readVersion2 reads a host of the second format. What it had learned opens as a plain rate.
func (s *server) readVersion2(w *wire.Wire) {
	*s = server{}
	w.Text(&s.host, &s.credential, &s.key)
	w.Ints(&s.sent, &s.missed, &s.sentAt, &s.heardAt, &s.passedAt)
	skip(w, 31)
	w.Flag(&s.spoke)
	if !s.spoke {
		return
	}
	w.Ints(&s.slowest)
	w.Text(&s.refusedKey)
	w.Ints(&s.hold.until)
	skip(w, 14)
	w.Text(&s.hold.reason)
	w.Flag(&s.hold.stated)
	var rate float64
	var atOnce, proven int64
	var unconfirmed bool
	skip(w, 12)
	w.Float(&rate)
	skip(w, 11)
	w.Flag(&unconfirmed)
	w.Ints(&atOnce, &proven)
	skip(w, 4)
	if !unconfirmed {
		s.limit = learn.AtRate(rate, min(atOnce, proven))
	}
	s.listFields(w)
}

// skip reads past n numbers.
func skip(w *wire.Wire, n int) {
	for range n {
		w.Ints(new(int64))
	}
}
