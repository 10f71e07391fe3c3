package learn

import (
	"math"
	"slices"
	"sort"

	"github.com/thr/thr/throttle/internal/wire"
)

// A history counts events over time. It is exact until it is full. It then drops
// the points that say least, and takes the events between two points to be even.
type history []point

// A point is an event, and how many there have been up to and including it.
type point struct {
	at, total int64
	// crowd is how many requests were running with it, if that is known.
	crowd int64
}

// after returns the index of the first point that is later than at.
func (h history) after(at int64) int {
	return sort.Search(len(h), func(i int) bool { return h[i].at > at })
}

// through counts the events up to and including at.
func (h history) through(at int64) int64 {
	i := h.after(at)
	switch {
	case len(h) == 0:
		return 0
	case i == 0:
		return h[0].total - 1
	case i == len(h):
		return h[i-1].total
	}
	p, q := h[i-1], h[i]
	return p.total + int64(float64(q.total-p.total)*float64(at-p.at)/float64(q.at-p.at))
}

// between counts the events after from, up to and including to.
func (h history) between(from, to int64) int64 { return h.through(to) - h.through(from) }

// latest returns the time of the last event, or zero.
func (h history) latest() int64 {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1].at
}

// before returns the time of the last event up to at, or at itself if there is none.
func (h history) before(at int64) int64 {
	if i := h.after(at); i > 0 {
		return h[i-1].at
	}
	return at
}

// gap returns the time between events, just before the point at index i.
func (h history) gap(i int) int64 {
	if i == 0 {
		return math.MaxInt64
	}
	return (h[i].at - h[i-1].at) / max(h[i].total-h[i-1].total, 1)
}

// add inserts a point, which counts as n events. If points must be dropped, those next to an event of near go last.
func (h *history) add(p point, n int64, near history) {
	i := h.after(p.at)
	p.total = h.through(p.at)
	*h = slices.Insert(*h, i, p)
	for j := i; j < len(*h); j++ {
		(*h)[j].total += n
	}
	if len(*h) > maxPoints {
		h.thin(near)
	}
}

// remove takes back an event that was added.
func (h *history) remove(at int64) {
	points, i := *h, h.after(at-1)
	for j := i; j < len(points); j++ {
		points[j].total--
	}
	if i < len(points) && (i == 0 || points[i].total == points[i-1].total) {
		*h = slices.Delete(points, i, i+1)
	}
}

// removeFrom takes back the events from a time on.
func (h *history) removeFrom(at int64) { *h = (*h)[:h.after(at-1)] }

// thin drops the points that their neighbours predict best, allowing older ones a larger error.
func (h *history) thin(near history) {
	points := *h
	moves := make([]float64, len(points)-1)
	for i := 1; i < len(moves); i++ {
		p, q, r := points[i-1], points[i], points[i+1]
		even := float64(r.at-p.at) * float64(q.total-p.total) / float64(max(r.total-p.total, 1))
		move := math.Abs(even - float64(q.at-p.at))
		if near.after(p.at-1) != near.after(r.at) {
			move = float64(r.at - p.at)
		}
		moves[i] = move / float64(points.latest()-q.at+1)
	}
	small := slices.Sorted(slices.Values(moves))[len(moves)/4]
	kept := points[:1]
	for i := 1; i < len(points); i++ {
		if i < len(moves) && moves[i] <= small {
			i++ // its neighbour stays, or the two errors would add up
		}
		kept = append(kept, points[i])
	}
	*h = kept
}

func (h *history) fields(w *wire.Wire) {
	var last point
	for i, p := range wire.List(w, h) {
		later, more := p.at-last.at, p.total-last.total
		w.Ints(&later, &more, &p.crowd)
		if later < 0 || more < 0 {
			w.Fail()
		}
		last = point{last.at + later, last.total + more, p.crowd}
		if w.Reading {
			(*h)[i] = last
		}
	}
}
