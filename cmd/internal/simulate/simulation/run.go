// Package simulation puts arrivals to a real limiter on a made-up clock, and
// measures what comes of them.
package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/cmd/internal/text"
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
func (e *Event) Wait() time.Duration { return time.Duration(e.Decided - e.At) }

// Settings describe a run.
type Settings struct {
	// Limiter must be in memory, and used by nothing else.
	Limiter *throttle.Limiter
	Mode    throttle.Mode
	// Wait queues what would be denied. ManyKeys gives each key its own queue.
	Wait, ManyKeys bool
	// Takes is how long each item runs, and so holds a place.
	Takes time.Duration
	// Peaks and Timeline turn on the measurements that take time.
	Peaks, Timeline bool
	// Demand lists the units whose peaks are measured over a second, a minute, an hour and a day.
	Demand []string
	// Emit, if set, is called with each event, in order of decision. It must not keep the pointer.
	Emit func(*Event) error
}

// A Run is one limiter's pass over the arrivals. It is not safe for concurrent use.
type Run struct {
	Tally
	// Timeline is nil unless the settings ask for it.
	Timeline *Timeline

	settings Settings
	now      int64                // never goes back
	queue    *lanes.Queue[waiter] // nil unless items with many keys wait
	work     work
	// holdsPlaces means that a window caps running work.
	holdsPlaces bool
	// As in a real run, a refusal for good ends all waiting work, or that of its key.
	stopped    *Obstacle
	closedKeys map[string]*Obstacle
	event      Event
}

var errNoDuration = text.WithHint(errors.New("a limit on running work needs to know how long work runs"), "add --takes, as in --takes 30s")

// New returns a run that has seen no arrivals.
func New(ctx context.Context, s Settings) (*Run, error) {
	// The earliest instant leaves the limiter's clock where it is.
	left, err := s.Limiter.RemainingAt(ctx, time.Unix(0, 0), "")
	if err != nil {
		return nil, err
	}
	r := &Run{settings: s, Tally: newTally(s, left), closedKeys: map[string]*Obstacle{}}
	if r.holdsPlaces = slices.ContainsFunc(left, func(w throttle.Remainder) bool { return w.Window.AtOnce }); r.holdsPlaces && s.Takes == 0 {
		return nil, errNoDuration
	}
	if s.Timeline {
		r.Timeline = &Timeline{limiter: s.Limiter, width: 1}
	}
	if s.Wait && s.ManyKeys {
		r.queue = &lanes.Queue[waiter]{}
	}
	return r, nil
}

// Play gives each run all the arrivals, and lets their queues empty.
func Play(ctx context.Context, source arrival.Source, runs []*Run) error {
	err := source(func(a *arrival.Arrival) error {
		for _, r := range runs {
			if err := r.arrive(ctx, a); err != nil {
				return err
			}
		}
		return nil
	})
	for _, r := range runs {
		if err == nil && r.queue != nil {
			err = r.serve(ctx, arrival.End)
		}
		if r.now = max(r.now, r.Finish); err == nil {
			err = r.endWork(ctx)
		}
	}
	return err
}

func (r *Run) arrive(ctx context.Context, a *arrival.Arrival) error {
	if r.Arrivals++; r.Arrivals == 1 {
		r.First, r.Zone = a.At, a.Zone
	}
	r.LastArrival = a.At
	if r.queue != nil {
		return r.enqueue(ctx, a)
	}
	// In a single lane an item's turn comes when the one before has gone, so a
	// billion of them need no memory.
	e := &r.event
	again := r.repeatsRefusal(a)
	if e.Arrival, e.Number, r.now = *a, r.Arrivals, max(r.now, a.At); again {
		e.Decided = r.now
		e.Obstacle.note(e)
		if err := r.Timeline.reach(ctx, r.now); err != nil {
			return err
		}
		return r.record(ctx, e)
	}
	for e.Obstacle = nil; ; r.now = e.Retry {
		if err := r.endWork(ctx); err != nil {
			return err
		}
		if waits, err := r.ask(ctx, e, nil); err != nil || !waits {
			return err
		}
	}
}

// repeatsRefusal reports whether a repeats the request that a window has just denied,
// and comes before its time to retry. Not asking again halves the time of a long run.
func (r *Run) repeatsRefusal(a *arrival.Arrival) bool {
	e := &r.event
	return a.At < e.Retry && e.Obstacle.Window != nil && !r.holdsPlaces && a.Key == e.Key && slices.Equal(a.Costs, e.Costs)
}

var errTooLate = text.WithHint(errors.New("the queue would last past 2159, the last year that can be simulated"), "simulate fewer items, or a higher limit")

// ask puts e to the limiter now, and records it unless it waits. queued is its entry, if there is a queue.
func (r *Run) ask(ctx context.Context, e *Event, queued *lanes.Entry[waiter]) (waits bool, err error) {
	if err := r.Timeline.reach(ctx, r.now); err != nil {
		return false, err
	}
	if e.Decided, e.Retry, e.Allowed = r.now, 0, false; r.stopped != nil || len(r.closedKeys) > 0 && r.closedKeys[e.Key] != nil {
		e.Obstacle = cmp.Or(r.stopped, r.closedKeys[e.Key])
		return false, r.leave(ctx, e, queued)
	}
	d, err := r.settings.Limiter.TakeAt(ctx, time.Unix(0, r.now), throttle.Request{Key: e.Key, Costs: e.Costs, Open: r.holdsPlaces})
	switch e.Allowed = d.Allowed; {
	case err != nil && e.Line > 0:
		return false, fmt.Errorf("arrivals, line %d: %w", e.Line, err)
	case err != nil:
		return false, err
	case int64(r.Takes) >= arrival.End-r.now:
		return false, errTooLate
	case d.Grant != nil:
		r.work.begin(job{ends: r.now + int64(r.Takes), key: e.Key, grant: d.Grant, entry: queued})
	case !d.Allowed:
		if err := r.refused(e, &d); err != nil || r.Queued && !d.Final {
			if queued != nil {
				r.queue.Refuse(queued, r.now, &d)
			}
			return true, err
		}
	}
	return false, r.leave(ctx, e, queued)
}

// refused notes what holds e back, and until when.
func (r *Run) refused(e *Event, d *throttle.Decision) error {
	e.Obstacle = r.obstacleOf(d)
	switch {
	case d.Final && r.Queued && d.Local:
		r.closedKeys[e.Key] = e.Obstacle
	case d.Final && r.Queued:
		r.stopped = e.Obstacle
	case d.Final:
	case d.Window != nil && d.Window.AtOnce:
		// The limiter cannot know when work will end, and would only say to look again soon.
		e.Retry = min(r.work.freedAt(e.Key, d), arrival.End)
	default:
		e.Retry = d.At.UnixNano() + int64(d.Wait)
	}
	if r.Queued && e.Retry >= arrival.End {
		return errTooLate
	}
	d.Wait = time.Duration(e.Retry - r.now)
	e.Obstacle.note(e)
	return nil
}

// record counts an event that has gone, or has been denied for good.
func (r *Run) record(ctx context.Context, e *Event) error {
	e.Mode = r.Mode
	r.count(e)
	if r.Timeline != nil {
		if err := r.Timeline.add(ctx, e); err != nil {
			return err
		}
	}
	if r.settings.Emit == nil {
		return nil
	}
	return r.settings.Emit(e)
}
