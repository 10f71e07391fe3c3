package throttle

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle/internal/feedback"
	"github.com/thr/thr/throttle/internal/meter"
)

// ErrNoHolder means that a limit caps running work, and the request was not Open.
var ErrNoHolder = errors.New("only running work can hold a place")

// A Grant is a slot whose work is still running. It holds the work's place
// under "N at once", and its costs stay reserved until it is ended by Settle,
// Refund or End. Only the first of those counts. All methods do nothing on nil.
type Grant struct {
	limiter *Limiter
	at      int64
	scope   Scope
	costs   []Cost
	// server belongs to the methods in feedback.go.
	server feedback.Receipt
	// limited means that the server refused the attempt for its rate.
	limited bool

	key          string
	keyed, timed bool
	generation   int64
	receipts     []receipt
	// entry is how the budget lists the grant. Its id is zero if it does not.
	entry       openGrant
	listedInKey bool
	lock        *os.File
	ended       atomic.Bool
}

// A receipt says where one counter put a grant's cost.
type receipt struct {
	rule   uint64
	perKey bool
	meter.Receipt
}

// newGrant describes the request that has just been spent, and lists it as
// open if it holds a place or may give something back.
func (l *Limiter) newGrant(v *view, req *Request, out *outcome, place bool) *Grant {
	g := &Grant{
		limiter: l, at: v.at.Now, scope: req.Scope, costs: slices.Clone(req.Costs),
		key: req.Key, keyed: v.key != nil, generation: v.root.generation, lock: out.lock,
	}
	entry := openGrant{id: out.id, key: keyHash(req.Key), at: g.at, place: place, holder: l.budget.Holder}
	for _, c := range withEvent(req.Costs) {
		if l.refundable || spec.Fractional(c.Unit) {
			entry.reserved = append(entry.reserved, c)
		}
	}
	if place || len(entry.reserved) > 0 {
		if l.budget.Store != nil && g.lock == nil {
			entry.lapses = g.at + leaseLife
		}
		if v.root.putOpen(entry) {
			g.entry = entry
		}
	}
	if len(entry.reserved) > 0 {
		g.receipts = v.receipts()
	}
	return g
}

// withEvent adds the cost that an event has unless it is stated.
func withEvent(costs []Cost) []Cost {
	if slices.ContainsFunc(costs, func(c Cost) bool { return c.Unit == "" }) {
		return costs
	}
	return append(slices.Clip(costs), Cost{Amount: 1})
}

func (v *view) receipts() (receipts []receipt) {
	for _, perKey := range [...]bool{false, true} {
		for i := range v.ledger(perKey) {
			c := &v.ledger(perKey)[i]
			receipts = append(receipts, receipt{c.Rule.ID, perKey, c.Receipt(v.at)})
		}
	}
	return receipts
}

// Lock returns the file whose lock holds the grant's place, if the store works
// that way. A process that inherits it keeps the place should this one be killed.
func (g *Grant) Lock() *os.File {
	if g == nil {
		return nil
	}
	return g.lock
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
	for _, c := range g.entry.reserved {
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
	if err := (&binding{}).check(actual); err != nil {
		return errors.Join(err, g.End(ctx))
	}
	for _, c := range g.costs {
		switch real, stated := costOf(actual, c.Unit); {
		case !spec.Fractional(c.Unit):
		case g.limited && !stated:
			actual = append(slices.Clip(actual), real)
		case stated && !g.limited:
			g.limiter.settled.add(c, real)
		}
	}
	return g.end(ctx, actual)
}

// An ending is what an update needs in order to end a grant.
type ending struct {
	id               uint64
	at, generation   int64
	reserved, actual []Cost
	receipts         []receipt
}

func (g *Grant) end(ctx context.Context, actual []Cost) error {
	if g.ended.Swap(true) {
		return nil
	}
	b := g.limiter.budget
	if b.leases.stop(g); g.lock != nil {
		// Last, or others would take the grant for abandoned, and its reservation would stand.
		defer b.Store.(lockStore).Unlock(g.lock)
	}
	owesServer := g.owesServer()
	if g.entry.id == 0 && len(actual) == 0 && !owesServer {
		return nil
	}
	e := ending{g.entry.id, g.at, g.generation, g.costs, actual, g.receipts}
	a := access{key: g.key, keyed: g.keyed && len(actual) > 0 || g.listedInKey, timed: g.timed}
	// The work is over, whatever became of its context.
	return b.update(context.WithoutCancel(ctx), a, func(v *view) (change, error) {
		if v.missing {
			return unchanged, nil
		}
		if owesServer {
			g.endAtServer(v)
		}
		v.end(&e)
		v.noteEnd(&e)
		return granted, nil
	})
}

// end closes a grant, and moves its costs to the real ones. Only what is still
// on record as reserved is given back, so nothing is given back twice.
func (v *view) end(e *ending) {
	r := v.root
	entry := r.dropOpen(e.id)
	if r.generation != e.generation {
		return
	}
	v.settle(false, e, &entry)
	if v.key != nil {
		v.alignKey()
		if own := v.key.dropOpen(e.id); own.id != 0 {
			entry = own
			v.noteInKey(e)
		}
		v.settle(true, e, &entry)
		v.keepKeyLive()
	}
}

// settle moves a grant's costs in the key's counters, or the root's. entry is how that record listed it.
func (v *view) settle(perKey bool, e *ending, entry *openGrant) {
	receipts := slices.Concat(entry.receipts, e.receipts)
	for i := range v.ledger(perKey) {
		c := &v.ledger(perKey)[i]
		inUnit := func(cost Cost) bool { return cost.Unit == c.Rule.Window.Unit }
		if !slices.ContainsFunc(e.actual, inUnit) {
			continue
		}
		j := slices.IndexFunc(receipts, func(x receipt) bool { return x.rule == c.Rule.ID && x.perKey == perKey })
		// A cap that was set while the grant ran took its reservation over from the history.
		inherited := c.Rule.Kind == meter.Ever && !perKey && v.now()-e.at < meter.Day && v.root.rules.hasHistory(c.Rule.Window.Unit)
		switch reserved, actual := costAt(c.Rule, e.reserved), costAt(c.Rule, e.actual); {
		case j < 0 && (actual > reserved || inherited && slices.ContainsFunc(entry.reserved, inUnit)):
			c.Settle(v.at, meter.Receipt{At: e.at}, reserved, actual)
		case j >= 0 && (actual > reserved || slices.ContainsFunc(entry.reserved, inUnit) && v.keyLostAt == 0):
			c.Settle(v.at, receipts[j].Receipt, reserved, actual)
		}
	}
}
