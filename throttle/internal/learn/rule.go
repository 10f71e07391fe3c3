package learn

import (
	"math"
	"sort"

	"github.com/thr/thr/throttle/internal/meter"
)

// A kind is a way in which a server may count.
type kind uint8

const (
	sliding  kind = iota
	opening       // starts afresh at the first request after it has ended
	fixed         // starts afresh on the clock
	weighted      // fixed, plus a share of the previous window that shrinks as this one goes on
	counting      // weighted, and refusals count too
	anchored      // counting, but starts afresh at the first request after an empty window
	bucket        // gets one request back in each period, and holds two or more
	even          // takes one request in each period, and saves none up
	mean          // thr's own even pace, for a server that is none of these
	atOnce        // has no period
)

// isWindow reports whether the kind allows a count in each period, where the others allow one.
func (k kind) isWindow() bool { return k < bucket }

// A rule is a limit that a server may have.
type rule struct {
	kind kind
	// For a window, count requests pass in a period. For a bucket, count is its size.
	count, period int64
	// mark is when a window began, or when a bucket will be full again.
	mark int64
}

// rate is in requests a second, or zero for a limit on requests at once.
func (r rule) rate() float64 {
	switch {
	case r.kind == atOnce:
		return 0
	case r.kind.isWindow():
		return float64(r.count) / seconds(r.period)
	}
	return 1 / seconds(r.period)
}

// leeway is how far the server's idea of when a period ends may be from ours.
func (r rule) leeway() int64 { return jitter + int64(drift*float64(r.period)) }

// take counts n requests, of which the last was sent at the instant at.
func (l *Limit) take(r *rule, at, n int64) {
	switch {
	case r.kind == even:
		r.mark = at + r.period
	case !r.kind.isWindow():
		refill := int64(min(float64(n)*float64(r.period), float64(meter.MaxSpan)))
		r.mark = min(max(r.mark+refill, at+r.period), meter.MaxInstant)
	case r.kind == opening && at >= r.mark+r.period:
		r.mark = at
	case r.kind == anchored && n == 1:
		earlier := r.windowStart(at) - r.period - 1
		if l.passes.between(earlier, at-1)+l.refusals.between(earlier, at-1) == 0 {
			r.mark = at
		}
	}
}

// windowStart returns when the window that holds the instant at began.
func (r rule) windowStart(at int64) int64 { return r.mark + max(at-r.mark, 0)/r.period*r.period }

// held returns how many requests the window r counts at the instant at, when total
// have passed in all, and the server's clock is ahead by skew.
// Where requests may have arrived in either order, a positive skew gives the fewest, and a negative one the most.
func (l *Limit) held(r rule, at, total, skew int64) int64 {
	now := at + skew
	switch {
	case r.kind == sliding:
		return total - l.passes.through(now-r.period)
	case r.kind == opening && now >= r.mark+r.period:
		return 0
	}
	slip := min(max(skew, -jitter), jitter)
	counted := l.passes.through
	if r.kind >= counting {
		total += l.refusals.through(at - max(slip, 1))
		counted = func(at int64) int64 { return l.passes.through(at) + l.refusals.through(at) }
	}
	before := func(edge int64) int64 {
		if r.kind >= weighted && edge > r.mark {
			edge += slip // a request at the edge may have counted in either window
		}
		return counted(edge - 1)
	}
	start := r.windowStart(now)
	earlier := before(start)
	n := max(total-earlier, 0)
	if r.kind >= weighted {
		n += share(earlier-before(start-r.period), min(float64(start+r.period-now)/float64(r.period), 1))
	}
	return n
}

// check returns how many requests r surely takes at now. If none, due is when it takes one.
func (l *Limit) check(r rule, now int64) (room, due int64) {
	if r.kind == atOnce {
		return math.MaxInt64, now
	}
	if !r.kind.isWindow() {
		due = r.mark - (r.count-1)*r.period
		if due > now {
			return 0, due
		}
		return min(1+(now-due)/r.period, r.count), now
	}
	total := l.passes.through(meter.MaxInstant)
	roomAfter := func(wait int64) int64 { return r.count - l.held(r, now+wait, total, -r.leeway()) }
	room = roomAfter(0)
	if room > 0 {
		return room, now
	}
	const tick = meter.Millisecond
	ticks := sort.Search(int((2*r.period+r.leeway())/tick), func(i int) bool { return roomAfter(int64(i)*tick) > 0 })
	return 0, now + int64(ticks)*tick
}

func seconds(span int64) float64 { return float64(span) / float64(second) }

// share returns a part of a span.
func share(span int64, part float64) int64 { return int64(float64(span) * part) }
