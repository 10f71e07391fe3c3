// Package lanes decides which waiting task asks the limiter next. It has no
// clock and no goroutine: the pool drives it in real time, and a simulation in
// made-up time, so both let tasks go in the same order.
//
// Tasks of one lane go in order. Among the lanes that may go, the oldest task
// is first. A refusal that is Local sets only its lane aside, and any other
// keeps the later lanes waiting behind it.
package lanes

import (
	"container/list"
	"math"

	"github.com/thr/thr/throttle"
)

// Never is what Queue.Due returns when no passing of time gives a task its turn.
const Never = math.MaxInt64

// An Entry is a task's place in a queue.
type Entry[T any] struct {
	Value T

	lane    *lane[T]
	number  int64
	element *list.Element // nil unless it is waiting
}

func entryAt[T any](e *list.Element) *Entry[T] { return e.Value.(*Entry[T]) }

// Number counts the queue's entries from 1, in the order they were first pushed.
func (e *Entry[T]) Number() int64 { return e.number }

// Lane returns the name that the entry was last pushed under.
func (e *Entry[T]) Lane() string { return e.lane.name }

// Waiting reports whether the entry is in its queue.
func (e *Entry[T]) Waiting() bool { return e.element != nil }

// A lane exists while it has tasks waiting or running.
type lane[T any] struct {
	name    string
	entries list.List // in order of number
	running int

	heap  *laneHeap[T] // nil if it has no task, or no room to run one
	index int
	rank  int64
}

func (l *lane[T]) first() *Entry[T] { return entryAt[T](l.entries.Front()) }

// A waitlist holds lanes that wait for the same thing, ranked by their first entry's
// number. Only the first lane asks, so that one slot costs one question however
// many lanes there are.
type waitlist[T any] struct {
	lanes laneHeap[T]
	// While the first lane is the refused one, nobody in the waitlist asks before until.
	refused *lane[T]
	until   int64
}

func (w *waitlist[T]) due() int64 {
	switch {
	case len(w.lanes) == 0:
		return Never
	case w.lanes[0] == w.refused:
		return w.until
	}
	return math.MinInt64
}

// A Queue holds waiting tasks. Its instants are nanoseconds on any one clock.
// The zero value is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	// Jobs, if set, returns how many tasks of a lane may run at once. If that
	// rises, call Retry.
	Jobs func(lane string) int

	lanes  map[string]*lane[T]
	length int
	pushed int64
	// ready waits for what all lanes share, and newKeys for a live key to fall idle.
	ready, newKeys waitlist[T]
	asleep         laneHeap[T] // ranked by when they wake
}

// Len returns the number of waiting entries.
func (q *Queue[T]) Len() int { return q.length }

// Longest returns the first entry and the length of the longest lane.
func (q *Queue[T]) Longest() (first *Entry[T], length int) {
	for _, l := range q.lanes {
		if l.entries.Len() > length {
			first, length = l.first(), l.entries.Len()
		}
	}
	return first, length
}

// Push adds e to a lane. An entry that has been pushed before gets its old place back.
func (q *Queue[T]) Push(e *Entry[T], name string) {
	if q.lanes == nil {
		q.lanes = map[string]*lane[T]{}
	}
	l := q.lanes[name]
	if l == nil {
		l = &lane[T]{name: name}
		q.lanes[name] = l
	}
	e.lane = l
	q.length++
	if e.number == 0 {
		q.pushed++
		e.number = q.pushed
	}
	if last := l.entries.Back(); last == nil || entryAt[T](last).number < e.number {
		e.element = l.entries.PushBack(e)
	} else {
		// An entry that comes back belongs near the front.
		later := l.entries.Front()
		for entryAt[T](later).number < e.number {
			later = later.Next()
		}
		e.element = l.entries.InsertBefore(e, later)
	}
	if l.first() == e {
		q.reconsider(l)
	}
}

// Remove takes a waiting entry out.
func (q *Queue[T]) Remove(e *Entry[T]) {
	wasFirst := e.lane.first() == e
	e.lane.entries.Remove(e.element)
	e.element = nil
	q.length--
	if wasFirst {
		q.reconsider(e.lane)
	}
}

// PromoteLast moves the last entry of a lane to its front.
func (q *Queue[T]) PromoteLast(name string) {
	if l := q.lanes[name]; l != nil && l.entries.Len() > 0 {
		last := l.entries.Back()
		entryAt[T](last).number = l.first().number
		l.entries.MoveToFront(last)
	}
}

// Next returns the entry that should ask at now, or nil. Until it is started,
// refused or removed, Next keeps returning it.
func (q *Queue[T]) Next(now int64) *Entry[T] {
	for len(q.asleep) > 0 && q.asleep[0].rank <= now {
		q.reconsider(q.asleep[0])
	}
	for len(q.ready.lanes) > 0 && q.full(q.ready.lanes[0]) {
		q.ready.lanes[0].leave() // its Jobs have fallen
	}
	switch {
	case q.newKeysDue() <= now:
		return q.newKeys.lanes[0].first()
	case q.ready.due() <= now:
		return q.ready.lanes[0].first()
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
	l.enter(&w.lanes, l.first().number)
	w.refused, w.until = l, until
}

// Start takes e out, and counts it as running in its lane until End.
func (q *Queue[T]) Start(e *Entry[T]) {
	e.lane.running++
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
			return h[0].first()
		}
	}
	return nil
}

func (q *Queue[T]) full(l *lane[T]) bool { return q.Jobs != nil && l.running >= q.Jobs(l.name) }

// reconsider forgets the lane's last refusal, and makes it ready if it has a
// task and room to run it.
func (q *Queue[T]) reconsider(l *lane[T]) {
	for _, w := range [...]*waitlist[T]{&q.ready, &q.newKeys} {
		if w.refused == l {
			w.refused = nil
		}
	}
	l.leave()
	switch waiting := l.entries.Len(); {
	case waiting > 0 && !q.full(l):
		l.enter(&q.ready.lanes, l.first().number)
	case waiting+l.running == 0 && q.lanes[l.name] == l:
		delete(q.lanes, l.name)
	}
}
