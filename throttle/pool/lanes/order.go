package lanes

import "container/heap"

// A laneHeap has the lane of the lowest rank first.
type laneHeap[T any] []*lane[T]

func (h laneHeap[T]) Len() int           { return len(h) }
func (h laneHeap[T]) Less(i, j int) bool { return h[i].rank < h[j].rank }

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

func (l *lane[T]) enter(h *laneHeap[T], rank int64) {
	if l.heap == h {
		l.rank = rank
		heap.Fix(h, l.index)
		return
	}
	l.leave()
	l.heap, l.rank = h, rank
	heap.Push(h, l)
}

func (l *lane[T]) leave() {
	if l.heap != nil {
		heap.Remove(l.heap, l.index)
		l.heap = nil
	}
}

// A waiting entry is in two lists, and has a link for each.
const (
	inLane = iota
	inQueue
)

type link[T any] struct{ before, after *Entry[T] }

// A list is in order of number. Its methods are told which link it uses.
type list[T any] struct {
	first, last *Entry[T]
	length      int
}

// insert is quick for a new entry, which goes last, and for a retry, which goes near the front.
func (l *list[T]) insert(e *Entry[T], in int) {
	at := link[T]{before: l.last}
	if l.last != nil && e.number < l.last.number {
		at = link[T]{after: l.first}
		for at.after.number < e.number {
			at = link[T]{at.after, at.after.links[in].after}
		}
	}
	l.put(e, at, in)
	l.length++
}

func (l *list[T]) replace(old, e *Entry[T], in int) {
	l.put(e, old.links[in], in)
	old.links[in] = link[T]{}
}

func (l *list[T]) remove(e *Entry[T], in int) {
	l.join(e.links[in].before, e.links[in].after, in)
	e.links[in] = link[T]{}
	l.length--
}

func (l *list[T]) put(e *Entry[T], at link[T], in int) {
	e.links[in] = at
	l.join(at.before, e, in)
	l.join(e, at.after, in)
}

func (l *list[T]) join(before, after *Entry[T], in int) {
	if before == nil {
		l.first = after
	} else {
		before.links[in].after = after
	}
	if after == nil {
		l.last = before
	} else {
		after.links[in].before = before
	}
}
