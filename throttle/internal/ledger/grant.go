package ledger

import (
	"os"
	"slices"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
	"github.com/thr/thr/throttle/internal/wire"
)

const (
	// An open grant that no lock vouches for is a lease, which lapses after leaseLife unless it is renewed.
	leaseLife = 15 * meter.Second
	// maxOpen bounds the open grants that were given under no cap on places. Past it, a reservation stands.
	maxOpen = 8192
)

// Locks are a store's way to tell whether a grant's holder is alive: its system
// frees a lock when the holder dies, so that the place is free at once.
type Locks interface {
	Lock(id uint64) (Lock, error)
	Locked(id uint64) bool
}

// A Lock stands for one grant. A process that inherits its file holds it too.
type Lock interface {
	File() *os.File
	Unlock()
}

// An openGrant is running work, as an account lists it.
type openGrant struct {
	id, key uint64
	at      int64
	// lapses is zero if a lock vouches for the holder, or the budget is in memory.
	lapses int64
	// place means that it was given under a cap on places. A cap that comes later counts it either way.
	place bool
	// reserved is what may still be given back, and receipts says where the counters put it.
	reserved []Cost
	receipts []receipt
	holder   string
}

// A receipt says where one counter put a grant's cost.
type receipt struct {
	rule   uint64
	perKey bool
	meter.Receipt
}

// A Grant is what the holder of running work needs in order to end it.
type Grant struct {
	Key    string
	Costs  []Cost
	Scope  feedback.Scope
	Server feedback.Receipt

	entry      openGrant
	generation int64
	keyed      bool
}

// Reserved returns what the grant may give back.
func (g *Grant) Reserved() []Cost { return g.entry.reserved }

// Leased reports whether the grant lapses unless it is renewed.
func (g *Grant) Leased() bool { return g.entry.lapses != 0 }

// Awaited reports whether a waiter may be waiting for the grant's end.
func (g *Grant) Awaited() bool { return g.entry.place || len(g.entry.reserved) > 0 }

// NeedsKey reports whether ending the grant at these costs needs its key's record.
func (g *Grant) NeedsKey(actual []Cost) bool {
	return g.keyed && len(actual)+len(g.entry.reserved) > 0
}

func (l *Ledger) countsPlaces() bool {
	return l.root.rules.countsPlaces() || l.root.keyRules.countsPlaces() || l.key != nil && l.key.rules.countsPlaces()
}

// newGrant describes a request that is about to be spent.
func (l *Ledger) newGrant(c *Caller, ask *Ask) (g *Grant, err error) {
	entry := openGrant{id: ask.Random, at: l.at.Now, place: l.countsPlaces(), holder: l.Holder}
	if l.key != nil {
		entry.key = l.key.hash
	}
	for _, cost := range withEvent(ask.Costs) {
		if c.Refundable || spec.Fractional(cost.Unit) {
			entry.reserved = append(entry.reserved, cost)
		}
	}
	switch {
	case l.tx == nil || ask.Lock != nil:
	case entry.place && l.tx.Locks != nil:
		if ask.Lock, err = l.tx.Locks.Lock(entry.id); err != nil {
			return nil, err
		}
	default:
		entry.lapses = entry.at + leaseLife
	}
	return &Grant{
		Key: ask.Key, Costs: slices.Clone(ask.Costs), Scope: c.scopeOf(ask),
		entry: entry, generation: l.root.generation, keyed: l.key != nil,
	}, nil
}

// End closes a grant, and moves its costs to the actual ones. With release set, the
// servers' feedback hears that its request has ended.
func (l *Ledger) End(c *Caller, g *Grant, actual []Cost, release bool) error {
	if g.NeedsKey(actual) {
		if err := l.useKey(g.Key); err != nil {
			return err
		}
		l.alignKey()
	}
	if release {
		l.record(&l.root.account, kindReleased, &released{g.Scope, g.Server})
	}
	f := &ended{id: g.entry.id, at: g.entry.at, generation: g.generation, reserved: g.Costs, actual: actual}
	for a := range l.accounts {
		if len(actual) > 0 || a.findOpen(f.id) >= 0 {
			l.record(a, kindEnded, f)
		}
	}
	if l.key != nil {
		l.keepKey(c.MaxKeys)
	}
	l.tally(f.overruns(), 0)
	return nil
}

// Renew extends a grant's lease.
func (l *Ledger) Renew(g *Grant) {
	r := &l.root
	if i := r.findOpen(g.entry.id); i < 0 || r.open[i].lapses-l.at.Now < leaseLife/2 {
		r.changes.forceSnapshot() // or a caller with an older copy might take its place
	}
	l.record(&r.account, kindRenewed, &renewed{g.entry})
}

func (a *account) findOpen(id uint64) int {
	return slices.IndexFunc(a.open, func(o openGrant) bool { return o.id == id })
}

func (a *account) addOpen(o openGrant) {
	if o.place || len(a.open) < maxOpen {
		a.open = append(a.open, o)
	}
}

// dropAbandoned forgets the grant with this id, and those whose holders are gone. Locks
// take system calls, so they are tested only if asked, or once in a lease's life.
func (l *Ledger) dropAbandoned(id uint64, testLocks bool) {
	r, now := &l.root, l.at.Now
	if l.tx == nil || len(r.open) == 0 {
		return
	}
	testLocks = testLocks || now-l.locksTestedAt > leaseLife
	if testLocks {
		l.locksTestedAt = now
	}
	before := len(r.open)
	r.open = slices.DeleteFunc(r.open, func(o openGrant) bool {
		return o.id == id || (testLocks || o.lapses != 0) && l.isAbandoned(o)
	})
	if len(r.open) < before {
		r.changes.forceSnapshot()
	}
}

// isAbandoned reports whether a grant's lease has lapsed, or its lock is free.
func (l *Ledger) isAbandoned(o openGrant) bool {
	if o.lapses != 0 {
		return o.lapses <= l.at.Now
	}
	return l.tx != nil && l.tx.Locks != nil && !l.tx.Locks.Locked(o.id)
}

// running returns how many places are held: in all, or by the key.
func (l *Ledger) running(perKey bool) (n int64) {
	for i := range l.root.open {
		if !perKey || l.root.open[i].key == l.key.hash {
			n++
		}
	}
	return n
}

// mayBeRefunded reports whether open grants may give so much back to a window.
func (l *Ledger) mayBeRefunded(t *term, amount int64) bool {
	var sum int64
	for _, o := range l.root.open {
		if (!t.perKey || o.key == l.key.hash) && hasUnit(o.reserved, t.Window.Unit) {
			sum = min(sum+ticksIn(t.Rule, o.reserved), meter.MaxAmount)
		}
	}
	return sum >= max(amount, 1)
}

func (o *openGrant) fields(w *wire.Wire) {
	w.ID(&o.id)
	w.ID(&o.key)
	w.Ints(&o.at, &o.lapses)
	w.Flag(&o.place)
	w.Text(&o.holder)
	costFields(w, &o.reserved)
	receiptFields(w, &o.receipts)
}

func receiptFields(w *wire.Wire, receipts *[]receipt) {
	for r := range wire.Each(w, receipts) {
		w.ID(&r.rule)
		w.Flag(&r.perKey)
		r.Fields(w)
	}
}
