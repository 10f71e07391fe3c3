package throttle

import (
	"cmp"
	"context"
	"time"

	"github.com/thr/thr/throttle/internal/ledger"
)

// Recheck is the longest that a waiter sleeps before deciding again, so that
// it notices a reset, a pause or a change of the clock, and keeps its ticket.
const Recheck = time.Duration(ledger.Recheck)

// Wait blocks until it has taken a slot, or ctx ends. If no slot can come
// before ctx's deadline it returns a *RefusedError at once. After an error
// the work must not be done. Only a store's failure may have wasted a slot.
func (l *Limiter) Wait(ctx context.Context) error {
	_, err := l.WaitFor(ctx, Request{})
	return err
}

// WaitFor is Wait for a request with a key, costs or a deadline of its own.
func (l *Limiter) WaitFor(ctx context.Context, req Request) (Decision, error) {
	return l.await(ctx, req, way{})
}

// WaitDue is WaitFor without the spending: it returns when Peek allows req.
func (l *Limiter) WaitDue(ctx context.Context, req Request) (Decision, error) {
	return l.await(ctx, req, way{peek: true})
}

func (l *Limiter) await(ctx context.Context, req Request, w way) (d Decision, err error) {
	if !w.part {
		req.Ticket = cmp.Or(req.Ticket, &Ticket{})
		// A ticket that cannot be taken back lapses by itself.
		defer func() { _ = l.Leave(context.WithoutCancel(ctx), req.Ticket) }()
	}
	deadline, _ := ctx.Deadline()
	for ctx.Err() == nil {
		d, err = l.decideOne(ctx, req, w)
		switch {
		case err != nil || d.Allowed:
			return d, err
		case d.Misses(req.Deadline) || d.Misses(deadline):
			return d, &RefusedError{d}
		case l.waiting != nil:
			l.waiting(d)
		}
		if l.precise && d.Wait <= Recheck {
			sleepPrecisely(ctx, d.Wait)
		} else {
			sleep(ctx, min(d.Wait, Recheck))
		}
	}
	return d, ctx.Err()
}

// Leave takes back a waiter's ticket, so that others need not wait for it to lapse.
func (l *Limiter) Leave(ctx context.Context, t *Ticket) error {
	number := t.number.Swap(0)
	if number == 0 {
		return nil
	}
	return l.budget.change(ctx, access{deadline: time.Now()}, func(book *ledger.Ledger) { book.Leave(number) })
}

// sleep ends early if ctx does.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
