//go:build !race

package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/throttle"
)

// The checker keeps every event, and judges from the definition of each mode. It
// shares no arithmetic with the product.

// A window is a rule as the docs define it.
type window struct {
	count  int64
	unit   string
	period time.Duration // zero for "ever" and "at once"
	atOnce bool
	mode   throttle.Mode
	perKey bool
}

func (w window) String() string {
	switch {
	case w.atOnce:
		return fmt.Sprintf("%d at once", w.count)
	case w.period == 0:
		return fmt.Sprintf("%d %s/ever", w.count, w.unit)
	}
	return fmt.Sprintf("%d %s/%v", w.count, w.unit, w.period)
}

// A holders is a set of those who have a fact: the store, and processes by their number.
type holders uint64

const theStore holders = 1

// An event is a slot that was granted, or may have been.
type event struct {
	// It was spent at some instant from asked to answered.
	asked, answered time.Time
	key             string
	// least is its cost in each unit, but for an overrun, which is excused. most is all that it may be charged.
	least, most map[string]int64
	// obeyed lists the windows that its caller had to obey.
	obeyed []window
	// unsure marks an event whose caller never heard of it.
	unsure bool
	// inRoot and inKey are who has it on record, in all spending and in its key's.
	inRoot, inKey holders
	// putBackBy and putBackAt say who last gave it to a store that had lost it, and when.
	putBackBy holders
	putBackAt time.Time
	// running is cleared when its work ends, or its lease may have lapsed.
	running bool
	// void marks spending that was reset.
	void, voidInKey bool
}

// counts reports whether a window must count the event, if its caller is among these.
func (e *event) counts(w window, key string, among holders) bool {
	if w.perKey && e.key != key {
		return false
	}
	switch {
	case w.atOnce:
		return e.running && e.inRoot&among != 0 && (!w.perKey || e.inKey&among != 0)
	case w.perKey:
		return !e.void && !e.voidInKey && e.inKey&among != 0
	}
	return !e.void && e.inRoot&among != 0
}

// exceeds says how the grant of next breaks a window, or returns "".
func exceeds(w window, past []*event, next *event, among holders) string {
	past = slices.DeleteFunc(slices.Clone(past), func(e *event) bool { return e.unsure || !e.counts(w, next.key, among) })
	cost := next.least[w.unit]
	sum := func(counts func(*event) bool) int64 {
		total := cost
		for _, e := range past {
			if counts(e) {
				total += e.least[w.unit]
			}
		}
		return total
	}
	inSpan := func(e *event) bool { return next.answered.Sub(e.asked) < w.period }
	used, most := int64(0), w.count
	switch {
	case w.atOnce:
		used = int64(len(past)) + 1
	case cost == 0:
	case w.period == 0:
		used = sum(func(*event) bool { return true })
	case w.mode == throttle.Sliding || w.mode == throttle.Even:
		used = sum(inSpan)
	case w.mode == throttle.Fixed:
		used = sum(func(e *event) bool { return cellOf(e.asked, w) == cellOf(next.answered, w) })
	case w.mode == throttle.Interval:
		used, most = sum(func(e *event) bool { return inSpan(e) && slices.Contains(e.obeyed, w) }), 2*w.count
	default:
		used = cost + int64(lacking(w, past, next.answered)+0.999)
	}
	if used > most {
		return fmt.Sprintf("%d in %s, mode %s, per key %v", used, w, w.mode, w.perKey)
	}
	return ""
}

func cellOf(t time.Time, w window) int64 { return t.UnixNano() / int64(w.period) }

// lacking runs a token bucket over the events. Callers that do not obey it can empty it, but leave no debt.
func lacking(w window, past []*event, now time.Time) (lacks float64) {
	refill := float64(w.count) / float64(w.period)
	if w.mode == throttle.Burst {
		refill = 1 / float64(w.period)
	}
	for i, e := range past {
		until := now
		if i+1 < len(past) {
			until = past[i+1].answered
		}
		lacks = min(lacks+float64(e.least[w.unit]), float64(w.count))
		lacks = max(lacks-float64(until.Sub(e.asked))*refill, 0)
	}
	return lacks
}

// mayBeFull reports whether anything that the docs allow explains a window's refusal of next.
func mayBeFull(w window, past []*event, next *event) bool {
	// A margin is at most a second, and a window's first count may date an event later by a quarter of its age.
	reach := (w.period+time.Second)*4/3 + 200*time.Millisecond
	used := next.least[w.unit]
	for _, e := range past {
		inWindow := w.period == 0 || next.asked.Sub(e.answered) < reach
		switch {
		case !inWindow || e.void || w.perKey && e.key != next.key:
		case w.perKey && e.voidInKey:
			used += e.most[w.unit] - e.least[w.unit] // an overrun that is settled after the key's reset is new spending
		default:
			used += e.most[w.unit]
		}
	}
	return used > w.count
}
