package simulation

import (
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
func (r *Run) enqueue(a *arrival.Arrival) {
	// A cost that can never fit is reported now, not after the queue ahead of it.
	r.fail(a.Locate(r.Limiter.Check(throttle.Request{Costs: a.Costs})))
	r.serve(a.At)
	if r.queue.Len() >= maxQueued {
		r.fail(errQueueFull)
	}
	r.now = a.At
	r.queue.Push(&lanes.Entry[waiter]{Value: waiter{at: a.At, line: a.Line, costs: a.Costs}}, a.Key)
}

// serve does what the pool would, up to and including until.
func (r *Run) serve(until int64) {
	for r.err == nil {
		r.endWork()
		if next := r.queue.Next(r.now); next != nil {
			w, e := &next.Value, &r.event
			e.At, e.Line, e.Key, e.Costs, e.Number, e.Obstacle = w.at, w.line, next.Lane(), w.costs, next.Number(), w.obstacle
			r.ask(e, next)
			w.obstacle = e.Obstacle
			continue
		}
		due := min(r.nextEnd(), r.queue.Due())
		if due > until {
			return
		}
		r.now = due
	}
}
