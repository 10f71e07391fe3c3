// Package minheap is a priority queue that does not box its values.
package minheap

// A Heap hands out its least value first. Set Less before the first use.
type Heap[T any] struct {
	Less   func(a, b T) bool
	values []T
}

// Len returns the number of values.
func (h *Heap[T]) Len() int { return len(h.values) }

// Min returns the least value, of which there must be one.
func (h *Heap[T]) Min() T { return h.values[0] }

// Push adds v.
func (h *Heap[T]) Push(v T) {
	i := len(h.values)
	h.values = append(h.values, v)
	for i > 0 && h.Less(v, h.values[(i-1)/2]) {
		h.values[i] = h.values[(i-1)/2]
		i = (i - 1) / 2
	}
	h.values[i] = v
}

// Pop removes the least value, and returns it.
func (h *Heap[T]) Pop() T {
	least, n, i := h.values[0], len(h.values)-1, 0
	last := h.values[n]
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && h.Less(h.values[child+1], h.values[child]) {
			child++
		}
		if !h.Less(h.values[child], last) {
			break
		}
		h.values[i], i = h.values[child], child
	}
	h.values[i] = last
	clear(h.values[n:])
	h.values = h.values[:n]
	return least
}
