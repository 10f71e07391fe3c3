package feedback

import (
	"strconv"

	"github.com/thr/thr/throttle/internal/wire"
)

// hashedRoute starts a route that was read from a log, which holds only its id.
const hashedRoute = "\x00"

// Fields reads or writes the scope, for a store's log.
func (s *Scope) Fields(w *wire.Wire) {
	w.Text(&s.Host, &s.Credential, &s.Key)
	id := routeID(s.Route)
	if w.Ints(&id); w.Reading && id != 0 {
		s.Route = hashedRoute + strconv.FormatInt(id, 10)
	}
}

// Fields reads or writes what State needs of the receipt.
func (r *Receipt) Fields(w *wire.Wire) {
	w.Ints(&r.Granted, &r.Number)
	w.Flag(&r.Tracked)
}

// Routine reports whether the answer is a pass from a server that is already
// on record, and leaves room for more. A caller that has not yet seen it comes to no harm.
func (a *Answer) Routine() bool {
	for _, q := range a.Quotas {
		if q.Remaining <= 0 {
			return false
		}
	}
	return a.Outcome == Passed && a.Wait == 0 && a.Receipt.Tracked && len(a.Others) == 0
}

// Fields reads or writes an answer that is Routine.
func (a *Answer) Fields(w *wire.Wire) {
	a.Scope.Fields(w)
	a.Receipt.Fields(w)
	for i := range wire.List(w, &a.Quotas) {
		q := &a.Quotas[i]
		w.Text(&q.Name, &q.Unit)
		w.Ints(&q.Limit, &q.Remaining, (*int64)(&q.Reset), (*int64)(&q.Window))
		w.Flag(&q.Refills)
		w.Flag(&q.Routed)
	}
}
