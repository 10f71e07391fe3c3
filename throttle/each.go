package throttle

import (
	"context"
)

// maxEach bounds the requests of one trip to a store.
const maxEach = 128

// TakeEach is Take for several requests, in order, and appends the decisions to
// into. It stops after the first refusal, and may stop sooner. With an error
// come the decisions that were made before it. Redis is asked in one trip.
func (l *Limiter) TakeEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return l.decideEach(ctx, reqs, into, false)
}

// PeekEach is TakeEach without the spending.
func (l *Limiter) PeekEach(ctx context.Context, reqs []Request, into []Decision) ([]Decision, error) {
	return l.decideEach(ctx, reqs, into, true)
}

func (l *Limiter) decideEach(ctx context.Context, reqs []Request, into []Decision, peek bool) ([]Decision, error) {
	if store, ok := l.budget.Store.(batchStore); ok && len(reqs) > 1 {
		decided, err := l.askBatch(ctx, store, reqs[:min(len(reqs), maxEach)], into, peek)
		if err != nil || len(decided) > len(into) {
			return decided, err
		}
		// The first request needs more than a batch can give it. Asked alone, it gets that.
		reqs = reqs[:1]
	}
	var a access
	for i := range reqs {
		into = append(into, Decision{})
		d := &into[len(into)-1]
		if err := l.decide(ctx, &a, &reqs[i], peek, d); err != nil {
			return into[:len(into)-1], err
		}
		if !d.Allowed {
			break
		}
		// In memory the next request reuses this instant, as the clock costs a third of a
		// decision. An Open one does not, since its grant would never read the clock either.
		a.at, a.timed = d.At.UnixNano(), l.budget.Store == nil && i+1 < len(reqs) && !reqs[i+1].Open
	}
	return into, nil
}

// askBatch stops at a request that fails, and reports only the store's own failure.
func (l *Limiter) askBatch(ctx context.Context, store batchStore, reqs []Request, into []Decision, peek bool) ([]Decision, error) {
	b, keyed := l.budget, l.published.Load().keyed
	keys, outs, warnings := make([]string, len(reqs)), make([]outcome, len(reqs)), make([]string, len(reqs))
	for i := range reqs {
		if outs[i].begin(&reqs[i], peek); keyed {
			keys[i] = storedKey(reqs[i].Key)
		}
	}
	var n int // how many are decided
	decide := func(i int, tx *Tx) {
		if i == 0 {
			n = 0
		}
		if n < i || i > 0 && !outs[i-1].allowed() {
			return
		}
		req := reqs[i]
		if req.Ticket != nil {
			// Requests that share a ticket each see what the one before did with it.
			req.Ticket = &Ticket{}
			req.Ticket.number.Store(reqs[i].Ticket.place())
			for j := range i {
				if reqs[j].Ticket == reqs[i].Ticket {
					req.Ticket.number.Store(outs[j].ticket)
				}
			}
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		var err error
		warnings[i], err = b.transactLocked(tx, &access{key: req.Key, keyed: keyed}, func(v *view) (change, error) {
			return l.decideStoredLocked(v, &req, &outs[i])
		})
		if err == nil {
			n++
		}
	}
	err := b.rideOutOutage(ctx, reqs[0].Deadline, func() error { return store.UpdateEach(ctx, b.Name, keys, decide) })
	if err != nil {
		return into, err
	}
	for i := range n {
		b.warn(warnings[i])
	}
	for i := 0; i < n && l.accept(&outs[i]); i++ {
		into = append(into, Decision{})
		l.conclude(&access{}, &reqs[i], &outs[i], &into[len(into)-1])
	}
	return into, nil
}
