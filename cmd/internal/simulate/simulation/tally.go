package simulation

import (
	"time"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A Tally sums up a run. Its instants are Unix nanoseconds.
type Tally struct {
	Mode throttle.Mode
	// Queued means that items waited rather than being denied.
	Queued bool
	Zone   *time.Location

	Arrivals, Allowed, Denied, Delayed int64
	// Finish is when the last item went, or was denied.
	First, LastArrival, Finish int64
	LongestWait                time.Duration
	LongestItem                int64
	// Windows has one hold for each of the limiter's windows, and Others one
	// for each further cause that refused something.
	Windows, Others []*Hold

	waited float64 // nanoseconds; the sum may pass an int64
}

// A Hold is a window, or another cause of refusals, and what it did.
type Hold struct {
	Name   string
	Cause  throttle.Cause
	Window *spec.Window // nil unless Cause is Spent
	PerKey bool

	// Refusals counts the times that it was the last to have room.
	Refusals           int64
	FirstItem, FirstAt int64
	// Held is the time during which it kept at least one item back.
	Held time.Duration
	// Peak is nil unless it is measured.
	Peak *Peak

	until int64
}

func newTally(s Settings, windows []throttle.Remainder) Tally {
	t := Tally{Mode: s.Mode, Queued: s.Wait, Zone: time.UTC}
	for _, w := range windows {
		h := &Hold{Name: w.Window.String(), Cause: throttle.Spent, Window: w.Window, PerKey: w.PerKey}
		if w.PerKey {
			h.Name += " per key"
		} else if windows[0].PerKey {
			h.Name += " in total"
		}
		if s.Peaks {
			h.Peak = newPeak(*w.Window, w.PerKey && s.ManyKeys)
		}
		t.Windows = append(t.Windows, h)
	}
	return t
}

func (t *Tally) holdOf(d *throttle.Decision) *Hold {
	if d.Window != nil {
		for _, h := range t.Windows {
			if h.Window == d.Window {
				return h
			}
		}
		// Even mode's spacing refuses with a copy of its window.
		for _, h := range t.Windows {
			if *h.Window == *d.Window && (d.Local || !h.PerKey) {
				return h
			}
		}
	}
	for _, h := range t.Others {
		if h.Cause == d.Cause {
			return h
		}
	}
	h := &Hold{Name: causeName(d.Cause), Cause: d.Cause}
	t.Others = append(t.Others, h)
	return h
}

func causeName(c throttle.Cause) string {
	switch c {
	case throttle.Paused:
		return "pause"
	case throttle.Server:
		return "server"
	case throttle.Crowded:
		return "max-keys"
	}
	return "other callers"
}

func (h *Hold) note(e *Event) {
	if h.Refusals++; h.Refusals == 1 {
		h.FirstItem, h.FirstAt = e.Number, e.Decided
	}
	if e.Retry > h.until {
		h.Held += time.Duration(e.Retry - max(h.until, e.Decided))
		h.until = e.Retry
	}
}

func (t *Tally) count(e *Event) {
	if t.Finish = e.Decided; !e.Allowed {
		t.Denied++
		return
	}
	t.Allowed++
	if wait := e.Wait(); wait > 0 {
		t.Delayed++
		if t.waited += float64(wait); wait > t.LongestWait {
			t.LongestWait, t.LongestItem = wait, e.Number
		}
	}
	for _, h := range t.Windows {
		if h.Peak != nil {
			h.Peak.add(e)
		}
	}
}

// MeanWait is taken over all items, those that went at once included.
func (t *Tally) MeanWait() time.Duration { return time.Duration(t.waited / float64(max(t.Allowed, 1))) }

// Holds returns the windows, then the other causes.
func (t *Tally) Holds() []*Hold {
	return append(t.Windows[:len(t.Windows):len(t.Windows)], t.Others...)
}

// Bottleneck returns what held the queue longest, or without a queue what
// denied most. It is nil if nothing was refused.
func (t *Tally) Bottleneck() (worst *Hold) {
	var most int64
	for _, h := range t.Holds() {
		weight := h.Refusals
		if t.Queued {
			weight = int64(h.Held)
		}
		if weight > most {
			worst, most = h, weight
		}
	}
	return worst
}

// Time returns an instant in the zone of the arrivals.
func (t *Tally) Time(nanos int64) time.Time { return time.Unix(0, nanos).In(t.Zone) }
