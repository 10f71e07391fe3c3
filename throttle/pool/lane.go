package pool

import (
	"container/heap"

	"github.com/thr/thr/throttle"
)

// A lane exists while it has tasks waiting or running, or is closed.
type lane[T any] struct {
	name               string
	tasks              taskList[T]
	jobs               int
	running, unstarted int
	passes             int // starts allowed past the job caps
	// closedBy is the refusal that made the lane give up, for good.
	closedBy *throttle.Decision
	// soft means that it sleeps only until one of its tasks starts or ends.
	soft bool
	// credit is how many more may start, until creditEnds, without asking.
	credit     int
	creditEnds int64

	heap  *laneHeap[T]
	index int
	order int64
}

func (p *Pool[T]) enqueueLocked(t *Task[T]) {
	l := p.lanes[t.Lane]
	if l == nil {
		l = &lane[T]{name: t.Lane, jobs: p.config.JobsPerLane}
		if jobs, own := p.config.LaneJobs[t.Lane]; own {
			l.jobs = jobs
		}
		p.lanes[t.Lane] = l
	}
	t.lane, t.queued = l, true
	p.waiting++
	p.bytes += t.Size
	l.tasks.insert(t)
	p.all.insert(t)
	if l.closedBy != nil {
		p.discardLocked(t, Late, *l.closedBy)
	} else if l.tasks.first == t {
		p.placeLocked(l)
		p.wakeLocked()
	}
}

func (p *Pool[T]) dequeueLocked(t *Task[T]) {
	t.queued = false
	p.waiting--
	p.bytes -= t.Size
	t.lane.tasks.remove(t)
	p.all.remove(t)
	// Waking a blocked Submit for every task would cost more than the task.
	if p.waiting == p.config.Queue-p.config.Queue/64 || p.waiting == inlineBacklog || p.config.QueueBytes > 0 && p.bytes+t.Size > p.config.QueueBytes {
		p.changed.Broadcast()
	}
}

// discardLocked gives a waiting task to NotRun, without the mutex.
func (p *Pool[T]) discardLocked(t *Task[T], fate Fate, d throttle.Decision) {
	p.dequeueLocked(t)
	p.placeLocked(t.lane)
	p.reportLocked(t, fate, d)
}

func (p *Pool[T]) reportLocked(t *Task[T], fate Fate, d throttle.Decision) {
	p.reporting++
	p.mu.Unlock()
	p.config.NotRun(t, fate, d)
	p.mu.Lock()
	if p.reporting--; p.closed || p.ctx.Err() != nil {
		p.wakeLocked()
	}
}

// placeLocked puts a lane where its tasks and workers call for. One that is
// asleep stays so.
func (p *Pool[T]) placeLocked(l *lane[T]) {
	first := l.tasks.first
	if !p.overfullLocked() {
		l.passes = 0
	}
	switch {
	case first == nil:
		l.leaveHeap()
		if l.running == 0 && l.closedBy == nil {
			delete(p.lanes, l.name)
		}
	case l.heap == &p.asleep:
	case l.running < l.jobs || l.passes > 0:
		l.enter(&p.ready, int64(first.sequence))
	default:
		l.leaveHeap()
	}
}

func (p *Pool[T]) rouseLocked(l *lane[T]) {
	l.leaveHeap()
	p.placeLocked(l)
}

func (l *lane[T]) enter(h *laneHeap[T], order int64) {
	if l.order = order; l.heap == h {
		heap.Fix(h, l.index)
		return
	}
	l.leaveHeap()
	l.heap = h
	heap.Push(h, l)
}

func (l *lane[T]) leaveHeap() {
	if l.heap != nil {
		heap.Remove(l.heap, l.index)
		l.heap, l.soft = nil, false
	}
}

type laneHeap[T any] []*lane[T]

func (h laneHeap[T]) Len() int           { return len(h) }
func (h laneHeap[T]) Less(i, j int) bool { return h[i].order < h[j].order }

func (h laneHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *laneHeap[T]) Push(x any) {
	l := x.(*lane[T])
	l.index = len(*h)
	*h = append(*h, l)
}

func (h *laneHeap[T]) Pop() any {
	last := len(*h) - 1
	(*h)[last] = nil
	*h = (*h)[:last]
	return nil
}

// The lists that a task is in.
const (
	inLane = iota
	amongAll
)

type link[T any] struct{ before, after *Task[T] }

// A taskList is in order of submission.
type taskList[T any] struct {
	first, last *Task[T]
	length      int
	link        int
}

// insert is quick for a new task, which goes last, and for a retry, which goes near the front.
func (l *taskList[T]) insert(t *Task[T]) {
	at := link[T]{before: l.last}
	if l.last != nil && t.sequence < l.last.sequence {
		at = link[T]{after: l.first}
		for at.after.sequence < t.sequence {
			at = link[T]{at.after, at.after.links[l.link].after}
		}
	}
	t.links[l.link] = at
	l.join(at.before, t)
	l.join(t, at.after)
	l.length++
}

func (l *taskList[T]) remove(t *Task[T]) {
	l.join(t.links[l.link].before, t.links[l.link].after)
	t.links[l.link] = link[T]{}
	l.length--
}

func (l *taskList[T]) join(before, after *Task[T]) {
	if before == nil {
		l.first = after
	} else {
		before.links[l.link].after = after
	}
	if after == nil {
		l.last = before
	} else {
		after.links[l.link].before = before
	}
}
