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
