package simulation

import (
	"context"
	"errors"
	"fmt"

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
func (r *Run) enqueue(ctx context.Context, a *arrival.Arrival) error {
	// A cost that can never fit is reported now, not after the queue ahead of it.
	if err := r.settings.Limiter.Check(throttle.Request{Costs: a.Costs}); err != nil {
		return fmt.Errorf("arrivals, line %d: %w", a.Line, err)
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
		if next := r.queue.Next(r.now); next != nil {
			if err := r.offer(ctx, next); err != nil {
				return err
			}
			continue
		}
		due := min(r.queue.Due(), r.work.nextEnd())
		if due > until {
			return nil
		}
		r.now = due
	}
}

func (r *Run) offer(ctx context.Context, next *lanes.Entry[waiter]) error {
	w, e := &next.Value, &r.event
	e.Arrival = arrival.Arrival{At: w.at, Zone: r.Zone, Line: w.line, Key: next.Lane(), Costs: w.costs}
	e.Number, e.Obstacle = next.Number(), w.obstacle
	_, err := r.ask(ctx, e, next)
	w.obstacle = e.Obstacle
	return err
}

// leave records an event that has gone or been denied, and takes it out of any queue.
func (r *Run) leave(ctx context.Context, e *Event, queued *lanes.Entry[waiter]) error {
	switch {
	case queued == nil:
	case !e.Allowed:
		r.queue.Remove(queued)
	default:
		if r.queue.Start(queued); !r.holdsPlaces {
			r.queue.End(queued)
		}
	}
	return r.record(ctx, e)
}
