package throttle

import (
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
	if req.Ticket == nil && !w.part {
		req.Ticket = &Ticket{}
	}
	for {
		d, err = l.try(ctx, req, w)
		if err != nil || d.Allowed {
			break
		}
		if err = l.rest(ctx, d); err != nil {
			break
		}
	}
	if req.Ticket != nil {
		_ = l.Leave(context.WithoutCancel(ctx), req.Ticket) // a ticket that cannot be taken back lapses by itself
	}
	return d, err
}

// Leave takes back a waiter's ticket, so that others need not wait for it to lapse.
func (l *Limiter) Leave(ctx context.Context, t *Ticket) error {
	number := t.number.Swap(0)
	if number == 0 {
		return nil
	}
	return l.budget.change(ctx, access{deadline: time.Now()}, func(book *ledger.Ledger) { book.Leave(number) })
}

func (l *Limiter) try(ctx context.Context, req Request, w way) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	d, err := l.decideOne(ctx, req, w)
	if err != nil || d.Allowed {
		return d, err
	}
	if deadline, _ := ctx.Deadline(); d.Misses(req.Deadline) || d.Misses(deadline) {
		return d, &RefusedError{d}
	}
	return d, nil
}

func (l *Limiter) rest(ctx context.Context, d Decision) error {
	if l.waiting != nil {
		l.waiting(d)
	}
	if l.precise && d.Wait <= Recheck {
		return sleepPrecisely(ctx, d.Wait)
	}
	return sleep(ctx, min(d.Wait, Recheck))
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
