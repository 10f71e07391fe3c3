package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// A Tally sums up a run. Its instants are Unix nanoseconds.
type Tally struct {
	Mode throttle.Mode
	// Queued means that items waited rather than being denied.
	Queued bool
	Zone   *time.Location
	// Takes is how long each item runs.
	Takes time.Duration

	// With a queue, Denied counts only the items that no wait would let go.
	Arrivals, Allowed, Denied, Delayed int64
	// Finish is when the last item was done, or denied.
	First, LastArrival, Finish int64
	LongestWait                time.Duration
	LongestItem                int64
	// Windows has one obstacle for each of the limiter's windows, and Others one
	// for each further cause that refused something.
	Windows, Others []*Obstacle
	// Demand holds the peaks that Settings.Demand asks for.
	Demand []*Peak
	// DeniedKeys counts each key's denials, where there are many keys.
	DeniedKeys *busiest.Counts

	peaks  []*Peak // all that are measured
	waited float64 // nanoseconds; the sum may pass an int64
}

// An Obstacle is a window, or another cause of refusals, and what it did.
type Obstacle struct {
	Name   string
	Cause  throttle.Cause
	Window *spec.Window // nil for a cause other than a window
	PerKey bool

	// Refusals counts the times that it was the last to have room.
	Refusals           int64
	FirstItem, FirstAt int64
	// Peak is nil unless it is measured.
	Peak *Peak

	held  time.Duration // how long it kept at least one item back
	until int64         // the end of that time
	final bool          // it has refused an item for good
}

func newTally(s Settings, windows []throttle.Remainder) Tally {
	t := Tally{Mode: s.Mode, Queued: s.Wait, Takes: s.Takes, Zone: time.UTC}
	if s.ManyKeys && s.Peaks {
		t.DeniedKeys = &busiest.Counts{}
	}
	for _, w := range windows {
		h := &Obstacle{Name: w.Window.String(), Cause: throttle.Spent, Window: w.Window, PerKey: w.PerKey}
		if w.PerKey {
			h.Name += " per key"
		} else if slices.ContainsFunc(windows, func(w throttle.Remainder) bool { return w.PerKey }) {
			h.Name += " in total"
		}
		if s.Peaks {
			h.Peak = newPeak(w.Window.Unit, cmp.Or(w.Window.Period, forever), w.PerKey && s.ManyKeys)
			if w.Window.AtOnce {
				// What began within the time that an item takes is still running.
				h.Peak.Period, h.Peak.ofItems = s.Takes, true
			}
			t.peaks = append(t.peaks, h.Peak)
		}
		t.Windows = append(t.Windows, h)
	}
	for _, unit := range s.Demand {
		for _, perKey := range slices.Compact([]bool{false, s.ManyKeys}) {
			for _, period := range [...]time.Duration{time.Second, time.Minute, time.Hour, spec.Day} {
				t.Demand = append(t.Demand, newPeak(unit, period, perKey))
			}
		}
	}
	t.peaks = append(t.peaks, t.Demand...)
	return t
}

func (t *Tally) obstacleOf(d *throttle.Decision) *Obstacle {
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
	h := &Obstacle{Name: causeName(d.Cause), Cause: d.Cause}
	t.Others = append(t.Others, h)
	return h
}

func causeName(c throttle.Cause) string {
	switch c {
	case throttle.Paused:
		return "pause"
	case throttle.Server:
		return "server"
	case throttle.TooManyKeys:
		return "max-keys"
	}
	return "other callers"
}

func (h *Obstacle) note(e *Event) {
	if h.Refusals++; h.Refusals == 1 {
		h.FirstItem, h.FirstAt = e.Number, e.Decided
	}
	if h.final = h.final || e.Retry == 0; e.Retry > h.until {
		h.held += time.Duration(e.Retry - max(h.until, e.Decided))
		h.until = e.Retry
	}
}

func (t *Tally) count(e *Event) {
	if t.Finish = max(t.Finish, e.Decided); !e.Allowed {
		if t.Denied++; t.DeniedKeys != nil {
			t.DeniedKeys.Add(e.Key, 1)
		}
		return
	}
	t.Allowed++
	t.Finish = e.Decided + int64(t.Takes)
	if wait := e.Wait(); wait > 0 {
		t.Delayed++
		if t.waited += float64(wait); wait > t.LongestWait {
			t.LongestWait, t.LongestItem = wait, e.Number
		}
	}
	for _, p := range t.peaks {
		p.add(e)
	}
}

// Length returns the time from the first arrival to Finish.
func (t *Tally) Length() time.Duration { return time.Duration(t.Finish - t.First) }

// MeanWait is taken over all items, those that went at once included.
func (t *Tally) MeanWait() time.Duration { return time.Duration(t.waited / float64(max(t.Allowed, 1))) }

// Obstacles returns the windows, then the other causes.
func (t *Tally) Obstacles() []*Obstacle { return slices.Concat(t.Windows, t.Others) }

// Bottleneck returns what ended the queue or held it longest, or without a queue what
// denied most. It is nil if nothing was refused.
func (t *Tally) Bottleneck() (worst *Obstacle) {
	var most int64
	for _, h := range t.Obstacles() {
		weight := h.Refusals
		if t.Queued && t.Denied == 0 {
			weight = int64(h.held)
		} else if t.Queued && !h.final {
			continue
		}
		if weight > most {
			worst, most = h, weight
		}
	}
	return worst
}

// Time returns an instant in the zone of the arrivals.
func (t *Tally) Time(nanos int64) time.Time { return time.Unix(0, nanos).In(t.Zone) }
