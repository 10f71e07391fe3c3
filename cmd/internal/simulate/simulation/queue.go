package simulation

import (
	"context"
	"fmt"
	"math"

	"github.com/thr/thr/cmd/internal/minheap"
	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/throttle"
)

// MaxQueued is the most items that may wait at once, where there are keys.
const MaxQueued = 10_000_000

var errQueueFull = &arrival.Error{Cause: "more than 10,000,000 items with keys are waiting at once", Fix: "simulate a part of the file, or leave out --wait"}

// A waiter is a queued item, less what its lane knows.
type waiter struct {
	at, number, line int64
	costs            []throttle.Cost
	next             *waiter
}

// A lane is the waiting items of one key, oldest first.
type lane struct {
	key        string
	head, tail *waiter
	// hold last refused the head, until retry.
	hold  *Hold
	retry int64
}

// An entry ranks a lane in a heap, without a look at the lane.
type entry struct {
	rank int64
	lane *lane
}

func lower(a, b entry) bool { return a.rank < b.rank }

// A line is lanes that wait for the same thing, by the number of their heads.
// Only the first asks, which keeps the work linear however many keys there are.
type line struct {
	minheap.Heap[entry]
	refused *lane // the lane that was last told to wait
}

func (l *line) join(n *lane) { l.Push(entry{n.head.number, n}) }

// due returns when the first lane should ask.
func (l *line) due() int64 {
	switch {
	case l.Len() == 0:
		return math.MaxInt64
	case l.Min().lane == l.refused:
		return l.refused.retry
	}
	return 0
}

// A queue lets items go in order within a key, and oldest first among the
// keys that are free to go. Each lane is in exactly one of its heaps.
type queue struct {
	run   *Run
	lanes map[string]*lane
	size  int
	// ready waits for what all keys share, and crowded for a key to fall idle.
	ready, crowded line
	// asleep is held back by each key's own windows, and ranked by retry.
	asleep minheap.Heap[entry]
}

func newQueue(r *Run) *queue {
	q := &queue{run: r, lanes: map[string]*lane{}}
	q.ready.Less, q.crowded.Less, q.asleep.Less = lower, lower, lower
	return q
}

func (q *queue) arrive(ctx context.Context, a *arrival.Arrival, number int64) error {
	// A cost that can never fit is reported now, not after the queue ahead of it.
	if err := q.run.settings.Limiter.Check(throttle.Request{Costs: a.Costs}); err != nil {
		return fmt.Errorf("arrivals, line %d: %w", a.Line, err)
	}
	if err := q.advance(ctx, a.At); err != nil {
		return err
	}
	if q.size++; q.size > MaxQueued {
		return errQueueFull
	}
	q.run.now = a.At
	w := &waiter{at: a.At, number: number, line: a.Line, costs: a.Costs}
	if n := q.lanes[a.Key]; n != nil {
		n.tail.next, n.tail = w, w
		return nil
	}
	n := &lane{key: a.Key, head: w, tail: w}
	q.lanes[a.Key] = n
	q.ready.join(n)
	return nil
}

// advance lets go all that can go up to and including until.
func (q *queue) advance(ctx context.Context, until int64) error {
	for r := q.run; ; {
		for q.asleep.Len() > 0 && q.asleep.Min().rank <= r.now {
			q.ready.join(q.asleep.Pop().lane)
		}
		ready, crowded := max(q.ready.due(), r.now), max(q.crowded.due(), r.now)
		next := min(ready, crowded)
		if q.asleep.Len() > 0 {
			next = min(next, q.asleep.Min().rank)
		}
		switch {
		case next > until:
			return nil
		case next > r.now:
			r.now = next
			continue
		}
		from := &q.ready
		if crowded < ready || crowded == ready && lower(q.crowded.Min(), q.ready.Min()) {
			from = &q.crowded
		}
		if err := q.serve(ctx, from); err != nil {
			return err
		}
	}
}

// serve asks for the first item of a line, and moves its lane to where it now belongs.
func (q *queue) serve(ctx context.Context, from *line) error {
	r, n := q.run, from.Min().lane
	w, e := n.head, &r.event
	e.Arrival = arrival.Arrival{At: w.at, Zone: r.Zone, Line: w.line, Key: n.key, Costs: w.costs}
	e.Number, e.Hold = w.number, n.hold
	local, err := r.ask(ctx, e)
	if err != nil {
		return err
	}
	n.hold, n.retry = e.Hold, e.Retry
	if !e.Allowed && (!local || from == &q.crowded && e.Hold.Cause == throttle.Crowded) {
		from.refused = n
		return nil
	}
	from.Pop()
	if from.refused == n {
		from.refused = nil
	}
	switch {
	case e.Allowed:
		q.size--
		if n.head, n.hold, n.retry = w.next, nil, 0; n.head == nil {
			delete(q.lanes, n.key)
		} else {
			q.ready.join(n)
		}
		return r.settle(ctx, e)
	case e.Hold.Cause == throttle.Crowded:
		q.crowded.join(n)
	default:
		q.asleep.Push(entry{n.retry, n})
	}
	return nil
}
