package throttle

import (
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A fact is one thing that an update did, in a form that others can do again on
// their own copy of the record. Applying it decides nothing.
type fact interface {
	kind() int
	fields(*wire.Wire)
	apply(*view)
}

// The kinds of fact. Their numbers are stored in logs.
const (
	kindSpent = iota + 1
	kindSent
	kindOpened
	kindRenewed
	kindEnded
	kindQueued
	kindLeft
	kindKeyMoved
	kindAnswered
	kindReleased

	maxFactKind = 1 << 20
)

// newFact returns an empty fact of another kind than spent, or nil if a later version added it.
func newFact(kind int) fact {
	switch kind {
	case kindSent:
		return &sent{}
	case kindOpened:
		return &opened{}
	case kindRenewed:
		return &renewed{}
	case kindEnded:
		return &ending{}
	case kindQueued:
		return &queued{ticket{wants: &demand{}}}
	case kindLeft:
		return &left{}
	case kindKeyMoved:
		return &keyMoved{}
	case kindAnswered:
		return &answered{}
	case kindReleased:
		return &released{}
	}
	return nil
}

// spent is an event, in the log of the root or of its key.
type spent struct{ costs []Cost }

func (*spent) kind() int             { return kindSpent }
func (f *spent) fields(w *wire.Wire) { costFields(w, &f.costs) }
func (f *spent) apply(v *view) {
	v.gauge(f.costs, true)
	spendIn(v.ledger(v.key != nil), v.at, f.costs)
}

// sent is an event as the servers' feedback counts it.
type sent struct {
	// at is the Grant's own date, by which its answer will name it.
	at  int64
	req Request
}

func (*sent) kind() int { return kindSent }
func (f *sent) fields(w *wire.Wire) {
	w.Ints(&f.at)
	w.Flag(&f.req.Open)
	(*feedback.Scope)(&f.req.Scope).Fields(w)
	costFields(w, &f.req.Costs)
}
func (f *sent) apply(v *view) { v.root.spendAtServers(f.at, &f.req) }

// answered is a routine answer from a server.
type answered struct{ feedback.Answer }

func (*answered) kind() int             { return kindAnswered }
func (f *answered) fields(w *wire.Wire) { f.Fields(w) }
func (f *answered) apply(v *view)       { v.observe(&f.Answer) }

// released is the end of a request that the feedback was keeping track of.
type released struct {
	scope   feedback.Scope
	receipt feedback.Receipt
}

func (*released) kind() int { return kindReleased }
func (f *released) fields(w *wire.Wire) {
	f.scope.Fields(w)
	f.receipt.Fields(w)
}
func (f *released) apply(v *view) { v.root.servers.Release(v.now(), &f.scope, f.receipt) }

// opened lists the grant of the event that has just been spent.
type opened struct{ openGrant }

func (*opened) kind() int { return kindOpened }
func (f *opened) apply(v *view) {
	o := f.openGrant
	// Only now is it known where the counters have put the event.
	if len(o.reserved) > 0 {
		o.receipts = slices.DeleteFunc(v.receipts(), func(r receipt) bool { return r.perKey != (v.key != nil) })
	}
	if v.key == nil {
		v.root.putOpen(o)
		return
	}
	// No lease is kept here. What a crash leaves behind goes after a day.
	k := v.key.detail()
	k.open = slices.DeleteFunc(k.open, func(old openGrant) bool { return old.id == o.id || old.at < o.at-meter.Day })
	k.open = append(k.open[max(len(k.open)+1-maxReservations, 0):], o)
}

// dropOpen returns the grant's entry, which is zero if the key did not list it.
func (k *keyState) dropOpen(id uint64) openGrant {
	if k.keyDetail == nil {
		return openGrant{}
	}
	return takeOpen(&k.open, id)
}

type renewed struct{ openGrant }

func (*renewed) kind() int       { return kindRenewed }
func (f *renewed) apply(v *view) { v.root.renew(f.openGrant, v.at.Now) }

func (*ending) kind() int { return kindEnded }
func (e *ending) fields(w *wire.Wire) {
	w.ID(&e.id)
	if costFields(w, &e.actual); len(e.actual) > 0 {
		w.Ints(&e.at, &e.generation)
		costFields(w, &e.reserved)
		receiptFields(w, &e.receipts)
	}
}
func (e *ending) apply(v *view) {
	if v.key == nil {
		v.end(e)
	} else {
		v.settle(true, e, new(v.key.dropOpen(e.id)))
	}
}

func receiptFields(w *wire.Wire, receipts *[]receipt) {
	for i := range wire.List(w, receipts) {
		r := &(*receipts)[i]
		w.ID(&r.rule)
		w.Flag(&r.perKey)
		r.Fields(w)
	}
}

// queued is a ticket that was left or renewed.
type queued struct{ ticket }

func (*queued) kind() int { return kindQueued }
func (f *queued) fields(w *wire.Wire) {
	// The times are as coarse as in the record, and round the same way.
	due, life := f.due/ticketTick, (f.lapses+ticketTick-1)/ticketTick-f.due/ticketTick
	if w.Ints(&f.number, &due, &life); w.Reading {
		f.due, f.lapses = due*ticketTick, (due+life)*ticketTick
	}
	w.Flag(&f.local)
	f.wants.fields(w)
}
func (f *queued) apply(v *view) { v.root.putTicket(f.ticket, v.at.Now) }

// left is a ticket that was taken back.
type left struct{ number int64 }

func (*left) kind() int             { return kindLeft }
func (f *left) fields(w *wire.Wire) { w.Ints(&f.number) }
func (f *left) apply(v *view)       { v.root.dropTicket(f.number, v.at.Now) }

// keyMoved is a key that changed its group of live keys.
type keyMoved struct{ from, idleAt, at int64 }

func (*keyMoved) kind() int             { return kindKeyMoved }
func (f *keyMoved) fields(w *wire.Wire) { w.Ints(&f.from, &f.idleAt, &f.at) }
func (f *keyMoved) apply(v *view)       { v.root.keys.move(f.from, f.idleAt, f.at) }
