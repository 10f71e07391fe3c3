package throttle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/throttle/internal/chance"
	"github.com/thr/thr/throttle/internal/ledger"
	"github.com/thr/thr/throttle/internal/meter"
)

// maxForfeits keeps a slow store from using up the quota on grants that go stale.
const maxForfeits = 3

// A way is how requests are put to the budget.
type way struct {
	peek, part bool
	// at replaces the clock, unless it is nil.
	at *time.Time
}

// A question is a request as the ledger takes it, with its verdict.
type question struct {
	ledger.Ask
	verdict ledger.Verdict
}

func (q *question) fill(req *Request, w way) {
	q.Ask = ledger.Ask{Key: req.Key, Costs: req.Costs, Scope: req.Scope, Open: req.Open, CanHold: req.CanHold, Peek: w.peek, Part: w.part}
	if req.Open || req.Ticket != nil {
		q.Random = chance.Uint64() | 1 // a grant's id is not zero
	}
	if req.Ticket != nil {
		q.Waits, q.Ticket, q.Patience = true, req.Ticket.number.Load(), meter.MaxSpan
		if !req.Deadline.IsZero() {
			q.Patience = int64(time.Until(req.Deadline))
		}
	}
}

// decide puts requests to the budget in order, until one is refused, and appends the decisions.
func (l *Limiter) decide(ctx context.Context, reqs []Request, w way, into []Decision) ([]Decision, error) {
	b := l.budget
	if b.Store != nil {
		return l.decideStored(ctx, slices.Clone(reqs[:min(len(reqs), maxBatch)]), w, into)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	book := b.begin(w.at)
	var q question
	for i := range reqs {
		q.fill(&reqs[i], w)
		if err := book.Decide(&l.caller, &q.Ask, &q.verdict); err != nil {
			return into, err
		}
		into = append(into, Decision{})
		l.conclude(&reqs[i], w, &q, &into[len(into)-1])
		if !q.verdict.Allowed() {
			break
		}
	}
	return into, nil
}

// decideStored is decide in one transaction.
func (l *Limiter) decideStored(ctx context.Context, reqs []Request, w way, into []Decision) ([]Decision, error) {
	if len(reqs) == 0 {
		return into, nil
	}
	r := round{limiter: l, reqs: reqs, questions: make([]question, len(reqs))}
	a := access{keyed: l.caller.NeedsKey(), at: w.at, deadline: reqs[0].Deadline}
	for i := range reqs {
		r.questions[i].fill(&reqs[i], w)
		a.keys = append(a.keys, reqs[i].Key)
	}
	if w.peek {
		a.advisory = r.allAllowed // the request that follows has the last word
	}
	defer r.freeLocks()
	var age time.Duration
	for range maxForfeits {
		if err := l.budget.updateStored(ctx, a, r.run); err != nil {
			return into, err
		}
		// Acting late on a grant would crowd the events that were granted since. Wall time goes on during a suspend.
		age = time.Since(r.decidedAt.Round(0))
		if slices.ContainsFunc(r.questions[:r.decided], func(q question) bool { return q.verdict.StaleAfter > 0 && age > q.verdict.StaleAfter }) {
			continue
		}
		for i := range r.decided {
			q := &r.questions[i]
			if v := &q.verdict; !v.Allowed() && w.at == nil {
				v.Now = min(v.Now+max(int64(age), 0), v.Due-1) // the trip was part of the wait
			}
			into = append(into, Decision{})
			l.conclude(&reqs[i], w, q, &into[len(into)-1])
			if g := into[len(into)-1].Grant; g != nil {
				g.lock, g.locks, q.Lock = q.Lock, r.locks, nil
			}
		}
		return into, r.stoppedBy
	}
	return into, fmt.Errorf("%w: %s took %v to confirm a slot, and %d in a row went stale", ErrUnavailable, l.budget.Store, age.Round(time.Millisecond), maxForfeits)
}

// A round is the requests of one caller in one transaction.
type round struct {
	limiter   *Limiter
	reqs      []Request
	questions []question

	// The rest comes from the latest run. stoppedBy is the error of a request after the first.
	decided   int
	decidedAt time.Time
	stoppedBy error
	locks     ledger.Locks
}

func (r *round) run(book *ledger.Ledger) error {
	r.decided, r.decidedAt, r.stoppedBy, r.locks = 0, time.Now(), nil, book.Locks()
	for i := range r.questions {
		q, ticket := &r.questions[i], r.reqs[i].Ticket
		if ticket != nil {
			q.Ticket = ticket.number.Load()
		}
		// Requests that share a ticket each see what the one before did with it.
		for j := range i {
			if r.reqs[j].Ticket == ticket {
				q.Ticket = r.questions[j].Ticket
			}
		}
		err := book.Decide(&r.limiter.caller, &q.Ask, &q.verdict)
		if err != nil && i == 0 {
			return err
		}
		if errors.Is(err, ledger.ErrNeedsKey) {
			break // the caller will ask again, and bring the key
		}
		if err != nil {
			r.stoppedBy = err
			break
		}
		r.decided++
		if !q.verdict.Allowed() {
			break
		}
	}
	return nil
}

func (r *round) allAllowed() bool {
	return r.decided == len(r.questions) && r.questions[r.decided-1].verdict.Allowed()
}

// freeLocks frees the locks that did not go with a grant.
func (r *round) freeLocks() {
	for i := range r.questions {
		if lock := r.questions[i].Lock; lock != nil {
			r.locks.Unlock(lock)
		}
	}
}

// conclude hands over what came of a request, once that is on record. It fills in
// a zero Decision, which is too large to copy for every event.
func (l *Limiter) conclude(req *Request, w way, q *question, d *Decision) {
	v := &q.verdict
	if req.Ticket != nil {
		req.Ticket.number.Store(q.Ticket)
	}
	d.Allowed, d.At, d.Revision = v.Allowed(), meter.Time(v.Now), v.Revision
	if !d.Allowed {
		d.Wait, d.Slack = time.Duration(min(v.Due-v.Now, meter.MaxSpan)), time.Duration(v.Due-v.Firm)
		d.Cause, d.Window, d.Origin = v.Cause, v.Window, v.Origin
		d.Local, d.Routed, d.Final, d.Reason = v.Local, v.Routed, v.Final, v.Reason
		return
	}
	d.Room, d.LocalRoom, d.Dropped = v.Room, v.LocalRoom, v.Dropped
	if v.Grant != nil {
		d.Grant = l.newGrant(v.Grant, w.at != nil)
	}
}
