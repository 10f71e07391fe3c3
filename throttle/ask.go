package throttle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
)

// An outcome is a verdict with what came of it.
type outcome struct {
	verdict
	peek bool
	// remote means that the store is a round trip away.
	remote    bool
	decidedAt int64 // wall time, if a store decided
	revision  int64
	dropped   int64
	ticket    int64 // the number of the request's ticket, from now on
	// id and lock are for the grant, if the request is Open.
	id    uint64
	lock  *os.File
	grant *Grant
}

func (out *outcome) begin(req *Request, peek bool) {
	if out.peek = peek; req.Open {
		out.id = rand.Uint64()
	}
}

// errNeedsLock asks for a decision again, once the caller has a lock to hold its place by.
var errNeedsLock = errors.New("a lock is needed")

// decide puts one request to the budget, and fills in the zero d.
func (l *Limiter) decide(ctx context.Context, a *access, req *Request, peek bool, d *Decision) error {
	var out outcome
	out.begin(req, peek)
	err := l.ask(ctx, a, req, &out)
	if err != nil && errors.Is(err, errNeedsLock) {
		locker := l.budget.Store.(lockStore)
		if out.lock, err = locker.Lock(l.budget.Name, out.id); err != nil {
			return err
		}
		if err = l.ask(ctx, a, req, &out); err != nil || out.grant == nil {
			locker.Unlock(out.lock)
		}
	}
	if err != nil {
		return err
	}
	l.conclude(a, req, &out, d)
	return nil
}

// conclude hands over what came of a request, once that is on record.
func (l *Limiter) conclude(a *access, req *Request, out *outcome, d *Decision) {
	if req.Ticket != nil {
		req.Ticket.number.Store(out.ticket)
	}
	out.fill(d)
	d.Dropped = out.dropped
	if d.Revision, d.Grant = out.revision, out.grant; d.Grant != nil {
		d.Grant.timed = a.timed
		l.budget.leases.add(d.Grant)
		d.Grant.openAtServer()
	}
}

// ask decides a request on the budget's state. In memory it allocates nothing.
func (l *Limiter) ask(ctx context.Context, a *access, req *Request, out *outcome) (err error) {
	b := l.budget
	for a.key, a.keyed = req.Key, l.published.Load().keyed; ; a.keyed = true {
		if b.Store != nil {
			err = l.askStore(ctx, *a, *req, out)
		} else {
			var v view
			b.mu.Lock()
			if err = b.openLocked(ctx, a, &v); err == nil {
				_, err = l.decideLocked(&v, req, out)
			}
			if v.key == &b.scratch {
				b.keepLocked(a, &v, l.maxKeys)
			}
			b.mu.Unlock()
		}
		if err == nil || !errors.Is(err, errNeedsKey) {
			return err
		}
	}
}

// look runs fn on the state that a decision for the key would see, and saves nothing.
func (l *Limiter) look(ctx context.Context, a access, fn func(*view)) error {
	for a.keyed = l.published.Load().keyed; ; a.keyed = true {
		err := l.budget.update(ctx, a, func(v *view) (change, error) {
			_, err := l.prepareLocked(v, nil)
			if err == nil {
				fn(v)
			}
			return unchanged, err
		})
		if !errors.Is(err, errNeedsKey) {
			return err
		}
	}
}

// decideLocked judges a request, and applies what follows. It may be called again.
func (l *Limiter) decideLocked(v *view, req *Request, out *outcome) (did change, err error) {
	r := v.root
	if did, err = l.prepareLocked(v, req.Costs); err != nil {
		return unchanged, err
	}
	if len(req.Costs) > 0 || !l.bound.plain {
		if err := l.bound.check(req.Costs); err != nil {
			return unchanged, err
		}
	}
	most := int64(1)
	switch {
	case out.peek:
		most = math.MaxInt64
	case req.Open:
	case l.bound.places != nil:
		return unchanged, fmt.Errorf("%s: %w", l.bound.places.Window, ErrNoHolder)
	case req.CanHold && r.countsPlaces():
		return unchanged, ErrNoHolder
	}
	if len(r.open) > 0 && l.budget.dropAbandonedLocked(v, l.bound.places != nil) {
		did = changed
	}
	if did != unchanged {
		v.replace()
	}
	l.judge(v, req, most, &out.verdict)
	out.revision, out.grant = r.revision, nil
	if out.allowed() && !out.peek {
		if err := l.grantLocked(v, req, out); err != nil {
			return unchanged, err
		}
		did = granted
	}
	if req.Ticket != nil && l.keepTurn(v, req, out) {
		if did = max(did, changed); v.notes != nil {
			v.noteTurn(cmp.Or(req.Ticket.place(), out.ticket))
		}
	}
	return did, nil
}

// grantLocked spends an allowed request.
func (l *Limiter) grantLocked(v *view, req *Request, out *outcome) error {
	r := v.root
	place := req.Open && r.countsPlaces()
	if place && out.lock == nil {
		if _, locks := l.budget.Store.(lockStore); locks {
			return errNeedsLock
		}
	}
	v.gauge(req.Costs, l.gauged)
	v.spend(req.Costs)
	meetsServers := req.meetsServers(r)
	if req.Open {
		scoped := l.scoped(req)
		out.grant = l.newGrant(v, scoped, out, place)
		out.grant.server = r.spendAtServers(v.at.Now, scoped)
	} else if meetsServers {
		r.spendAtServers(v.at.Now, l.scoped(req))
	}
	if v.notes != nil {
		l.noteGrant(v, req, out.grant, meetsServers)
	}
	dropped := l.droppedIn(v)
	out.dropped, *dropped = *dropped, 0
	if out.dropped > 0 && v.notes != nil {
		v.replace()
		v.notes.key = v.notes.key.Emptied()
	}
	return nil
}
