package simulation

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

// namedKeys is how many of the keys that were denied most a summary names.
const namedKeys = 5

// A Summary is what came of a run, for text and for JSON. It is complete once Play returns.
type Summary struct {
	ModeName string `json:"mode"`
	Arrivals int64  `json:"arrivals"`
	Allowed  int64  `json:"allowed"`
	// With a queue, Denied counts only the items that no wait would let go.
	Denied  int64 `json:"denied"`
	Delayed int64 `json:"delayed"`

	Start       time.Time `json:"start,omitzero"`
	LastArrival time.Time `json:"-"`
	// Finish is when the last item was done, or denied.
	Finish      time.Time `json:"finish,omitzero"`
	LongestWait Seconds   `json:"longest_wait_seconds"`
	LongestItem int64     `json:"-"`
	// MeanWait is taken over all items, those that went at once included.
	MeanWait Seconds `json:"mean_wait_seconds"`

	// Bottleneck names what ended the queue or held it longest, or without a queue
	// what denied most.
	Bottleneck string `json:"bottleneck,omitempty"`
	// Obstacles are the limiter's windows, and then each other cause that refused something.
	Obstacles []*Obstacle `json:"windows"`
	// Sustained states the long-run rate of each window in burst mode.
	Sustained []string `json:"sustained,omitempty"`
	// Demand holds the peaks over a second, a minute, an hour and a day, where no window applies.
	Demand     []*Peak       `json:"peaks,omitempty"`
	DeniedKeys int64         `json:"-"`
	DeniedMost []busiest.Key `json:"denied_most,omitempty"`
}

// Length returns the time from the first arrival to Finish.
func (s *Summary) Length() time.Duration { return s.Finish.Sub(s.Start) }

// Seconds is a duration that JSON shows in seconds.
type Seconds time.Duration

// MarshalJSON writes a number.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(s) / float64(time.Second))
}

// An Obstacle is a window, or another cause of refusals, and what it did.
type Obstacle struct {
	Name   string       `json:"window"`
	Window *spec.Window `json:"-"` // nil for another cause
	Limit  float64      `json:"limit,omitempty"`
	// Capacity is what the window holds when nothing is spent. For a bucket it is the burst.
	Capacity float64 `json:"-"`
	*Peak            // nil unless it is measured

	// Refusals counts the times that it was the last to have room.
	Refusals  int64     `json:"refusals"`
	FirstItem int64     `json:"first_item,omitempty"`
	FirstAt   time.Time `json:"first_at,omitzero"`

	perKey bool
	held   int64 // nanoseconds for which it kept at least one item back
	until  int64 // the end of that time
	final  bool  // it has refused an item for good
}

// window returns the obstacle for a window, and adds one if it is new. A key may
// have windows of its own, so not all are known at the start.
func (r *Run) window(w *spec.Window, perKey bool) *Obstacle {
	for _, o := range r.Obstacles {
		if o.Window != nil && *o.Window == *w && o.perKey == perKey {
			return o
		}
	}
	o := &Obstacle{Name: w.String(), Window: w, perKey: perKey, Limit: amountOf(w.Count, w.Millionths)}
	if perKey {
		o.Name += " per key"
	} else if r.keyed {
		o.Name += " in total"
	}
	if r.Peaks {
		o.Peak = newPeak(w.Unit, w.Period, perKey && r.ManyKeys)
		if w.AtOnce {
			// What began within the time that an item takes is still running.
			o.length, o.ofItems = int64(r.Takes), true
		}
	}
	if r.Mode == throttle.Burst && w.Zone == nil && w.Timed() {
		r.Sustained = append(r.Sustained, text.Sustained(*w))
	}
	r.Obstacles = append(r.Obstacles, o)
	return o
}

// obstacleOf returns what a refusal names.
func (r *Run) obstacleOf(d *throttle.Decision) *Obstacle {
	if d.Window != nil {
		// Even mode's spacing refuses with a copy of its window, so only the value may match.
		isTotal := slices.ContainsFunc(r.Obstacles, func(o *Obstacle) bool { return !o.perKey && o.Window != nil && *o.Window == *d.Window })
		isKeys := slices.ContainsFunc(r.Obstacles, func(o *Obstacle) bool { return o.perKey && o.Window == d.Window })
		return r.window(d.Window, isKeys || r.keyed && (d.Local || !isTotal))
	}
	name := text.Causes[d.Cause].Name
	if i := slices.IndexFunc(r.Obstacles, func(o *Obstacle) bool { return o.Name == name }); i >= 0 {
		return r.Obstacles[i]
	}
	o := &Obstacle{Name: name}
	r.Obstacles = append(r.Obstacles, o)
	return o
}

// noteRefusal counts one more. Waits that overlap add to held only once.
func (o *Obstacle) noteRefusal(e *Event) {
	if o.Refusals == 0 {
		o.FirstItem, o.FirstAt = e.Number, e.Time(e.Decided)
	}
	o.Refusals++
	o.final = o.final || e.Retry == 0
	if e.Retry > o.until {
		o.held += e.Retry - max(o.until, e.Decided)
		o.until = e.Retry
	}
}

func (r *Run) count(e *Event) {
	if !e.Allowed {
		r.Denied++
		r.finish = max(r.finish, e.Decided)
		if r.ManyKeys && r.Peaks {
			r.denials.Add(e.Key, 1)
		}
		return
	}
	r.Allowed++
	r.finish = e.Decided + int64(r.Takes)
	r.waited += float64(e.Wait())
	if e.Wait() > 0 {
		r.Delayed++
	}
	if e.Wait() > r.LongestWait {
		r.LongestWait, r.LongestItem = e.Wait(), e.Number
	}
	for _, o := range r.measured {
		o.add(e)
	}
	for _, p := range r.Demand {
		p.add(e)
	}
}

// sumUp completes the summary.
func (r *Run) sumUp() {
	if r.Arrivals > 0 {
		r.Finish = r.event.Time(r.finish)
	}
	r.MeanWait = Seconds(r.waited / float64(max(r.Allowed, 1)))
	r.DeniedKeys, r.DeniedMost = int64(r.denials.Len()), r.denials.Top(namedKeys)
	var most int64
	for _, o := range r.Obstacles {
		weight := o.Refusals
		if r.Wait && r.Denied == 0 {
			weight = o.held
		} else if r.Wait && !o.final {
			continue
		}
		if weight > most {
			r.Bottleneck, most = o.Name, weight
		}
	}
}
