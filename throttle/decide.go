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
	ticket  *Ticket
}

func (q *question) fill(req *Request, w way) {
	q.Ask = ledger.Ask{Key: req.Key, Costs: req.Costs, Scope: req.Scope, Open: req.Open, CanHold: req.CanHold, Peek: w.peek, Part: w.part}
	q.ticket = req.Ticket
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
	switch {
	case len(reqs) == 0:
		return into, nil
	case b.Store != nil:
		return l.decideStored(ctx, reqs[:min(len(reqs), maxBatch)], w, into)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	book := b.begin(w.at)
	var q question
	for i := 0; i < len(reqs) && q.verdict.Allowed(); i++ {
		q.fill(&reqs[i], w)
		if err := book.Decide(&l.caller, &q.Ask, &q.verdict); err != nil {
			return into, err
		}
		into = l.conclude(&q, w, into)
	}
	return into, nil
}

// decideStored is decide in one transaction.
func (l *Limiter) decideStored(ctx context.Context, reqs []Request, w way, into []Decision) ([]Decision, error) {
	r := round{caller: &l.caller, questions: make([]question, len(reqs))}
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
	isStale := func(q question) bool { return q.verdict.StaleAfter > 0 && age > q.verdict.StaleAfter }
	for range maxForfeits {
		if err := l.budget.updateStored(ctx, a, r.run); err != nil {
			return into, err
		}
		// Acting late on a grant would crowd the events that were granted since. Wall time goes on during a suspend.
		age = max(time.Since(r.decidedAt.Round(0)), 0)
		if slices.ContainsFunc(r.questions[:r.decided], isStale) {
			continue
		}
		for i := range r.decided {
			q := &r.questions[i]
			if v := &q.verdict; !v.Allowed() && w.at == nil {
				v.Now = min(v.Now+int64(age), v.Due-1) // the trip was part of the wait
			}
			into = l.conclude(q, w, into)
		}
		return into, r.stoppedBy
	}
	return into, fmt.Errorf("%w: %s took %v to confirm a slot, and %d in a row went stale", ErrUnavailable, l.budget.Store, age.Round(time.Millisecond), maxForfeits)
}

// A round is the requests of one caller in one transaction.
type round struct {
	caller    *ledger.Caller
	questions []question

	// The rest comes from the latest run. stoppedBy is the error of a request after the first.
	decided   int
	decidedAt time.Time
	stoppedBy error
}

func (r *round) run(book *ledger.Ledger) error {
	r.decided, r.decidedAt, r.stoppedBy = 0, time.Now(), nil
	// Requests that share a ticket each see what the one before did with it.
	numbers := map[*Ticket]int64{}
	for i := range r.questions {
		q := &r.questions[i]
		number, shared := numbers[q.ticket]
		if !shared && q.Waits {
			number = q.ticket.number.Load()
		}
		q.Ticket = number
		err := book.Decide(r.caller, &q.Ask, &q.verdict)
		switch {
		case err == nil:
		case i == 0:
			return err
		case errors.Is(err, ledger.ErrNeedsKey):
			return nil // the caller will ask again, and bring the key
		default:
			r.stoppedBy = err
			return nil
		}
		r.decided, numbers[q.ticket] = i+1, q.Ticket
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
	for _, q := range r.questions {
		if q.Lock != nil {
			q.Lock.Unlock()
		}
	}
}

// conclude appends what came of a question, once that is on record.
func (l *Limiter) conclude(q *question, w way, into []Decision) []Decision {
	if q.Waits {
		q.ticket.number.Store(q.Ticket)
	}
	// A Decision is too large to copy for every event, so it is filled in where it lies.
	into = append(into, Decision{})
	d, v := &into[len(into)-1], &q.verdict
	d.Allowed, d.At, d.Revision = v.Allowed(), meter.Time(v.Now), v.Revision
	if !d.Allowed {
		d.Wait, d.Slack = time.Duration(min(v.Due-v.Now, meter.MaxSpan)), time.Duration(v.Due-v.Firm)
		d.Cause, d.Window, d.Origin = v.Cause, v.Window, v.Origin
		d.Local, d.Routed, d.Final, d.Reason = v.Local, v.Routed, v.Final, v.Reason
		return into
	}
	d.Room, d.LocalRoom, d.Dropped = v.Room, v.LocalRoom, v.Dropped
	if v.Grant != nil {
		d.Grant = l.newGrant(q, w.at != nil)
	}
	return into
}
