// Package lanes decides which waiting task asks the limiter next. It has no
// clock and no goroutine: the pool drives it in real time, and a simulation in
// made-up time, so both let tasks go in the same order.
//
// Tasks of one lane go in order. Among the lanes that may go, the oldest task
// is first. A refusal that is Local sets only its lane aside, and any other
// keeps the later lanes waiting behind it.
package lanes

import (
	"iter"
	"math"

	"github.com/thr/thr/throttle"
)

// Never is what Queue.Due returns when no passing of time gives a task its turn.
const Never = math.MaxInt64

// An Entry is a task's place in a queue.
type Entry[T any] struct {
	Value T

	lane   *lane[T]
	number int64
	links  [2]link[T]
}

// Number counts the queue's entries from 1, in the order they were first pushed.
func (e *Entry[T]) Number() int64 { return e.number }

// Lane returns the name that the entry was last pushed under.
func (e *Entry[T]) Lane() string { return e.lane.name }

// Waiting reports whether the entry is in its queue.
func (e *Entry[T]) Waiting() bool {
	return e.lane != nil && (e.lane.entries.first == e || e.links[inLane].before != nil)
}

// Before returns the entry that waits just ahead of e in its lane, or nil.
func (e *Entry[T]) Before() *Entry[T] { return e.links[inLane].before }

// A lane exists while it has tasks waiting or running.
type lane[T any] struct {
	name          string
	entries       list[T]
	jobs, running int

	heap  *laneHeap[T] // nil if it has no task, or no room to run one
	index int
	rank  int64
}

// A waitlist holds lanes that wait for the same thing, ranked by their first entry's
// number. Only the first lane asks, so that one slot costs one question however
// many lanes there are.
type waitlist[T any] struct {
	lanes laneHeap[T]
	// While the first lane is the refused one, nobody in the waitlist asks before until.
	refused *lane[T]
	until   int64
}

func (l *waitlist[T]) due() int64 {
	switch {
	case len(l.lanes) == 0:
		return Never
	case l.lanes[0] == l.refused:
		return l.until
	}
	return math.MinInt64
}

// A Queue holds waiting tasks. Its instants are nanoseconds on any one clock.
// The zero value is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	// Jobs, if set, returns how many tasks of a lane may run at once.
	Jobs func(lane string) int

	lanes  map[string]*lane[T]
	all    list[T]
	pushed int64
	// ready waits for what all lanes share, and newKeys for a live key to fall idle.
	ready, newKeys waitlist[T]
	asleep         laneHeap[T] // ranked by when they wake
	exempt         *lane[T]
}

// Len returns the number of waiting entries.
func (q *Queue[T]) Len() int { return q.all.length }

// Oldest returns the entry that has waited longest, or nil.
func (q *Queue[T]) Oldest() *Entry[T] { return q.all.first }

// All yields the waiting entries, oldest first. The queue must not change meanwhile.
func (q *Queue[T]) All() iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		for e := q.all.first; e != nil && yield(e); {
			e = e.links[inQueue].after
		}
	}
}

// Longest returns the first entry and the length of the longest lane.
func (q *Queue[T]) Longest() (first *Entry[T], length int) {
	for _, l := range q.lanes {
		if l.entries.length > length {
			first, length = l.entries.first, l.entries.length
		}
	}
	return first, length
}

// Push adds e to a lane. An entry that has been pushed before gets its old place back.
func (q *Queue[T]) Push(e *Entry[T], name string) {
	if e.number == 0 {
		q.pushed++
		e.number = q.pushed
	}
	q.all.insert(e, inQueue)
	q.join(e, name)
}

// Move takes a waiting entry to another lane. It keeps its place in the queue.
func (q *Queue[T]) Move(e *Entry[T], name string) {
	q.leave(e)
	q.join(e, name)
}

func (q *Queue[T]) join(e *Entry[T], name string) {
	l := q.lanes[name]
	if l == nil {
		if l = (&lane[T]{name: name, jobs: math.MaxInt}); q.Jobs != nil {
			l.jobs = q.Jobs(name)
		}
		if q.lanes == nil {
			q.lanes = map[string]*lane[T]{}
		}
		q.lanes[name] = l
	}
	e.lane = l
	l.entries.insert(e, inLane)
	if l.entries.first == e {
		q.reconsider(l)
	}
}

// Remove takes a waiting entry out.
func (q *Queue[T]) Remove(e *Entry[T]) {
	q.all.remove(e, inQueue)
	q.leave(e)
}

func (q *Queue[T]) leave(e *Entry[T]) {
	l := e.lane
	wasFirst := l.entries.first == e
	l.entries.remove(e, inLane)
	if wasFirst {
		q.reconsider(l)
	}
}

// Replace removes old, and gives its turn to e, which waits just behind it in
// the lane. A refusal of old stands for e too.
func (q *Queue[T]) Replace(old, e *Entry[T]) {
	e.lane.entries.remove(old, inLane)
	q.all.remove(e, inQueue)
	e.number = old.number
	q.all.replace(old, e, inQueue)
}

// Next returns the entry that should ask at now, or nil. Until it is started,
// refused or removed, Next keeps returning it.
func (q *Queue[T]) Next(now int64) *Entry[T] {
	for len(q.asleep) > 0 && q.asleep[0].rank <= now {
		q.reconsider(q.asleep[0])
	}
	switch {
	case q.newKeysDue() <= now:
		return q.newKeys.lanes[0].entries.first
	case q.ready.due() <= now:
		return q.ready.lanes[0].entries.first
	}
	return nil
}

// newKeysDue is never while an older lane is ready, or waits for what all lanes share.
func (q *Queue[T]) newKeysDue() int64 {
	if len(q.newKeys.lanes) > 0 && len(q.ready.lanes) > 0 && q.ready.lanes[0].rank < q.newKeys.lanes[0].rank {
		return Never
	}
	return q.newKeys.due()
}

// maxLookAhead bounds the entries that Following passes over.
const maxLookAhead = 4096

// Following yields the entries that Next would return after first, in order,
// if each were started at once. It may stop short of the last.
func (q *Queue[T]) Following(first *Entry[T]) iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		if len(q.newKeys.lanes) > 0 {
			return
		}
		started := map[*lane[T]]int{first.lane: 1}
		e := first.links[inQueue].after
		for i := 0; e != nil && i < maxLookAhead; i, e = i+1, e.links[inQueue].after {
			if l := e.lane; l.heap == &q.ready.lanes && l.running+started[l] < l.jobs {
				if started[l]++; !yield(e) {
					return
				}
			}
		}
	}
}

// Due returns when Next will return an entry, if nothing else changes.
func (q *Queue[T]) Due() int64 {
	due := min(q.ready.due(), q.newKeysDue())
	if len(q.asleep) > 0 {
		due = min(due, q.asleep[0].rank)
	}
	return due
}

// Refuse holds back e, which Next returned, for the wait that d states.
func (q *Queue[T]) Refuse(e *Entry[T], now int64, d *throttle.Decision) {
	l, until, w := e.lane, now+min(int64(d.Wait), Never-now), &q.ready
	switch {
	case d.Cause == throttle.TooManyKeys:
		w = &q.newKeys
	case d.Local:
		l.enter(&q.asleep, until)
		return
	}
	l.enter(&w.lanes, l.entries.first.number)
	w.refused, w.until = l, until
}

// Start takes e out, and counts it as running in its lane until End.
func (q *Queue[T]) Start(e *Entry[T]) {
	if e.lane.running++; e.lane == q.exempt {
		q.exempt = nil
	}
	q.ready.refused = nil // the spending may have changed what it waits for
	q.Remove(e)
}

// End says that a started entry has finished. What it held may have come free, so it also calls Retry.
func (q *Queue[T]) End(e *Entry[T]) {
	e.lane.running--
	q.Retry(e)
}

// Retry forgets the refusals that hold back e's lane, and those that hold back every lane.
func (q *Queue[T]) Retry(e *Entry[T]) {
	q.ready.refused = nil
	q.reconsider(e.lane)
}

// RetryAll forgets every refusal.
func (q *Queue[T]) RetryAll() {
	q.ready.refused, q.newKeys.refused = nil, nil
	for len(q.asleep) > 0 {
		q.reconsider(q.asleep[len(q.asleep)-1])
	}
}

// SetAside returns an entry that a Local refusal holds back, or nil.
func (q *Queue[T]) SetAside() *Entry[T] {
	for _, h := range [...]laneHeap[T]{q.asleep, q.newKeys.lanes} {
		if len(h) > 0 {
			return h[0].entries.first
		}
	}
	return nil
}

// Exempt lets e's lane start one task past its Jobs. It ends any earlier
// exemption, and nil does only that.
func (q *Queue[T]) Exempt(e *Entry[T]) {
	old := q.exempt
	if q.exempt = nil; old != nil && old.heap == &q.ready.lanes {
		q.place(old)
	}
	if e == nil {
		return
	}
	if q.exempt = e.lane; e.lane.heap == nil {
		q.place(e.lane)
	}
}

// reconsider forgets the lane's last refusal.
func (q *Queue[T]) reconsider(l *lane[T]) {
	for _, w := range [...]*waitlist[T]{&q.ready, &q.newKeys} {
		if w.refused == l {
			w.refused = nil
		}
	}
	q.place(l)
}

// place makes a lane ready if it has a task and room to run it.
func (q *Queue[T]) place(l *lane[T]) {
	first := l.entries.first
	if first != nil && (l.running < l.jobs || l == q.exempt) {
		l.enter(&q.ready.lanes, first.number)
		return
	}
	if l.leave(); first == nil && l.running == 0 && q.lanes[l.name] == l {
		delete(q.lanes, l.name)
	}
}
