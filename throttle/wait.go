package throttle

import (
	"context"
	"sync"
	"time"
)

// Recheck is the longest that a waiter sleeps before deciding again, so that
// it notices a reset, a pause or a change of the clock, and keeps its ticket.
const Recheck = 500 * time.Millisecond

// remoteAskers is how many waiters share a round trip. Their tickets keep them in order.
const remoteAskers = 32

// Wait blocks until it has taken a slot, or ctx ends. If no slot can come
// before ctx's deadline it returns a *RefusedError at once. An error means
// that nothing was spent.
func (l *Limiter) Wait(ctx context.Context) error {
	_, err := l.WaitFor(ctx, Request{})
	return err
}

// WaitFor is Wait for a request with a key, costs or a deadline of its own.
func (l *Limiter) WaitFor(ctx context.Context, req Request) (Decision, error) {
	return l.await(ctx, req, false)
}

// WaitDue is WaitFor without the spending: it returns when Peek allows req.
func (l *Limiter) WaitDue(ctx context.Context, req Request) (Decision, error) {
	return l.await(ctx, req, true)
}

func (l *Limiter) await(ctx context.Context, req Request, peek bool) (Decision, error) {
	d, err := l.try(ctx, &req, peek)
	if err != nil || d.Allowed {
		return d, err
	}
	// The goroutines at the front of a queue ask the budget; the rest sleep behind them.
	name := queueName{host: req.Scope.Host}
	if l.published.Load().keyed {
		name.key = req.Key
	}
	askers := 1
	if _, remote := l.budget.Store.(batchStore); remote {
		askers = remoteAskers
	}
	defer l.queues.join(ctx, name, askers, req.Deadline)()
	if req.Ticket == nil {
		req.Ticket = &Ticket{}
	}
	for {
		d, err = l.try(ctx, &req, peek)
		if err == nil && !d.Allowed {
			if err = l.rest(ctx, d); err == nil {
				continue
			}
		}
		if err != nil || peek && d.Allowed {
			// A ticket that cannot be taken back lapses by itself.
			_ = l.Leave(context.WithoutCancel(ctx), req.Ticket)
		}
		return d, err
	}
}

func (l *Limiter) try(ctx context.Context, req *Request, peek bool) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	var d Decision
	err := l.decide(ctx, &access{}, req, peek, &d)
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

type queueName struct{ key, host string }

// waitQueues orders the goroutines that wait for the same thing.
type waitQueues struct {
	mu   sync.Mutex
	open map[queueName]*waitQueue
}

type waitQueue struct {
	front   chan struct{}
	waiters int
}

// join blocks until the caller is at the front, or out of time.
func (ls *waitQueues) join(ctx context.Context, name queueName, askers int, deadline time.Time) (leave func()) {
	ls.mu.Lock()
	l := ls.open[name]
	if l == nil {
		if ls.open == nil {
			ls.open = map[queueName]*waitQueue{}
		}
		l = &waitQueue{front: make(chan struct{}, askers)}
		ls.open[name] = l
	}
	l.waiters++
	ls.mu.Unlock()

	var timeUp <-chan time.Time
	if !deadline.IsZero() {
		timeUp = time.After(time.Until(deadline))
	}
	atFront := false
	select {
	case l.front <- struct{}{}:
		atFront = true
	case <-timeUp:
	case <-ctx.Done():
	}
	return func() {
		if atFront {
			<-l.front
		}
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if l.waiters--; l.waiters == 0 {
			delete(ls.open, name)
		}
	}
}
