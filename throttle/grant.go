package throttle

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/ledger"
)

// lateEnd is how long the end of a process's last grant may wait to share a trip with its next request.
const lateEnd = 50 * time.Millisecond

// A Grant is a slot whose work is still running. It holds the work's place
// under "N at once", and its costs stay reserved until it is ended by Settle,
// Refund or End. Only the first of those counts. All methods do nothing on nil.
type Grant struct {
	limiter *Limiter
	entry   *ledger.Grant
	// at stands in for the clock, if the grant was taken at an instant of the caller's choosing.
	at *time.Time
	// server is the feedback's receipt. limited means that the server refused the attempt for its rate.
	server  feedback.Receipt
	limited bool
	// lock holds its place, if the store has locks.
	lock  ledger.Lock
	ended atomic.Bool
}

// newGrant takes over the grant of an allowed question, and its lock.
func (l *Limiter) newGrant(q *question, timed bool) *Grant {
	entry := q.verdict.Grant
	g := &Grant{limiter: l, entry: entry, server: entry.Server, lock: q.Lock}
	q.Lock = nil
	if timed {
		g.at = &time.Time{} // so it ends at the latest instant that the budget has seen
	}
	if entry.Leased() {
		l.budget.leases.add(g)
	}
	l.budget.contacts.Open(&entry.Scope, g.server)
	return g
}

// Lock returns the file whose lock holds the grant's place, if the store works
// that way. A process that inherits it keeps the place should this one be killed.
func (g *Grant) Lock() *os.File {
	if g == nil || g.lock == nil {
		return nil
	}
	return g.lock.File()
}

// Spend waits until the windows of c's unit have room, and spends c in them alone. It is
// for a cost that arises as the work goes on, such as the bytes of a body. It waits for no
// other waiter's turn, since that waiter may be waiting for this grant's place.
func (g *Grant) Spend(ctx context.Context, c Cost) error {
	if g == nil {
		return nil
	}
	// The zero Cost says that this spends no event.
	_, err := g.limiter.await(ctx, Request{Key: g.entry.Key, Costs: []Cost{c, {}}}, way{part: true})
	return err
}

// End ends the grant at its reserved costs. After an answer that was Limited,
// it gives back the named units, though not the event.
func (g *Grant) End(ctx context.Context) error { return g.Settle(ctx) }

// Refund ends the grant, and gives back its named units. It gives back the
// event and its bytes too if the limiter is Refundable.
func (g *Grant) Refund(ctx context.Context) error {
	if g == nil {
		return nil
	}
	var nothing []Cost
	for _, c := range g.entry.Reserved() {
		nothing = append(nothing, Cost{Unit: c.Unit})
	}
	return g.end(ctx, nothing)
}

// Settle ends the grant at its real costs. The difference is given back or
// owed, in the windows where it was spent. Units that are left out are as for End.
func (g *Grant) Settle(ctx context.Context, actual ...Cost) error {
	if g == nil {
		return nil
	}
	if err := ledger.CheckCosts(actual); err != nil {
		return errors.Join(err, g.End(ctx))
	}
	for _, c := range g.entry.Costs {
		switch i := slices.IndexFunc(actual, func(real Cost) bool { return real.Unit == c.Unit }); {
		case !spec.Fractional(c.Unit):
		case g.limited && i < 0:
			actual = append(slices.Clip(actual), Cost{Unit: c.Unit})
		case !g.limited && i >= 0:
			g.limiter.settled.add(c, actual[i])
		}
	}
	return g.end(ctx, actual)
}

func (g *Grant) end(ctx context.Context, actual []Cost) error {
	if g.ended.Swap(true) {
		return nil
	}
	b := g.limiter.budget
	if g.lock != nil {
		// The lock goes last. Others would otherwise take the grant for abandoned, and its reservation would stand.
		defer g.lock.Unlock()
	}
	release := b.contacts.Close(&g.entry.Scope, g.server)
	run := func(l *ledger.Ledger) error { return l.End(&g.limiter.caller, g.entry, actual, release) }
	a := access{at: g.at}
	if g.entry.NeedsKey(actual) {
		a.keys, a.keyed = []string{g.entry.Key}, true
	}
	ctx = context.WithoutCancel(ctx) // the work is over, whatever became of its context
	othersRun := g.entry.Leased() && b.leases.remove(g)
	if b.Store == nil || len(actual) > 0 || release || g.entry.Awaited() {
		return b.update(ctx, a, run)
	}
	// Nobody waits for this end, so it goes with the next transaction. Other
	// grants will bring one about. If it is never saved, the lease lapses.
	b.enqueue(ctx, a, run)
	if !othersRun {
		time.AfterFunc(lateEnd, func() { _ = b.Flush(ctx) })
	}
	return nil
}
