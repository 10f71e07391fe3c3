// Package simulation puts arrivals to a real limiter on a made-up clock, and
// measures what comes of them.
package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/busiest"
	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool/lanes"
)

// An Event is what became of one arrival.
type Event struct {
	arrival.Arrival
	Number  int64 // from 1, in order of arrival
	Mode    throttle.Mode
	Allowed bool
	// Decided is when it went or was denied, in Unix nanoseconds.
	Decided int64
	// Obstacle is what last refused it. It is nil for an item that only waited behind others.
	Obstacle *Obstacle
	// Retry is when a denied item would have fitted, or zero if it never would.
	Retry int64
}

// Wait returns how long the item was queued.
func (e *Event) Wait() Seconds { return Seconds(e.Decided - e.At) }

// Time returns Unix nanoseconds in the zone of the arrivals.
func (e *Event) Time(nanos int64) time.Time { return time.Unix(0, nanos).In(cmp.Or(e.Zone, time.UTC)) }

// Settings describe a run.
type Settings struct {
	// Limiter must be in memory, and used by nothing else.
	Limiter *throttle.Limiter
	Mode    throttle.Mode
	// Wait queues what would be denied. ManyKeys gives each key its own queue.
	Wait, ManyKeys bool
	// Key is that of every item, unless there are many.
	Key string
	// KeyLimits means that a key may have a limit of its own, as on a stored budget.
	KeyLimits bool
	// Takes is how long each item runs, and so holds a place.
	Takes time.Duration
	// Peaks and Charted turn on the measurements that take time.
	Peaks, Charted bool
	// Units lists those that items have a cost in.
	Units []string
	// Emit, if set, is called with each event, in order of decision. It must not keep the pointer.
	Emit func(*Event) error
}

// A Run is one limiter's pass over the arrivals. It is not safe for concurrent use.
type Run struct {
	Settings
	Summary
	// Timeline is nil unless the run is charted.
	Timeline *Timeline

	ctx context.Context
	// err is the first failure. Nothing is decided after it.
	err error

	now   int64               // never goes back
	queue lanes.Queue[waiter] // empty unless items with many keys wait
	event Event               // the one being decided
	// keyed means that some window is per key, and holdsPlaces that one caps running work.
	keyed, holdsPlaces bool
	// As in a real run, a refusal for good ends all waiting work, or that of its key.
	stopped    *Obstacle
	closedKeys map[string]*Obstacle

	running   []job
	endsByKey map[string][]int64 // when each key's running jobs end

	// measured holds the windows of the key at hand, if their peaks are wanted.
	measured []*Obstacle
	finish   int64   // Summary.Finish so far
	waited   float64 // nanoseconds; the sum may pass an int64
	denials  busiest.Counts
}

var (
	errNoDuration = text.WithHint(errors.New("a limit on running work needs to know how long work runs"), "add --takes, as in --takes 30s")
	errTooLate    = text.WithHint(errors.New("the queue would last past 2159, the last year that can be simulated"), "simulate fewer items, or a higher limit")
)

// New returns a run that has seen no arrivals.
func New(ctx context.Context, s Settings) (*Run, error) {
	r := &Run{
		Settings: s, ctx: ctx, Summary: Summary{ModeName: s.Mode.String(), Obstacles: []*Obstacle{}},
		event: Event{Mode: s.Mode}, closedKeys: map[string]*Obstacle{}, endsByKey: map[string][]int64{},
	}
	if s.Charted {
		r.Timeline = &Timeline{run: r, width: 1, key: s.Key}
	}
	r.findWindows(s.Key)
	if len(r.Obstacles) > 0 {
		return r, r.err
	}
	// With no limit to try, the peaks show what limit the arrivals need.
	for _, unit := range slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(s.Units), "")))) {
		for _, perKey := range slices.Compact([]bool{false, s.ManyKeys}) {
			for _, period := range []time.Duration{time.Second, time.Minute, time.Hour, spec.Day} {
				r.Demand = append(r.Demand, newPeak(unit, period, perKey))
			}
		}
	}
	return r, r.err
}

func (r *Run) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// remaining returns what is left of a key's windows at an instant.
func (r *Run) remaining(key string, at int64) []throttle.Remainder {
	left, err := r.Limiter.RemainingAt(r.ctx, time.Unix(0, at), key)
	r.fail(err)
	return left
}

// findWindows notes the windows that apply to a key, which may have a limit of its own.
func (r *Run) findWindows(key string) {
	// Before any arrival the time is zero, which leaves the limiter's clock where it is.
	left := r.remaining(key, r.now)
	r.keyed = r.keyed || slices.ContainsFunc(left, func(w throttle.Remainder) bool { return w.PerKey })
	r.measured = r.measured[:0]
	for _, w := range left {
		r.holdsPlaces = r.holdsPlaces || w.Window.AtOnce
		o := r.window(w.Window, w.PerKey)
		o.Capacity = max(o.Capacity, w.Capacity)
		if r.Peaks && !slices.Contains(r.measured, o) {
			r.measured = append(r.measured, o)
		}
	}
	if r.holdsPlaces && r.Takes == 0 {
		r.fail(errNoDuration)
	}
}

// Play gives each run all the arrivals, and lets their queues empty.
func Play(source arrival.Source, runs []*Run) error {
	for a, err := range source {
		for i := 0; i < len(runs) && err == nil; i++ {
			runs[i].arrive(&a)
			err = runs[i].err
		}
		if err != nil {
			return err
		}
	}
	for _, r := range runs {
		r.serve(arrival.End)
		if r.err != nil {
			return r.err
		}
		r.sumUp()
	}
	return nil
}

func (r *Run) arrive(a *arrival.Arrival) {
	e := &r.event
	r.Arrivals++
	e.Arrival, e.Number, e.Obstacle = *a, r.Arrivals, nil
	r.LastArrival = e.Time(a.At)
	if r.Arrivals == 1 {
		r.Start = r.LastArrival
	}
	if r.Wait && r.ManyKeys {
		r.enqueue(a)
		return
	}
	// In a single lane an item's turn comes when the one before has gone, so a
	// billion of them need no memory.
	r.now = max(r.now, a.At)
	for r.ask(e, nil) && r.err == nil {
		r.now = e.Retry
	}
}

// ask puts e to the limiter now, and records it unless it waits. queued is its entry, if there is a queue.
func (r *Run) ask(e *Event, queued *lanes.Entry[waiter]) (waits bool) {
	r.endWork()
	r.Timeline.reach(r.now)
	e.Decided, e.Retry, e.Allowed = r.now, 0, false
	if closed := cmp.Or(r.stopped, r.closedKeys[e.Key]); closed != nil {
		e.Obstacle = closed
		r.record(e, queued)
		return false
	}
	if r.KeyLimits {
		r.findWindows(e.Key)
	}
	d, err := r.Limiter.TakeAt(r.ctx, time.Unix(0, r.now), throttle.Request{Key: e.Key, Costs: e.Costs, Open: r.holdsPlaces})
	e.Allowed = d.Allowed
	switch {
	case err != nil:
		r.fail(e.Locate(err))
	case int64(r.Takes) >= arrival.End-r.now:
		r.fail(errTooLate)
	case d.Grant != nil:
		j := job{ends: r.now + int64(r.Takes), key: e.Key, grant: d.Grant, entry: queued}
		r.running, r.endsByKey[j.key] = append(r.running, j), append(r.endsByKey[j.key], j.ends)
	case !d.Allowed:
		r.refused(e, &d)
		waits = r.Wait && !d.Final
	}
	if !waits {
		r.record(e, queued)
	} else if queued != nil {
		r.queue.Refuse(queued, r.now, &d)
	}
	return waits
}

// refused notes what holds e back, and until when.
func (r *Run) refused(e *Event, d *throttle.Decision) {
	e.Obstacle = r.obstacleOf(d)
	// The limiter cannot know when work will end, and would only say to look again soon.
	needsPlace := d.Window != nil && d.Window.AtOnce
	switch {
	case d.Final && r.Wait && d.Local:
		r.closedKeys[e.Key] = e.Obstacle
	case d.Final && r.Wait:
		r.stopped = e.Obstacle
	case d.Final:
	case needsPlace && d.Local && len(r.endsByKey[e.Key]) > 0:
		e.Retry = r.endsByKey[e.Key][0]
	case needsPlace:
		e.Retry = min(r.nextEnd(), arrival.End)
	default:
		e.Retry = d.At.UnixNano() + int64(d.Wait)
	}
	if r.Wait && e.Retry >= arrival.End {
		r.fail(errTooLate)
	}
	d.Wait = time.Duration(e.Retry - r.now)
	e.Obstacle.noteRefusal(e)
}

// record counts an event that has gone or been denied for good, and takes it out of any queue.
func (r *Run) record(e *Event, queued *lanes.Entry[waiter]) {
	switch {
	case queued == nil:
	case !e.Allowed:
		r.queue.Remove(queued)
	default:
		r.queue.Start(queued)
		if !r.holdsPlaces {
			r.queue.End(queued)
		}
	}
	r.count(e)
	r.Timeline.add(e)
	if r.Emit != nil && r.err == nil {
		r.err = r.Emit(e)
	}
}
