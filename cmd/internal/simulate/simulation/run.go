// Package simulation puts arrivals to a real limiter on a made-up clock, and
// measures what comes of them.
package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/thr/thr/cmd/internal/simulate/arrival"
	"github.com/thr/thr/throttle"
)

// An Event is what became of one arrival.
type Event struct {
	arrival.Arrival
	Number  int64 // from 1, in order of arrival
	Mode    throttle.Mode
	Allowed bool
	// Decided is when it went or was denied, in Unix nanoseconds.
	Decided int64
	// Hold is what last refused it, and Retry until when. It is nil for an
	// item that only waited behind others.
	Hold  *Hold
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
	// Peaks and Timeline turn on the measurements that take time.
	Peaks, Timeline bool
	// Emit, if set, is lent each event, in order of decision.
	Emit func(*Event) error
}

// A Run is one limiter's pass over the arrivals. It is not safe for concurrent use.
type Run struct {
	Tally
	// Timeline is nil unless the settings ask for it.
	Timeline *Timeline

	settings Settings
	now      int64 // never goes back
	queue    *queue
	event    Event
}

// New returns a run that has seen no arrivals.
func New(ctx context.Context, s Settings) (*Run, error) {
	// The earliest instant leaves the limiter's clock where it is.
	left, err := s.Limiter.AppendRemainingAt(ctx, nil, time.Unix(0, 0), "")
	if err != nil {
		return nil, err
	}
	r := &Run{settings: s, Tally: newTally(s, left)}
	if s.Timeline {
		r.Timeline = &Timeline{limiter: s.Limiter, windows: len(left), width: 1}
	}
	if s.Wait && s.ManyKeys {
		r.queue = newQueue(r)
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
			err = r.queue.advance(ctx, arrival.End)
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
		return r.queue.arrive(ctx, a, r.Arrivals)
	}
	// With one queue, an item's turn comes when the one before has gone, so
	// nothing needs to be kept.
	e := &r.event
	again := r.repeatsRefusal(a)
	e.Arrival, e.Number = *a, r.Arrivals
	r.now = max(r.now, a.At)
	if again {
		e.Decided = r.now
		e.Hold.note(e)
		return r.settle(ctx, e)
	}
	e.Hold = nil
	for {
		if _, err := r.ask(ctx, e); err != nil {
			return err
		}
		if e.Allowed || !r.settings.Wait {
			return r.settle(ctx, e)
		}
		r.now = e.Retry
	}
}

// repeatsRefusal reports whether a is the request that a window has just denied,
// back before the time it was given. The limiter's answer then still stands.
func (r *Run) repeatsRefusal(a *arrival.Arrival) bool {
	e := &r.event
	return a.At < e.Retry && !e.Allowed && e.Hold.Window != nil && r.Timeline == nil && a.Key == e.Key && slices.Equal(a.Costs, e.Costs)
}

var errTooLate = &arrival.Error{Cause: "the queue would last past 2159, the last year that can be simulated", Fix: "simulate fewer items, or a higher limit"}

// ask puts e to the limiter now. local means that a refusal concerns only its key.
func (r *Run) ask(ctx context.Context, e *Event) (local bool, err error) {
	if r.Timeline != nil {
		if err := r.Timeline.reach(ctx, r.now); err != nil {
			return false, err
		}
	}
	d, err := r.settings.Limiter.TakeAt(ctx, time.Unix(0, r.now), throttle.Request{Key: e.Key, Costs: e.Costs})
	switch {
	case err != nil && e.Line > 0:
		return false, fmt.Errorf("arrivals, line %d: %w", e.Line, err)
	case err != nil:
		return false, err
	}
	if e.Allowed, e.Decided = d.Allowed, r.now; d.Allowed {
		return false, nil
	}
	e.Hold, e.Retry = r.holdOf(&d), d.At.UnixNano()+int64(d.Wait)
	if r.settings.Wait && e.Retry >= arrival.End {
		return false, errTooLate
	}
	e.Hold.note(e)
	return d.Local && (e.Hold.PerKey || e.Hold.Window == nil), nil
}

// settle records an event that has gone, or has been denied for good.
func (r *Run) settle(ctx context.Context, e *Event) error {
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
