package simulation

import (
	"context"
	"errors"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

// maxQueued is the most items that may wait at once, where there are keys.
const maxQueued = 10_000_000

var errQueueFull = text.WithHint(errors.New("more than 10,000,000 items with keys are waiting at once"), "simulate a part of the file, or leave out --wait")

// A waiter is a queued item. Its entry knows its key and its number.
type waiter struct {
	at, line int64
	costs    []throttle.Cost
	obstacle *Obstacle // what last refused it
}

// enqueue lets go all that can go by the time a arrives, and then queues a.
func (r *Run) enqueue(ctx context.Context, a arrival.Arrival) error {
	// A cost that can never fit is reported now, not after the queue ahead of it.
	if err := r.Limiter.Check(throttle.Request{Key: a.Key, Costs: a.Costs}); err != nil {
		return inArrivals(&a, err)
	}
	if err := r.serve(ctx, a.At); err != nil {
		return err
	}
	if r.queue.Len() >= maxQueued {
		return errQueueFull
	}
	r.now = a.At
	r.queue.Push(&lanes.Entry[waiter]{Value: waiter{at: a.At, line: a.Line, costs: a.Costs}}, a.Key)
	return nil
}

// serve does what the pool would, up to and including until.
func (r *Run) serve(ctx context.Context, until int64) error {
	for {
		if err := r.endWork(ctx); err != nil {
			return err
		}
		due := r.nextEnd()
		if r.queue != nil {
			if next := r.queue.Next(r.now); next != nil {
				if err := r.offer(ctx, next); err != nil {
					return err
				}
				continue
			}
			due = min(due, r.queue.Due())
		}
		if due > until {
			return nil
		}
		r.now = due
	}
}

func (r *Run) offer(ctx context.Context, next *lanes.Entry[waiter]) error {
	w, e := &next.Value, &r.event
	e.At, e.Line, e.Key, e.Costs, e.Number, e.Obstacle = w.at, w.line, next.Lane(), w.costs, next.Number(), w.obstacle
	_, err := r.ask(ctx, e, next)
	w.obstacle = e.Obstacle
	return err
}
