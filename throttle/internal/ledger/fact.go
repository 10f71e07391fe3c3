package ledger

import (
	"slices"

	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

// A fact is one change to an account. The process that decides on it applies it, and
// those that read it in a log apply it to their own copies. Applying it decides nothing.
type fact interface {
	fields(*wire.Wire)
	apply(*Ledger, *account)
}

// record makes a change, and notes it for the store.
func (l *Ledger) record(a *account, kind int, f fact) {
	f.apply(l, a)
	a.changes.note(kind, f)
}

// The kinds of fact. Their numbers are stored in logs.
const (
	kindSpent = iota + 1
	kindSent
	kindOpened
	kindRenewed
	kindEnded
	kindQueuedV2
	kindLeft
	kindLiveKeyMoved
	kindAnswered
	kindReleased
	kindQueued
	kindKeptKeyMoved

	maxFactKind = 1 << 20
)

// newFact returns an empty fact, or nil if a later version added its kind.
func newFact(kind int) fact {
	switch kind {
	case kindSpent:
		return &spent{}
	case kindSent:
		return &sent{}
	case kindOpened:
		return &opened{}
	case kindRenewed:
		return &renewed{}
	case kindEnded:
		return &ended{}
	case kindQueued, kindQueuedV2:
		return &queued{ticket{wants: &demand{}}, kind == kindQueued}
	case kindLeft:
		return &left{}
	case kindLiveKeyMoved, kindKeptKeyMoved:
		return &keyMoved{kept: kind == kindKeptKeyMoved}
	case kindAnswered:
		return &answered{}
	case kindReleased:
		return &released{}
	}
	return nil
}

// spent is an event. It counts in every listed rule, whoever brought that.
type spent struct{ costs []Cost }

func (f *spent) fields(w *wire.Wire) { costFields(w, &f.costs) }
func (f *spent) apply(l *Ledger, a *account) {
	l.addPressure(a, f.costs)
	for _, c := range a.counters {
		if cost := ticksIn(c.Rule(), f.costs); cost > 0 {
			c.Spend(l.at, cost)
		}
	}
	if l.logs() {
		a.lineage.add(withEvent(f.costs))
	}
}

// opened lists the grant of the event that has just been spent.
type opened struct{ openGrant }

func (f *opened) apply(l *Ledger, a *account) {
	o := f.openGrant
	o.receipts = nil
	for _, c := range a.counters {
		if r := c.Rule(); hasUnit(o.reserved, r.Window.Unit) {
			o.receipts = append(o.receipts, receipt{r.ID, a.perKey, c.Receipt(l.at)})
		}
	}
	// A key keeps no leases. What a crash leaves there goes after a day.
	a.open = slices.DeleteFunc(a.open, func(old openGrant) bool { return old.id == o.id || a.perKey && old.at < o.at-meter.Day })
	a.addOpen(o)
}

// renewed extends a lease. One that has lapsed counts as running again, though its reservation stands.
type renewed struct{ openGrant }

func (f *renewed) apply(l *Ledger, a *account) {
	o := f.openGrant
	o.reserved, o.lapses = nil, l.at.Now+leaseLife
	if i := a.findOpen(f.id); i >= 0 {
		a.open[i].lapses = o.lapses
	} else {
		a.addOpen(o)
	}
}

// ended closes a grant, and moves its costs to the actual ones. Only what the account
// still lists as reserved is given back, so nothing is given back twice.
type ended struct {
	id               uint64
	at, generation   int64
	reserved, actual []Cost
	// receipts come only from version 2, whose records did not always hold them.
	receipts []receipt
}

func (f *ended) fields(w *wire.Wire) {
	w.ID(&f.id)
	costFields(w, &f.actual)
	if len(f.actual) > 0 {
		w.Ints(&f.at, &f.generation)
		costFields(w, &f.reserved)
		receiptFields(w, &f.receipts)
	}
}

func (f *ended) apply(l *Ledger, a *account) {
	var entry openGrant
	if i := a.findOpen(f.id); i >= 0 {
		entry = a.open[i]
		a.open = slices.Delete(a.open, i, i+1)
	}
	if len(f.actual) == 0 || f.generation < l.root.generation {
		return
	}
	receipts := slices.Concat(entry.receipts, f.receipts)
	receiptOf := func(r *meter.Rule) int {
		return slices.IndexFunc(receipts, func(x receipt) bool { return x.rule == r.ID && x.perKey == a.perKey })
	}
	for _, c := range a.counters {
		r := c.Rule()
		if !hasUnit(f.actual, r.Window.Unit) {
			continue
		}
		i, where := receiptOf(r), meter.Receipt{At: min(f.at, l.at.Now)} // the clock may have been set back since
		if i >= 0 {
			where = receipts[i].Receipt
		}
		// A cap that was set while the grant ran took its reservation over from the history.
		counted := i >= 0 || r.Kind == meter.Ever && l.at.Now-f.at < meter.Day && receiptOf(meter.NewHistory(r.Window.Unit)) >= 0
		reserved, actual := ticksIn(r, f.reserved), ticksIn(r, f.actual)
		if actual > reserved || counted && hasUnit(entry.reserved, r.Window.Unit) {
			c.Settle(l.at, where, reserved, actual)
		}
	}
	if l.logs() {
		a.lineage.add(f.overruns())
	}
}

// overruns returns what the grant cost beyond its reservation.
func (f *ended) overruns() (over []Cost) {
	for _, c := range f.actual {
		reserved, _ := costOf(f.reserved, c.Unit)
		if c.smallest() > reserved.smallest() {
			// Adding a whole unit's millionths keeps the fraction positive.
			over = append(over, c.Plus(Cost{Amount: -reserved.Amount - 1, Millionths: million - reserved.Millionths}))
		}
	}
	return over
}

// sent is an event as the servers' feedback counts it.
type sent struct {
	// at is the grant's own date, by which its answer will name it.
	at    int64
	open  bool
	scope feedback.Scope
	costs []Cost
	// receipt is set by apply.
	receipt feedback.Receipt
}

func (f *sent) fields(w *wire.Wire) {
	w.Ints(&f.at)
	w.Flag(&f.open)
	f.scope.Fields(w)
	costFields(w, &f.costs)
}

func (f *sent) apply(l *Ledger, _ *account) {
	f.receipt = l.root.servers.Spend(f.at, new(serverRequest(f.scope, f.open, f.costs, Reserve{})))
}

// answered is what a server said. Only a routine answer goes in a log.
type answered struct {
	feedback.Answer
	// effect is set by apply.
	effect feedback.Effect
}

func (f *answered) fields(w *wire.Wire) { f.Fields(w) }
func (f *answered) apply(l *Ledger, _ *account) {
	f.effect = l.root.servers.Observe(l.at.Now, &f.Answer)
	if f.effect.Changed {
		l.spentByOthers(f.effect.Spent, f.effect.Span)
	}
}

// released is the end of a request that the feedback was keeping track of.
type released struct {
	scope   feedback.Scope
	receipt feedback.Receipt
}

func (f *released) fields(w *wire.Wire) {
	f.scope.Fields(w)
	f.receipt.Fields(w)
}
func (f *released) apply(l *Ledger, _ *account) {
	l.root.servers.Release(l.at.Now, &f.scope, f.receipt)
}

// queued is a ticket that was left or renewed.
type queued struct {
	ticket
	// described is false for a ticket of version 2.
	described bool
}

func (f *queued) fields(w *wire.Wire) {
	due, life := f.due/ticketTick, (f.lapses-f.due)/ticketTick
	w.Ints(&f.number, &due, &life)
	f.due, f.lapses = due*ticketTick, (due+life)*ticketTick
	w.Flag(&f.local)
	f.wants.fields(w, f.described)
}
func (f *queued) apply(l *Ledger, _ *account) { l.root.putTicket(f.ticket, l.at.Now) }

// left is a ticket that was taken back.
type left struct{ number int64 }

func (f *left) fields(w *wire.Wire)         { w.Ints(&f.number) }
func (f *left) apply(l *Ledger, _ *account) { l.root.dropTicket(f.number, l.at.Now) }

// keyMoved is a key that changed its group among the live keys, or the kept ones.
type keyMoved struct {
	kept             bool
	from, idleAt, at int64
}

func (f *keyMoved) fields(w *wire.Wire) { w.Ints(&f.from, &f.idleAt, &f.at) }
func (f *keyMoved) apply(l *Ledger, _ *account) {
	keys := &l.root.liveKeys
	if f.kept {
		keys = &l.root.keptKeys
	}
	keys.move(f.from, groupEnd(f.idleAt, f.at))
}
